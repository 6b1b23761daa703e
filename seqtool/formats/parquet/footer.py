"""A file's footer: its columns, and a table of where each row group keeps them."""

import contextlib
import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.column import HostArray
from seqtool.devices.cpu import HOST
from seqtool.errors import DataError
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.faults import damaged
from seqtool.formats.parquet.thrift import STRUCT
from seqtool.storage.source import Source, cut_short

MAGIC = b"PAR1"
TRAILER_BYTES = 8
# Most footers come with the first read.
TAIL_BYTES = 64 << 10
EMPTY_STRUCT_LIST = b"\x0c"
# Where one file ends and the next begins, and how much is read at once in search of it.
SEAM, SEARCH_BYTES = MAGIC + MAGIC, 1 << 20
# What pyarrow reads as bare storage: ConvertedType's ENUM, BSON and INTERVAL; the LogicalType union's ENUM, BSON,
# VARIANT, GEOMETRY and GEOGRAPHY; and a TIME whose isAdjustedToUTC is true, which begins with these bytes.
LOST_CONVERTED = (4, 20, 21)
LOST_LOGICAL = (4, 13, 16, 17, 18)
TIME_IN_UTC = b"\x7c\x11"


class Form(NamedTuple):
    """The part of the schema that decides how a leaf's pages are decoded."""

    repetitions: tuple[int, ...]  # from the top-level field down
    physical: int
    width: int  # of a fixed-length byte array
    annotation: tuple[int, int, int, bytes]


class Leaf(NamedTuple):
    number: int
    path: tuple[bytes, ...]
    form: Form


class Footer:
    def __init__(self, data: bytes) -> None:
        self.data = data
        facts = np.zeros(1, tables.FOOTER)
        HOST.call("ParseFooter", data, len(data), facts, None, None, None, None)
        failed, *counts = facts.item()[:5]
        if failed:
            raise damaged("the footer cannot be parsed")
        records = (tables.NODE, tables.GROUP, tables.CHUNK, np.dtype(np.int64))
        nodes, groups, chunks, self._orders = map(np.empty, counts, records)
        HOST.call("ParseFooter", data, len(data), facts, nodes, groups, chunks, self._orders)
        self._facts = facts[0]
        self.nodes: HostArray = nodes[1:]  # of the schema, depth first and without its root
        self.is_leaf: HostArray = (self.nodes["children"] <= 0) & (self.nodes["physical"] >= 0)
        leaves = np.count_nonzero(self.is_leaf)
        self.rows: HostArray = groups["rows"]  # of each row group
        if (groups["chunks"] != leaves).any() or (self.rows < 0).any() or sum(self.rows.tolist()) >= 2**63:
            raise damaged("a row group in the footer does not fit the schema")
        self.chunks = chunks.reshape(len(groups), leaves)

    @classmethod
    def read(cls, source: Source) -> "Footer":
        start = max(0, source.size - TAIL_BYTES)
        tail = source.read_at(start, source.size - start)
        if source.size < len(MAGIC) + TRAILER_BYTES or not tail.endswith(MAGIC):
            raise cut_short("the Parquet footer is missing")
        size = _footer_size(tail)
        if size > source.size - len(MAGIC) - TRAILER_BYTES:
            raise damaged(f"the footer declares {size} bytes, and the whole file has {source.size}")
        missing = size + TRAILER_BYTES - len(tail)
        if missing > 0:
            tail = source.read_at(start - missing, missing) + tail
        return cls.of_file(tail)

    @classmethod
    def of_file(cls, file: bytes | memoryview) -> "Footer":
        """Parse the footer of a file in memory, or of enough of its end."""
        return cls(bytes(file[-TRAILER_BYTES - _footer_size(file) : -TRAILER_BYTES]))

    def part(self, name: str) -> bytes:
        """Return the Thrift value of the `schema`, the `metadata` or the `writer`, or no bytes if it is absent."""
        return self.data[self._facts[f"{name}_start"] : self._facts[f"{name}_stop"]]

    def without_groups(self) -> bytes:
        return self.data[: self._facts["groups_start"]] + EMPTY_STRUCT_LIST + self.data[self._facts["groups_stop"] :]

    def statistics(self, group: int, leaf: int) -> bytes:
        """Return a chunk's statistics as a Thrift struct, or no bytes if they are not in the type's order."""
        if leaf >= len(self._orders) or self._orders[leaf] != tables.TYPE_ORDER:
            return b""
        chunk = self.chunks[group, leaf]
        return self.data[chunk["statistics_start"] : chunk["statistics_stop"]]

    def check_fields(self, count: int) -> None:
        """Raise unless the schema has as many top-level fields as pyarrow found."""
        if len(self.columns) != count:
            raise pa.ArrowInvalid("the schema in the footer has fields that belong to nothing")

    def int96_columns(self) -> list[int]:
        """Return the numbers of the top-level fields that have an INT96 leaf."""
        each = enumerate(self.columns) if (self.nodes["physical"] == tables.INT96).any() else ()
        return [number for number, own in each if any(leaf.form.physical == tables.INT96 for leaf in own)]

    def has_lost_types(self) -> bool:
        facts = self.nodes[["converted", "logical_start", "logical_stop"]].tolist()
        distinct = {(converted, self.data[start:stop]) for converted, start, stop in facts}
        return any(is_lost_by_pyarrow(*annotation) for annotation in distinct)

    @functools.cached_property
    def columns(self) -> list[list[Leaf]]:
        """The leaves of each top-level field, once pyarrow has accepted the schema."""
        columns: list[list[Leaf]] = []
        # For each field that is still to come: the names and repetitions of the groups around it.
        expected: list[tuple[tuple[bytes, ...], tuple[int, ...]]] = []
        count = 0
        for node, is_leaf in zip(self.nodes.tolist(), self.is_leaf.tolist(), strict=True):
            physical, width, repetition, children, converted, scale, precision, *extents = node
            if not expected:
                columns.append([])
            path, repetitions = expected.pop() if expected else ((), ())
            path, repetitions = (*path, self.data[extents[0] : extents[1]]), (*repetitions, max(repetition, 0))
            if children > len(self.nodes) + 1:
                raise damaged("the schema in the footer is cut short")
            if is_leaf:
                annotation = (converted, scale, precision, self.data[extents[2] : extents[3]])
                form = Form(repetitions, physical, width if physical == tables.FIXED_BYTES else 0, annotation)
                columns[-1].append(Leaf(count, path, form))
                count += 1
            expected += [(path, repetitions)] * children
        return columns


def framed(footer: bytes) -> bytes:
    """Return the footer with the size and magic that follow it in a file."""
    return footer + len(footer).to_bytes(4, "little") + MAGIC


def chunk_starts(chunks: HostArray) -> HostArray:
    """Return the offset of each chunk's first page. Some writers give 0 for a dictionary that is absent."""
    dictionary, data = chunks["dictionary_offset"], chunks["data_offset"]
    return np.where((dictionary > 0) & (dictionary < data), dictionary, data)


def is_lost_by_pyarrow(converted: int, logical: bytes) -> bool:
    # Thrift gives a field's id in the high half of its first byte, or doubled in a second byte.
    member = 0
    if len(logical) >= 2:
        member = logical[1] >> 1 if logical[0] == STRUCT else logical[0] >> 4
    return converted in LOST_CONVERTED or member in LOST_LOGICAL or logical.startswith(TIME_IN_UTC)


def check_single(source: Source, footer: Footer) -> None:
    """Raise DataError if another Parquet file ends inside this one, whose pages this footer would be applied to.

    Earlier files widen the gap between the pages' declared end and the footer, so the last file begins within that
    many bytes of the start. In a single file the gap holds only page indexes and Bloom filters, and often nothing.
    """
    pages_end = int((chunk_starts(footer.chunks) + footer.chunks["stored"]).max(initial=len(MAGIC)))
    gap = source.size - TRAILER_BYTES - len(footer.data) - pages_end
    for stop in range(gap, 0, -SEARCH_BYTES):
        start = max(0, stop - SEARCH_BYTES)
        block = source.read_at(start, stop - start + len(SEAM))
        found = len(block)
        while (found := block.rfind(SEAM, 0, found + len(MAGIC))) >= 0:
            if _ends_footer(source, start + found):
                hint = "Name the files as inputs instead of joining them with `cat`."
                raise DataError("several Parquet files follow each other here, and only one can be read", hint=hint)


def _ends_footer(source: Source, magic_at: int) -> bool:
    size = int.from_bytes(source.read_at(max(0, magic_at - 4), 4), "little")
    start = magic_at - 4 - size
    if start >= len(MAGIC):
        with contextlib.suppress(DataError):
            Footer(source.read_at(start, size))
            return True
    return False


def _footer_size(tail: bytes | memoryview) -> int:
    return int.from_bytes(tail[-TRAILER_BYTES : -len(MAGIC)], "little")
