"""Puts any number of rows in another order: partition them by a key, and order each partition in memory."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import numpy as np
import pyarrow as pa

from seqtool.compute.take import RowTaker
from seqtool.data.chunk import Chunk
from seqtool.data.column import Column, HostArray, offsets_of
from seqtool.data.from_arrow import as_column
from seqtool.data.types import ColumnType
from seqtool.devices.cpu import HOST, Cpu
from seqtool.errors import RunError
from seqtool.runtime.resources import Resources
from seqtool.stages.base import Run
from seqtool.stages.retry import MemoryRetry
from seqtool.stages.spill import Partition, SpillStore, Stored, compact, fetch, held_bytes, on_one_side

# The most partitions of one pass. It keeps the pieces large and the index linear; larger inputs take more passes.
FAN_OUT = 256
# For each row in memory: its size, its place in the order, and what sorting needs.
INDEX_BYTES = 32
# Smaller batches would save no memory that counts, and the number of pieces grows with the inverse square of this.
MIN_BATCH_BYTES = 8 << 20
# Partitions aim at this much of a batch, so that few turn out too large.
FILL = 0.75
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
        estimate = _cost(first.nbytes, first.rows) * rows // first.rows
        chunks = itertools.chain([first], chunks)
        del first
        if estimate > most_in_memory:
            copies = resources.map(lambda chunk: compact(chunk, run), chunks, _copying_bytes)
            return _by_partition(store, _with_positions(copies, order_for(rows), resources), range(rows), estimate)

    whole = Partition(store)
    for stored in resources.map(lambda chunk: store.keep(compact(chunk, run)), chunks, _copying_bytes):
        whole.append(stored)
    order, cost = order_for(whole.rows), _cost(whole.nbytes, whole.rows)
    if cost > most_in_memory:
        return _by_partition(store, _with_positions(whole.drain(), order, resources), range(whole.rows), cost)
    return _in_memory(run, whole, order)


def scatter(store: SpillStore, chunks: Iterable[Chunk], partition_of: Callable[[Chunk], HostArray]) -> list[Partition]:
    """Return FAN_OUT partitions, each with the rows that `partition_of` gives its number, in their order.

    Chunks are gathered into batches first, so that what is written comes in large pieces.
    """
    partitions = [Partition(store) for _ in range(FAN_OUT)]
    limit = batch_bytes(store.run.resources)
    batch: list[Chunk] = []
    numbers: list[HostArray] = []
    with store.run.resources.budget.reservation() as held:
        for chunk in chunks:
            batch.append(fetch(chunk, store.run))
            numbers.append(partition_of(batch[-1]).astype(np.uint8))
            held.grow(_cost(held_bytes(chunk), chunk.rows))
            if held.nbytes >= limit:
                _scatter_batch(store, batch, np.concatenate(numbers), partitions)
                numbers.clear()
                held.close()
        if batch:
            _scatter_batch(store, batch, np.concatenate(numbers), partitions)
    return partitions


def batch_bytes(resources: Resources) -> int:
    """Return how much is scattered or ordered at once."""
    return max(MIN_BATCH_BYTES, resources.window_bytes)


def _scatter_batch(store: SpillStore, batch: list[Chunk], numbers: HostArray, partitions: list[Partition]) -> None:
    resources = store.run.resources
    # Not from the buffer pool: a piece may be held for long, and counts by its exact size.
    taker = RowTaker(batch, HOST, HOST, resources.max_item_bytes // 2)
    order = np.argsort(numbers, kind="stable")
    groups = np.split(order, np.searchsorted(numbers[order], np.arange(1, FAN_OUT, dtype=np.uint8)))
    pieces = (
        (number, rows, size)
        for number, group in enumerate(groups)
        for rows, size in _cut(taker, group, max(resources.chunk_bytes, MIN_BATCH_BYTES // 8), None)
    )

    def keep(piece: tuple[int, HostArray, int]) -> tuple[int, Stored]:
        number, rows, _ = piece
        return number, store.keep(taker.take(rows))

    for number, stored in resources.map(keep, pieces, lambda piece: 2 * piece[2]):
        partitions[number].append(stored)


def _by_partition(store: SpillStore, chunks: Iterable[Chunk], positions: range, cost: int) -> Iterator[Chunk]:
    """Scatter rows that have these positions now, and return an iterator that orders one partition after another."""
    limit = batch_bytes(store.run.resources)
    count = min(FAN_OUT, int(cost / (limit * FILL)) + 1)
    width = -(-len(positions) // count)
    partitions = scatter(store, chunks, lambda chunk: (_positions(chunk) - positions.start) // width)

    def ordered() -> Iterator[Chunk]:
        for start, partition in zip(range(0, len(positions), width), partitions, strict=False):
            own, own_cost = positions[start : start + width], _cost(partition.nbytes, partition.rows)
            if own_cost > limit and len(own) > 1:
                yield from _by_partition(store, partition.drain(), own, own_cost)
            else:
                yield from _in_memory(store.run, partition, own)

    return ordered()


def _in_memory(run: Run, partition: Partition, order: Order | range) -> Iterator[Chunk]:
    """Yield a partition's rows in an order, or else by their column of positions, which fill a range."""
    if not partition.rows:
        return
    resources = run.resources
    with resources.budget.reservation() as held:
        held.grow(INDEX_BYTES * partition.rows)
        chunks = []
        for chunk in partition.drain():
            chunks.append(chunk)
            held.grow(held_bytes(chunk))
        del chunk
        chunks = on_one_side(chunks, run)
        if isinstance(order, range):
            rows_at = np.empty(partition.rows, np.int64)
            for index, chunk in enumerate(chunks):
                rows_at[_positions(chunk) - order.start] = np.arange(chunk.start, chunk.start + chunk.rows)
                chunks[index] = chunk.only([name for name in chunk.columns if name != _POSITION])
            blocks: Iterable[HostArray] = np.array_split(rows_at, len(_blocks(partition.rows, resources)))
        else:
            blocks = resources.map(
                lambda block: order.rows_at(np.arange(block.start, block.stop)),
                _blocks(partition.rows, resources),
                lambda block: 16 * len(block),
            )
        host = Cpu(resources.buffers)
        device = run.get_device() if chunks[0].is_on_device else host
        with device.working():
            taker = RowTaker(chunks, host, device, resources.max_item_bytes // 2)
        yield from _taken(taker, blocks, resources)


def _taken(taker: RowTaker, blocks: Iterable[HostArray], resources: Resources) -> Iterator[Chunk]:
    """Yield the rows that the blocks list, in chunks of the usual size."""
    retry = MemoryRetry()

    def refusal(cause: str, _row: int) -> RunError:
        return RunError(cause, hint="Raise --memory or --device-memory, or use --device cpu.")

    def take(rows: HostArray) -> list[Chunk]:
        def part(start: int, stop: int) -> Chunk:
            chunk = taker.take(rows[start:stop])
            return chunk.fetched(taker.device.get) if retry.is_short else chunk

        return list(retry.in_parts(taker.device, part, 0, len(rows), refusal))

    pieces = (piece for block in blocks for piece in _cut(taker, block, resources.chunk_bytes, resources.chunk_rows))
    for chunks in resources.map(lambda piece: take(piece[0]), pieces, lambda piece: piece[1]):
        yield from chunks


def _cut(taker: RowTaker, rows: HostArray, most_bytes: int, most_rows: int | None) -> Iterator[tuple[HostArray, int]]:
    """Yield runs of the rows that are within both limits, or single rows, each with its bytes."""
    before = offsets_of(taker.row_bytes.take(rows))
    start = 0
    while start < len(rows):
        fitting = int(np.searchsorted(before, before[start] + most_bytes, "right")) - 1
        stop = min(max(fitting, start + 1), start + (most_rows or len(rows)))
        yield rows[start:stop], int(before[stop] - before[start])
        start = stop


def _blocks(rows: int, resources: Resources) -> list[range]:
    """Return ranges of positions whose index is about as large as a chunk."""
    step = max(resources.chunk_bytes, MIN_BATCH_BYTES) // INDEX_BYTES
    return [range(start, min(start + step, rows)) for start in range(0, rows, step)]


def _with_positions(chunks: Iterable[Chunk], order: Order, resources: Resources) -> Iterator[Chunk]:
    """Add to each chunk the column of its rows' positions in the order."""

    def numbered() -> Iterator[Chunk]:
        start = 0
        for chunk in chunks:
            yield chunk._replace(start=start)
            start += chunk.rows

    def add(chunk: Chunk) -> Chunk:
        positions = order.positions_of(np.arange(chunk.start, chunk.start + chunk.rows))
        return chunk.with_columns({_POSITION: Column(ColumnType(pa.int64()), positions)})

    return resources.map(add, numbered(), lambda chunk: chunk.nbytes + 16 * chunk.rows)


def _positions(chunk: Chunk) -> HostArray:
    positions: HostArray = as_column(chunk.columns[_POSITION]).values
    return positions


def _cost(nbytes: int, rows: int) -> int:
    return nbytes + INDEX_BYTES * rows


def _copying_bytes(chunk: Chunk) -> int:
    return 2 * chunk.nbytes
