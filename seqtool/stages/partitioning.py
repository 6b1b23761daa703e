"""Divides rows by a number each: among buckets in memory, and among the partitions of a spill store."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.compute.take import RowTaker
from seqtool.data.chunk import Chunk
from seqtool.data.column import Array, Column, HostArray, offsets_of
from seqtool.data.from_arrow import as_column
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST, Cpu
from seqtool.errors import RunError
from seqtool.runtime.parallel import in_groups
from seqtool.runtime.resources import Resources
from seqtool.stages.base import Run
from seqtool.stages.retry import MemoryRetry
from seqtool.stages.spill import Partition, SpillStore, Stored, fetch, held_bytes, on_one_side

# The most partitions of one pass. It keeps the pieces large and the index linear; larger inputs take more passes.
FAN_OUT = 256
# For each row in memory: its bucket; and with text or sequences also its number, its size, and where its cells lie.
BUCKET_BYTES, INDEX_BYTES = 2, 32
# Smaller batches would save no memory that counts, and the number of pieces grows with the inverse square of this.
MIN_BATCH_BYTES = 16 << 20
# Partitions aim at this much of a batch, so that few turn out too large.
FILL = 0.75
_ROW = "\0row"


def batch_bytes(resources: Resources) -> int:
    """Return how much is scattered or ordered at once."""
    return max(MIN_BATCH_BYTES, resources.window_bytes)


def piece_bytes(resources: Resources) -> int:
    """Return a chunk's size, for work that would only get slower with very small ones."""
    return max(resources.chunk_bytes, MIN_BATCH_BYTES // 8)


def cost_of(rows: Chunk | Partition) -> int:
    """Return the memory that it takes to reorder these rows."""
    if isinstance(rows, Partition):
        nbytes, types = rows.nbytes, list(rows.types.values())
    else:
        nbytes, types = held_bytes(rows), [column.type for column in rows.columns.values()]
    return nbytes + rows.rows * (BUCKET_BYTES if all(kind.is_scalar for kind in types) else INDEX_BYTES)


def partitions_for(cost: int, resources: Resources) -> int:
    return min(FAN_OUT, int(cost / (batch_bytes(resources) * FILL)) + 1)


class Payload:
    """The text and sequences of some chunks. They stay where they lie until the rows' order is known.

    What is left of a chunk is narrow: one number a row in each column, among them the row's number here.
    """

    def __init__(self, chunks: list[Chunk], run: Run) -> None:
        """Replace each chunk of the list by its narrow one."""
        self._resources = run.resources
        self._names = list(chunks[0].columns)
        self._taker: RowTaker | None = None
        self._wide = [name for name, column in chunks[0].columns.items() if not column.type.is_scalar]
        if not self._wide:
            return
        wide = on_one_side((chunk.only(self._wide) for chunk in chunks), run)
        start = 0
        for index, chunk in enumerate(chunks):
            numbers = Column(ColumnType(pa.int64()), np.arange(start, start + chunk.rows))
            scalars = {name: column for name, column in chunk.columns.items() if name not in self._wide}
            chunks[index] = Chunk(scalars | {_ROW: numbers}, chunk.rows)
            start += chunk.rows
        del chunk
        device = run.get_device() if wide[0].is_on_device else HOST
        with device.working():
            self._taker = RowTaker(wide, device, self._resources.max_item_bytes // 2)

    def joined(self, narrow: Chunk, names: Collection[str] | None = None, host: Cpu = HOST) -> Chunk:
        """Return the whole rows of a narrow chunk, or these columns of them."""
        names = self._names if names is None else names
        if self._taker is not None:
            rows = as_column(narrow.columns[_ROW]).values
            narrow = narrow.with_columns(self._taker.take(rows, host, set(names) & set(self._wide)))
        return narrow.only(list(names))

    def pieces(self, narrow: Chunk, most_bytes: int, most_rows: int | None = None) -> Iterator[tuple[Chunk, int]]:
        """Yield slices whose whole rows are within both limits, or single rows, each with those rows' bytes."""
        if not narrow.rows:
            return
        own_bytes = narrow.nbytes // narrow.rows
        most_rows = min(most_rows or narrow.rows, max(1, most_bytes // max(1, own_bytes)))
        before = None
        if self._taker is not None:
            before = offsets_of(self._taker.row_bytes.take(as_column(narrow.columns[_ROW]).values) + own_bytes)
        start = 0
        while start < narrow.rows:
            stop = min(start + most_rows, narrow.rows)
            size = own_bytes * (stop - start)
            if before is not None:
                stop = min(stop, max(start + 1, int(np.searchsorted(before, before[start] + most_bytes, "right")) - 1))
                size = int(before[stop] - before[start])
            yield narrow.slice(start, stop), size
            start = stop

    def stream(self, narrow_chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Yield the whole rows, in chunks of the usual size."""
        resources, taker, retry = self._resources, self._taker, MemoryRetry()
        limits = resources.chunk_bytes, resources.chunk_rows
        pieces = (piece for narrow in narrow_chunks for piece in self.pieces(narrow, *limits))
        if taker is None:
            return (self.joined(narrow) for narrow, _ in pieces)

        def refusal(cause: str, _row: int) -> RunError:
            return RunError(cause, hint="Raise --memory or --device-memory, or use --device cpu.")

        def join(narrow: Chunk) -> list[Chunk]:
            def part(start: int, stop: int) -> Chunk:
                chunk = self.joined(narrow.slice(start, stop), host=Cpu(resources.buffers))
                return chunk.fetched(taker.device.get) if retry.is_short else chunk

            return list(retry.in_parts(taker.device, part, 0, narrow.rows, refusal))

        return (chunk for parts in resources.map(lambda it: join(it[0]), pieces, lambda it: it[1]) for chunk in parts)


class Bucketed(NamedTuple):
    """Each row's bucket in one chunk, as uint16, and how many rows each bucket gets."""

    buckets: HostArray
    counts: HostArray

    @classmethod
    def of(cls, buckets: HostArray, count: int) -> "Bucketed":
        bucketed = cls(buckets.astype(np.uint16, copy=False), np.zeros(count, np.int64))
        HOST.call("CountBuckets", len(buckets), *bucketed)
        return bucketed


def into_buckets(narrow: list[Chunk], bucketed: list[Bucketed], resources: Resources) -> list[Chunk]:
    """Consume narrow chunks, and return one for each bucket, with its rows in their order."""
    counts = np.array([each.counts for each in bucketed])
    bounds = offsets_of(counts.sum(axis=0))
    firsts = bounds[:-1] + np.cumsum(counts, axis=0) - counts
    whole = empty_narrow(HOST, narrow)

    def scatter_chunk(index: int) -> None:
        chunk, narrow[index] = narrow[index], Chunk({}, 0)
        placing = chunk.rows, bucketed[index].buckets, counts.shape[1], firsts[index]
        for source, out in buffer_pairs(chunk, whole):
            HOST.call("ScatterCells", *placing, source, out, source.itemsize)

    for _ in resources.map(scatter_chunk, range(len(narrow)), lambda _: 0):
        pass
    nothing = whole.slice(0, 0)
    return [
        whole.slice(start, stop) if start < stop else nothing for start, stop in itertools.pairwise(bounds.tolist())
    ]


def empty_narrow(device: Device, narrow: Sequence[Chunk]) -> Chunk:
    """Return a chunk with room for the rows of all these. Its null flags are on the device too, and not set."""
    rows, columns = sum(chunk.rows for chunk in narrow), {}
    for name, (kind, *_) in narrow[0].columns.items():
        has_nulls = any(as_column(chunk.columns[name]).null_rows is not None for chunk in narrow)
        null_rows = device.zeros(rows, np.bool_) if has_nulls else None
        columns[name] = Column(kind, device.empty(rows, kind.dtype), None, null_rows)
    return Chunk(columns, rows)


def buffer_pairs(narrow: Chunk, whole: Chunk) -> Iterator[tuple[HostArray, Array]]:
    """Yield each buffer of a narrow chunk, with its counterpart in one from `empty_narrow`."""
    for name in whole.columns:
        source, target = as_column(narrow.columns[name]), as_column(whole.columns[name])
        yield source.values, target.values
        if source.null_rows is not None:
            yield source.null_rows, target.null_rows


def scatter(store: SpillStore, chunks: Iterable[Chunk], partition_of: Callable[[Chunk], HostArray]) -> list[Partition]:
    """Return FAN_OUT partitions, each with the rows that `partition_of`, on any thread, gives its number, in order.

    Chunks are gathered into batches first, so that what is written comes in large pieces.
    """
    run, resources = store.run, store.run.resources
    partitions = [Partition(store) for _ in range(FAN_OUT)]
    batch: list[Chunk] = []
    bucketed: list[Bucketed] = []

    def locate(chunk: Chunk) -> tuple[Chunk, Bucketed]:
        chunk = fetch(chunk, run)
        return chunk, Bucketed.of(partition_of(chunk), FAN_OUT)

    with resources.budget.reservation() as held:
        for chunk, own in resources.map(locate, chunks, lambda chunk: chunk.nbytes):
            batch.append(chunk)
            bucketed.append(own)
            held.grow(cost_of(chunk))
            del chunk
            if held.nbytes >= batch_bytes(resources):
                _scatter_batch(store, batch, bucketed, partitions)
                batch, bucketed = [], []
                held.close()
        if batch:
            _scatter_batch(store, batch, bucketed, partitions)
    return partitions


def _scatter_batch(store: SpillStore, batch: list[Chunk], bucketed: list[Bucketed], into: list[Partition]) -> None:
    resources, payload = store.run.resources, Payload(batch, store.run)
    pieces = (
        (partition, *piece)
        for partition, bucket in zip(into, into_buckets(batch, bucketed, resources), strict=True)
        for piece in payload.pieces(bucket, piece_bytes(resources))
    )

    def keep(group: list[tuple[Partition, Chunk, int]]) -> list[tuple[Partition, Stored]]:
        return [(partition, store.keep(payload.joined(narrow), is_slice=True)) for partition, narrow, _ in group]

    groups = in_groups(pieces, lambda piece: piece[2], piece_bytes(resources))
    for kept in resources.map(keep, groups, lambda group: 2 * sum(piece[2] for piece in group)):
        for partition, stored in kept:
            partition.append(stored)
