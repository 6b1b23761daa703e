"""Puts any number of rows in a given order: partition them by their positions, and order each partition in memory."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Protocol

import numpy as np
import pyarrow as pa

from seqtool.data.chunk import Chunk, numbered
from seqtool.data.column import Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.rows import joined_chunks, taken_rows
from seqtool.data.types import ColumnType
from seqtool.runtime.resources import Resources
from seqtool.stages.base import Run
from seqtool.stages.partition_file import PartitionRange
from seqtool.stages.partitioning import INDEX_BYTES, Payload, batch_bytes, cost_of, piece_bytes
from seqtool.stages.scattering import Locator, finished, from_row, in_memory, partitions_for, scatter
from seqtool.stages.spill import Partition, SpillStore, Stored, compact, copying_bytes, fetch

_POSITION = "\0position"


class Order(Protocol):
    """A permutation of rows, in both directions."""

    def rows_at(self, positions: HostArray) -> HostArray: ...

    def positions_of(self, rows: HostArray) -> HostArray: ...


class ListedOrder:
    """An order that is given as each row's position."""

    def __init__(self, positions: HostArray) -> None:
        self._positions = positions
        self._rows = np.empty_like(positions)
        self._rows[positions] = np.arange(len(positions))

    def rows_at(self, positions: HostArray) -> HostArray:
        return self._rows.take(positions)

    def positions_of(self, rows: HostArray) -> HostArray:
        return self._positions.take(rows)


def reorder(
    store: SpillStore,
    chunks: Iterator[Chunk],
    order_for: Callable[[int], Order],
    rows: int | None,
    resident: Collection[str] = (),
    prepare: Callable[[Chunk], Chunk] = lambda chunk: chunk,
) -> Iterator[Chunk]:
    """Take all chunks, and return an iterator of their rows in the order that `order_for` gives for their number.

    An input that does not fit in memory is written once if its `rows` are known beforehand, and otherwise twice. The
    `resident` sequences may come back from the disk to a GPU. Each chunk first passes `prepare`, on any thread.
    """
    run, resources = store.run, store.run.resources
    most_in_memory = 2 * batch_bytes(resources)
    if rows is not None:
        first = next(chunks, None)
        if first is None:
            return iter(())
        first, prepare = prepare(first), from_row(first.rows, prepare)
        estimate = cost_of(first) * rows // first.rows
        chunks = numbered(itertools.chain([first], chunks))
        del first
        if estimate > most_in_memory:
            order, all_rows = order_for(rows), run.in_pass("dividing", chunks, rows)
            return _by_partition(
                store, all_rows, range(rows), estimate, resident, lambda it: _placed(prepare(it), order)
            )

    def keep(chunk: Chunk) -> Stored:
        sequences = [name for name, column in chunk.columns.items() if column.type.is_sequence]
        return store.keep(compact(fetch(prepare(chunk), run, sequences), run))

    whole = Partition(store)
    for stored in resources.map(keep, chunks, copying_bytes):
        whole.append(stored)
    order, cost = order_for(whole.rows), cost_of(whole)
    if cost > most_in_memory:
        all_rows = run.in_pass("dividing", whole.drain(), whole.rows)
        return _by_partition(store, all_rows, range(whole.rows), cost, resident, lambda chunk: _placed(chunk, order))
    return in_memory(run, whole, lambda chunks, _: _taken(run, chunks, order.rows_at))


def reorder_part(
    store: SpillStore, chunks: Iterator[Chunk], placed: Callable[[Chunk], tuple[Chunk, HostArray]], positions: range
) -> Iterator[Chunk]:
    """Like `reorder`, for the rows that fill a range of a larger order. `placed` gives their columns and positions."""
    run, resources = store.run, store.run.resources

    def copy(chunk: Chunk) -> Chunk:
        chunk, own = placed(chunk)
        return compact(chunk, run).with_columns({_POSITION: Column(ColumnType(pa.int64()), own)})

    copies, part = resources.map(copy, chunks, copying_bytes), Partition(store)
    for chunk in copies:
        part.add(chunk)
        if cost_of(part) > 2 * batch_bytes(resources):
            estimate = cost_of(part) * len(positions) // part.rows
            return _by_partition(store, itertools.chain(part.drain(), copies), positions, estimate)
    return in_memory(run, part, partial(_by_positions, run), positions.start)


def _by_partition(
    store: SpillStore,
    chunks: Iterable[Chunk],
    positions: range,
    cost: int,
    resident: Collection[str] = (),
    place: Callable[[Chunk], Chunk] = lambda chunk: chunk,
) -> Iterator[Chunk]:
    """Scatter rows that have these positions now, and return an iterator that orders one partition after another.

    `place` adds the column of positions to chunks that lack it.
    """
    run, count = store.run, partitions_for(cost, store.run.resources)
    width = -(-len(positions) // count)

    def locate(chunk: Chunk) -> tuple[Chunk, HostArray]:
        chunk = place(chunk)
        return chunk, (_positions(chunk) - positions.start) // width

    partitions = scatter(store, chunks, Locator(count, locate))

    def divide(partition: PartitionRange) -> Iterator[Chunk]:
        own = positions[partition.rows_before :][: partition.rows]
        return _by_partition(store, partition.drain(), own, cost_of(partition), resident)

    def order(chunks: list[Chunk], rows_before: int) -> Iterator[Chunk]:
        return _by_positions(run, chunks, positions.start + rows_before)

    sequences = [name for each in partitions[:1] for name in resident if each.types[name].is_sequence]
    return finished(run, partitions, order, divide, sequences)


def _by_positions(run: Run, chunks: list[Chunk], first: int) -> Iterator[Chunk]:
    """Consume the chunks, and yield their rows by their positions, which fill a range from `first` on."""
    rows_at = np.empty(sum(chunk.rows for chunk in chunks), np.int64)
    for index, chunk in enumerate(numbered(chunks)):
        rows_at[_positions(chunk) - first] = np.arange(chunk.start, chunk.start + chunk.rows)
        chunks[index] = chunk.only([name for name in chunk.columns if name != _POSITION])
    return _taken(run, chunks, rows_at.take)


def _taken(run: Run, chunks: list[Chunk], rows_at: Callable[[HostArray], HostArray]) -> Iterator[Chunk]:
    """Consume the chunks, and return an iterator of the rows that belong at each position."""
    resources, payload = run.resources, Payload(chunks, run)
    narrow = joined_chunks(chunks)
    chunks.clear()

    def take(block: range) -> Chunk:
        return taken_rows(narrow, rows_at(np.arange(block.start, block.stop)))

    row_bytes = narrow.nbytes // narrow.rows + INDEX_BYTES
    blocks = _blocks(narrow.rows, row_bytes, resources)
    return payload.stream(resources.map(take, blocks, lambda block: row_bytes * len(block)))


def _blocks(rows: int, row_bytes: int, resources: Resources) -> list[range]:
    """Return ranges of positions whose rows, of so many bytes each, are about as large as a chunk."""
    step = max(1, piece_bytes(resources) // row_bytes)
    return [range(start, min(start + step, rows)) for start in range(0, rows, step)]


def _placed(chunk: Chunk, order: Order) -> Chunk:
    """Add the column of positions to a chunk whose `start` numbers its rows."""
    positions = order.positions_of(np.arange(chunk.start, chunk.start + chunk.rows))
    return chunk.with_columns({_POSITION: Column(ColumnType(pa.int64()), positions)})


def _positions(chunk: Chunk) -> HostArray:
    positions: HostArray = as_column(chunk.columns[_POSITION]).values
    return positions
