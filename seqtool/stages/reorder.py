"""Puts any number of rows in a given order: partition them by their positions, and order each partition in memory."""

import itertools
from collections.abc import Callable, Iterable, Iterator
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
from seqtool.stages.partitioning import INDEX_BYTES, Payload, batch_bytes, cost_of, partitions_for, piece_bytes, scatter
from seqtool.stages.spill import Partition, SpillStore, compact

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
    store: SpillStore, chunks: Iterator[Chunk], order_for: Callable[[int], Order], rows: int | None
) -> Iterator[Chunk]:
    """Take all chunks, and return an iterator of their rows in the order that `order_for` gives for their number.

    An input that does not fit in memory is written once if its `rows` are known beforehand, and otherwise twice.
    """
    run, resources = store.run, store.run.resources
    most_in_memory = 2 * batch_bytes(resources)
    if rows is not None:
        first = next(chunks, None)
        if first is None:
            return iter(())
        estimate = cost_of(first) * rows // first.rows
        chunks = itertools.chain([first], chunks)
        del first
        if estimate > most_in_memory:
            copies = resources.map(lambda chunk: compact(chunk, run), chunks, _copying_bytes)
            placed = _with_positions(run.in_pass("dividing", copies, rows), order_for(rows), resources)
            return _by_partition(store, placed, range(rows), estimate)

    whole = Partition(store)
    for stored in resources.map(lambda chunk: store.keep(compact(chunk, run)), chunks, _copying_bytes):
        whole.append(stored)
    order, cost = order_for(whole.rows), cost_of(whole)
    if cost > most_in_memory:
        placed = _with_positions(run.in_pass("dividing", whole.drain(), whole.rows), order, resources)
        return _by_partition(store, placed, range(whole.rows), cost)
    return _in_memory(run, whole, order)


def reorder_part(
    store: SpillStore, chunks: Iterator[Chunk], placed: Callable[[Chunk], tuple[Chunk, HostArray]], positions: range
) -> Iterator[Chunk]:
    """Like `reorder`, for the rows that fill a range of a larger order. `placed` gives their columns and positions."""
    run, resources = store.run, store.run.resources

    def copy(chunk: Chunk) -> Chunk:
        chunk, own = placed(chunk)
        return compact(chunk, run).with_columns({_POSITION: Column(ColumnType(pa.int64()), own)})

    copies, part = resources.map(copy, chunks, _copying_bytes), Partition(store)
    for chunk in copies:
        part.add(chunk)
        if cost_of(part) > 2 * batch_bytes(resources):
            estimate = cost_of(part) * len(positions) // part.rows
            return _by_partition(store, itertools.chain(part.drain(), copies), positions, estimate)
    return _in_memory(run, part, positions)


def _by_partition(store: SpillStore, chunks: Iterable[Chunk], positions: range, cost: int) -> Iterator[Chunk]:
    """Scatter rows that have these positions now, and return an iterator that orders one partition after another."""
    limit = batch_bytes(store.run.resources)
    width = -(-len(positions) // partitions_for(cost, store.run.resources))
    partitions = scatter(store, chunks, lambda chunk: (_positions(chunk) - positions.start) // width)

    def ordered() -> Iterator[Chunk]:
        for start, partition in zip(range(0, len(positions), width), partitions, strict=False):
            own, own_cost = positions[start : start + width], cost_of(partition)
            if own_cost > limit and len(own) > 1:
                yield from _by_partition(store, partition.drain(joining=True), own, own_cost)
            else:
                yield from _in_memory(store.run, partition, own)

    return ordered()


def _in_memory(run: Run, partition: Partition, order: Order | range) -> Iterator[Chunk]:
    """Yield a partition's rows in an order, or else by their column of positions, which fill a range."""
    if not partition.rows:
        return
    resources = run.resources
    with resources.budget.reservation() as held:
        held.grow(cost_of(partition) - partition.nbytes)
        chunks = partition.take_all(held)
        if isinstance(order, range):
            rows_at = np.empty(partition.rows, np.int64)
            for index, chunk in enumerate(chunks):
                rows_at[_positions(chunk) - order.start] = np.arange(chunk.start, chunk.start + chunk.rows)
                chunks[index] = chunk.only([name for name in chunk.columns if name != _POSITION])
            del chunk
        payload, narrow = Payload(chunks, run), joined_chunks(chunks)
        del chunks

        def take(block: range) -> Chunk:
            if isinstance(order, range):
                return taken_rows(narrow, rows_at[block.start : block.stop])
            return taken_rows(narrow, order.rows_at(np.arange(block.start, block.stop)))

        row_bytes = narrow.nbytes // narrow.rows + INDEX_BYTES
        blocks = _blocks(narrow.rows, row_bytes, resources)
        yield from payload.stream(resources.map(take, blocks, lambda block: row_bytes * len(block)))


def _blocks(rows: int, row_bytes: int, resources: Resources) -> list[range]:
    """Return ranges of positions whose rows, of so many bytes each, are about as large as a chunk."""
    step = max(1, piece_bytes(resources) // row_bytes)
    return [range(start, min(start + step, rows)) for start in range(0, rows, step)]


def _with_positions(chunks: Iterable[Chunk], order: Order, resources: Resources) -> Iterator[Chunk]:
    """Add to each chunk the column of its rows' positions in the order."""

    def add(chunk: Chunk) -> Chunk:
        positions = order.positions_of(np.arange(chunk.start, chunk.start + chunk.rows))
        return chunk.with_columns({_POSITION: Column(ColumnType(pa.int64()), positions)})

    return resources.map(add, numbered(chunks), lambda chunk: chunk.nbytes + 16 * chunk.rows)


def _positions(chunk: Chunk) -> HostArray:
    positions: HostArray = as_column(chunk.columns[_POSITION]).values
    return positions


def _copying_bytes(chunk: Chunk) -> int:
    return 2 * chunk.nbytes
