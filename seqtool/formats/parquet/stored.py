"""A column that passes from one Parquet file to another as its compressed bytes."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.column import ArrowColumn
from seqtool.data.from_arrow import arrow_column
from seqtool.data.types import ColumnType
from seqtool.devices.cpu import HOST
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.faults import LeftToPyarrow
from seqtool.formats.parquet.footer import MAGIC, Footer, Form, Leaf, framed
from seqtool.formats.parquet.metadata import ColumnChunk, file_footer, row_group
from seqtool.formats.parquet.pages import Allocate, chunk_extents, scan
from seqtool.formats.parquet.with_pyarrow import ArrowReader, decodes, without_arrow_schema
from seqtool.formats.reader import PassThroughChunk
from seqtool.storage.source import Source, read_into, reading


class Copyable(NamedTuple):
    """How an input must store a column for an output to take its bytes."""

    codec: int
    forms: list[Form]


class StoredField(NamedTuple):
    """A top-level field of one file."""

    name: str
    type: ColumnType
    source: Source
    footer: Footer
    leaves: list[Leaf]
    arrow: ArrowReader


class StoredGroup:
    """A field in one row group. Nothing is read until the writer asks."""

    def __init__(self, field: StoredField, number: int) -> None:
        self.field = field
        self.number = number
        self.rows = int(field.footer.rows[number])
        self._chunks = field.footer.chunks[number][[leaf.number for leaf in field.leaves]]
        self.nbytes: int = sum(self._chunks["stored"].tolist())

    def copy(self, allocate: Allocate, template: Footer) -> list[ColumnChunk]:
        """Read, verify and return the column chunks. `template` is the footer of an output with only this field."""
        field, copies, has_checksums = self.field, [], True
        with reading(field.source.name, field.name), field.source.open() as file:
            extents = chunk_extents(field.source, self._chunks)
            for leaf, chunk, start, stop in zip(field.leaves, self._chunks, *extents, strict=True):
                data = allocate(stop - start, np.uint8)
                read_into(file, start, data)
                unread = tables.table(tables.UNREAD, 1, at=HOST.address(data), size=len(data), codec=chunk["codec"])
                unread["entries"] = chunk["entries"]
                pages, _ = scan(unread)
                copy = ColumnChunk.stored_in(field.footer, self.number, leaf.number, data)
                is_flat = tables.REPEATED not in leaf.form.repetitions
                if unread["entries"][0] or not len(pages) or (is_flat and copy.entries != self.rows):
                    raise LeftToPyarrow
                has_checksums &= bool(pages["has_checksum"].all())
                # Some footers have only the first page's offset, even where that is a dictionary.
                has_dictionary = pages["kind"][0] == tables.DICTIONARY_PAGE
                first_end = int(pages["at"][0] + pages["size"][0]) - HOST.address(data)
                copies.append(copy._replace(dictionary_size=first_end if has_dictionary else 0))
        if not has_checksums:
            group = row_group(template.columns[0], copies, self.rows, len(MAGIC))
            footer = framed(without_arrow_schema(file_footer(template, [group], self.rows)))
            if not decodes(b"".join([MAGIC, *(copy.data for copy in copies), footer]), self.rows):
                raise LeftToPyarrow
        return copies

    @functools.cached_property
    def decoded(self) -> ArrowColumn:
        """The values, for a row group that cannot be copied after all. Decoding reports any damage."""
        field = self.field
        with reading(field.source.name, field.name):
            leaves = [leaf.number for leaf in field.leaves]
            batches = field.arrow.batches([self.number], leaves, self.rows, 2**62)
            return arrow_column(pa.chunked_array([batch.column(0) for batch in batches]), field.type)


class StoredColumn(PassThroughChunk):
    """`rows` rows of some row groups, from row `start` of the first."""

    def __init__(self, groups: list[StoredGroup], start: int, rows: int) -> None:
        self.groups = groups
        self.start = start
        self.rows = rows
        self.nbytes = sum(group.nbytes for group in groups) * rows // max(1, sum(group.rows for group in groups))

    def slice(self, start: int, stop: int) -> "StoredColumn":
        groups: list[StoredGroup] = []
        first, skipped = -self.start, 0
        for group in self.groups:
            if first < stop and start < first + group.rows:
                skipped = skipped if groups else start - first
                groups.append(group)
            first += group.rows
        return StoredColumn(groups, skipped, stop - start)

    def by_group(self) -> Iterator[tuple[int, int, bool]]:
        """Yield the start and stop of its rows in each row group, and whether that group ends there."""
        first = -self.start
        for group in self.groups:
            yield max(first, 0), min(first + group.rows, self.rows), first + group.rows <= self.rows
            first += group.rows

    def decoded(self) -> ArrowColumn:
        (group,) = self.groups
        return group.decoded.slice(self.start, self.start + self.rows)
