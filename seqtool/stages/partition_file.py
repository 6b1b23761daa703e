"""Batches on disk whose rows are in the order of their partitions, from which any range of partitions is read.

A batch has a piece for each partition, and a piece has its part of each buffer. One call writes a batch, and one reads
a partition's pieces into whole buffers, so that Python's work does not grow with the number of pieces.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, ArrowColumn, HostArray, offsets_of
from seqtool.data.from_arrow import as_column
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.devices.cpu import HOST, Cpu
from seqtool.runtime.buffers import BufferPool
from seqtool.runtime.parallel import in_groups
from seqtool.runtime.spill import transfer_pieces
from seqtool.stages.partitioning import piece_bytes
from seqtool.stages.spill import SpillStore, column_of, from_message, to_message

# What a buffer has an entry for: each row, or each cell of its column. The cells of text and structs are the bytes of
# an Arrow message for each piece.
ROW, CELL = range(2)


class WrittenBatch(NamedTuple):
    types: Mapping[str, ColumnType]
    file: int
    offset: int
    counts: HostArray  # for each partition: its rows, and the cells of each column that has any
    entry_bytes: list[int]  # of each buffer; 0 for null flags that the batch lacks


def write_batch(store: SpillStore, chunk: Chunk, bounds: HostArray) -> WrittenBatch:
    """Write a host chunk in which each partition begins at its bound. Any thread may call it."""
    types = {name: column.type for name, column in chunk.columns.items()}
    starts, buffers = [bounds], []
    for column in chunk.columns.values():
        own, cell_bounds = _buffers(column, bounds)
        buffers += own
        starts += [] if cell_bounds is None else [cell_bounds]
    entry_bytes = [0 if buffer is None else buffer[:1].nbytes for buffer in buffers]
    edges = np.stack(starts, axis=1)
    places = edges[:, _counted_by(types)] * entry_bytes
    addresses = places[:-1] + [0 if buffer is None else HOST.address(buffer) for buffer in buffers]
    with store.disk.writing() as number:
        file = store.disk.files[number]
        offset = file.allocate(int(places[-1].sum()))
        transfer_pieces([file], np.array([offset]), addresses.reshape(1, -1), np.diff(places, axis=0), is_write=True)
    counts = np.diff(edges, axis=0)
    return WrittenBatch(types, number, offset, counts.astype(np.min_scalar_type(counts.max())), entry_bytes)


class PartitionFile:
    """The index of all batches, which are in the order of their rows."""

    def __init__(self, store: SpillStore, batches: Sequence[WrittenBatch]) -> None:
        self.store, self.types = store, batches[0].types
        assert all(list(batch.types) == list(self.types) for batch in batches), "all batches are read as the first"
        self.files = np.array([batch.file for batch in batches])
        self.counts = np.stack([batch.counts for batch in batches])
        self.entry_bytes = np.array([batch.entry_bytes for batch in batches], np.int64)
        self.counted_by = _counted_by(self.types)
        # Of each batch: where each piece begins, and where the last ends.
        self.offsets = np.empty((len(batches), self.counts.shape[1] + 1), np.int64)
        for offsets, batch in zip(self.offsets, batches, strict=True):
            offsets[:] = batch.offset + offsets_of(batch.counts[:, self.counted_by] @ np.array(batch.entry_bytes))
        self.first_rows = offsets_of(self.counts[:, :, 0].sum(axis=0, dtype=np.int64)).tolist()
        self.first_bytes = (self.offsets.sum(axis=0) - self.offsets[:, 0].sum()).tolist()

    def partitions(self) -> list["PartitionRange"]:
        return [PartitionRange(self, number, number + 1) for number in range(self.counts.shape[1])]


class PartitionRange:
    """The rows of neighbouring partitions, batch by batch. So the rows of each partition are in their first order."""

    def __init__(self, index: PartitionFile, start: int, stop: int) -> None:
        self._index, self._start, self._stop = index, start, stop
        self.types = index.types
        self.rows_before: int = index.first_rows[start]
        self.rows: int = index.first_rows[stop] - self.rows_before
        self.nbytes: int = index.first_bytes[stop] - index.first_bytes[start]

    def through(self, last: "PartitionRange") -> "PartitionRange":
        return PartitionRange(self._index, self._start, last._stop)

    @property
    def first_rows(self) -> Sequence[int]:
        rows = self._index.counts[:, self._start : self._stop, 0].sum(axis=1, dtype=np.int64)
        first_rows: list[int] = offsets_of(np.array([rows[batches].sum() for batches in self._groups])).tolist()
        return first_rows

    def chunk(self, index: int) -> Chunk:
        return self._read(self._groups[index])

    def whole(self) -> Chunk:
        """Return all rows as one chunk. It is not for keeping, since its buffers may be pinned."""
        return self._read(np.flatnonzero(self._sizes), self._index.store.run.resources.input_buffers)

    def drain(self) -> Iterator[Chunk]:
        """Yield the chunks for the last time, each with its `start`. Threads read ahead."""
        index = self._index

        def load(item: tuple[HostArray, int]) -> Chunk:
            batches, first_row = item
            chunk = self._read(batches)._replace(start=first_row)
            for batch in batches.tolist():
                offset = int(index.offsets[batch, self._start])
                index.store.disk.files[index.files[batch]].discard(offset, int(self._sizes[batch]))
            return chunk

        items = zip(self._groups, self.first_rows, strict=False)
        return index.store.run.resources.map(load, items, lambda item: int(self._sizes[item[0]].sum()))

    @cached_property
    def _sizes(self) -> HostArray:
        """The bytes that each batch has of it."""
        sizes: HostArray = self._index.offsets[:, self._stop] - self._index.offsets[:, self._start]
        return sizes

    @cached_property
    def _groups(self) -> list[HostArray]:
        """The batches of each chunk."""
        most = piece_bytes(self._index.store.run.resources)
        groups = in_groups(np.flatnonzero(self._sizes).tolist(), self._sizes.tolist().__getitem__, most)
        return list(map(np.array, groups))

    def _read(self, batches: HostArray, pool: BufferPool | None = None) -> Chunk:
        index, empty = self._index, Cpu(pool).empty
        counts = index.counts[batches, self._start : self._stop].astype(np.int64)[:, :, index.counted_by]
        entry_bytes = index.entry_bytes[batches]
        sizes, widest = counts * entry_bytes[:, None], entry_bytes.max(axis=0)
        spans = counts.reshape(-1, len(widest)) * widest
        ends = np.cumsum(spans, axis=0)
        buffers = [empty(size, np.uint8) for size in ends[-1].tolist()]
        for buffer in itertools.compress(buffers, entry_bytes.min(axis=0) < widest):
            buffer.fill(0)
        addresses = (ends - spans + list(map(HOST.address, buffers))).reshape(len(batches), -1)
        files = [index.store.disk.files[number] for number in index.files[batches].tolist()]
        transfer_pieces(files, index.offsets[batches, self._start], addresses, sizes, is_write=False)
        rows = int(index.counts[batches, self._start : self._stop, 0].sum(dtype=np.int64))
        parts = zip(buffers, ends.T, strict=True)
        return Chunk({name: _column(kind, rows, parts) for name, kind in self.types.items()}, rows)


def _entries(kind: ColumnType) -> tuple[int, ...]:
    """Return what each of a column's buffers has an entry for."""
    return (CELL,) if kind.is_dictionary else (ROW, ROW, CELL, CELL) if kind.is_sequence else (ROW, ROW)


def _counted_by(types: Mapping[str, ColumnType]) -> list[int]:
    """Return for each buffer which of a piece's counts is that of its entries."""
    with_cells = itertools.accumulate(not kind.is_scalar for kind in types.values())
    return [
        number * (entry == CELL)
        for kind, number in zip(types.values(), with_cells, strict=True)
        for entry in _entries(kind)
    ]


def _buffers(column: AnyColumn, bounds: HostArray) -> tuple[list[HostArray | None], HostArray | None]:
    """Return a column's buffers, and where each partition's cells begin."""
    if column.type.is_dictionary:
        array, pieces = as_arrow(column), itertools.pairwise(bounds.tolist())
        messages = [to_message(array[start:stop]) if start < stop else b"" for start, stop in pieces]
        return [np.frombuffer(b"".join(messages), np.uint8)], offsets_of(np.array(list(map(len, messages))))
    _, values, offsets, null_rows, nulls, _ = as_column(column)
    if offsets is None:
        buffers, cell_bounds = [null_rows, values], None
    else:
        buffers, cell_bounds = [null_rows, np.diff(offsets).astype(np.int32), values, nulls], offsets[bounds]
    return [None if buffer is None else np.ascontiguousarray(buffer) for buffer in buffers], cell_bounds


def _column(kind: ColumnType, rows: int, parts: Iterator[tuple[HostArray, HostArray]]) -> AnyColumn:
    """Return the column of the next buffers, each of which comes with the ends of its pieces."""
    if kind.is_dictionary:
        buffer, ends = next(parts)
        pieces = itertools.pairwise([0, *ends.tolist()])
        arrays = [from_message(kind, buffer[start:stop]) for start, stop in pieces if start < stop]
        return ArrowColumn(kind, pa.concat_arrays(arrays))
    flags, *buffers = (buffer for buffer, _ in itertools.islice(parts, len(_entries(kind))))
    null_rows = flags if len(flags) else None
    if not kind.is_sequence:
        return column_of(kind, rows, [buffers[0], None, null_rows, None])
    lengths, values, nulls = buffers
    return column_of(kind, rows, [values, offsets_of(lengths.view(np.int32)), null_rows, nulls if len(nulls) else None])
