"""A file's footer: its columns, and a table of where each row group keeps them."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.column import HostArray
from seqtool.devices.cpu import HOST
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.faults import damaged
from seqtool.storage.source import Source, cut_short

MAGIC = b"PAR1"
TRAILER_BYTES = 8
# Most footers come with the first read.
TAIL_BYTES = 64 << 10
EMPTY_STRUCT_LIST = b"\x0c"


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


class SchemaNode(NamedTuple):
    """A field of the schema, at any depth."""

    is_leaf: bool
    converted: int
    logical: bytes
    name_stop: int  # in the footer
    logical_stop: int


class Footer:
    def __init__(self, data: bytes) -> None:
        self.data = data
        facts = np.zeros(1, tables.FOOTER)
        HOST.call("ParseFooter", data, len(data), facts, None, None, None, None)
        failed, *counts = facts.item()[:5]
        if failed:
            raise damaged("the footer cannot be parsed")
        records = (tables.NODE, tables.GROUP, tables.CHUNK, np.dtype(np.int64))
        self._nodes, groups, chunks, self._orders = map(np.empty, counts, records)
        HOST.call("ParseFooter", data, len(data), facts, self._nodes, groups, chunks, self._orders)
        self._facts = facts[0]
        leaves = np.count_nonzero(_is_leaf(self._nodes[1:]))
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

    def has_physical(self, physical: int) -> bool:
        return bool((self._nodes["physical"][1:] == physical).any())

    def annotations(self) -> set[tuple[int, bytes]]:
        """Return the converted and logical types that occur in the schema."""
        facts = self._nodes[["converted", "logical_start", "logical_stop"]][1:].tolist()
        return {(converted, self.data[start:stop]) for converted, start, stop in facts}

    def nodes(self) -> list[SchemaNode]:
        """Return the schema's nodes but the root, depth first."""
        facts = self._nodes[["converted", "logical_start", "logical_stop", "name_stop"]][1:].tolist()
        pairs = zip(_is_leaf(self._nodes[1:]).tolist(), facts, strict=True)
        return [
            SchemaNode(is_leaf, converted, self.data[start:stop], name_stop, stop)
            for is_leaf, (converted, start, stop, name_stop) in pairs
        ]

    @functools.cached_property
    def columns(self) -> list[list[Leaf]]:
        """The leaves of each top-level field, once pyarrow has accepted the schema."""
        columns: list[list[Leaf]] = []
        # For each field that is still to come: the names and repetitions of the groups around it.
        expected: list[tuple[tuple[bytes, ...], tuple[int, ...]]] = []
        count = 0
        for node, is_leaf in zip(self._nodes[1:].tolist(), _is_leaf(self._nodes[1:]).tolist(), strict=True):
            physical, width, repetition, children, converted, scale, precision, *extents = node
            if not expected:
                columns.append([])
            path, repetitions = expected.pop() if expected else ((), ())
            path, repetitions = (*path, self.data[extents[0] : extents[1]]), (*repetitions, max(repetition, 0))
            if children > len(self._nodes):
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


def _footer_size(tail: bytes | memoryview) -> int:
    return int.from_bytes(tail[-TRAILER_BYTES : -len(MAGIC)], "little")


def _is_leaf(nodes: HostArray) -> HostArray:
    is_leaf: HostArray = (nodes["children"] <= 0) & (nodes["physical"] >= 0)
    return is_leaf
