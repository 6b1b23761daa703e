"""Sorts any number of rows by keys: a sample gives ranges, rows are divided among them, and each is ordered alone.

Ranges are cut at three sizes: for a cluster's workers, for what fits in memory, and for what fits in a core's cache.
"""

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seqtool.compute import radix
from seqtool.compute.permutation import Permutation
from seqtool.compute.row_order import ORDER_BYTES, RowKeys, SortKey
from seqtool.data.chunk import Chunk, numbered
from seqtool.data.column import HostArray, offsets_of
from seqtool.data.from_arrow import as_column
from seqtool.data.rows import joined_chunks, taken_rows
from seqtool.devices.base import Device
from seqtool.devices.cpu import Cpu
from seqtool.devices.gpu import Gpu
from seqtool.stages.base import AtOnceStage, Run
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.stages.partition_file import PartitionRange
from seqtool.stages.partitioning import (
    Bucketed,
    Buckets,
    Payload,
    batch_bytes,
    cost_of,
    gpu_piece_bytes,
    in_order,
    into_buckets,
    joined_on_gpu,
    piece_bytes,
    short_of_memory,
)
from seqtool.stages.retry import MemoryRetry
from seqtool.stages.scattering import Locator, finished, from_row, in_memory, partitions_for, scatter
from seqtool.stages.spill import (
    OriginColumns,
    Partition,
    Spilled,
    SpillStore,
    Stored,
    compact,
    copying_bytes,
    fetch,
    held_bytes,
)
from seqtool.stages.spreading import INPUT_ROW, ReorderingStage

# With this many sampled rows for each range, one in a hundred is a third larger than their mean.
SAMPLES_A_RANGE = 64
# The most ranges in memory. Scattering to more would miss the cache with every row.
MOST_BUCKETS = 4096
# Up to this many bytes, dividing rows among buckets costs more than the cache saves.
UNDIVIDED_BYTES = 12 << 20


class SortRowsStage(ReorderingStage, AtOnceStage):
    needs_sample = True
    works_on_device = takes_device_scalars = True
    later_passes = 3.0

    def __init__(self, step: Step, keys: Sequence[SortKey], description: str) -> None:
        super().__init__(step, [key.column for key in keys])
        self.keys, self._description = list(keys), description

    def describe(self) -> str:
        return f"sort all rows by {self._description}, spilling what does not fit in memory"

    @contextlib.contextmanager
    def collect(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Iterable[Chunk]]:
        origins, names = OriginColumns(), list(dict.fromkeys([*self.needed_after, *self.reads]))

        def prepare(chunk: Chunk) -> Chunk:
            gpu = run.resources.gpu() if chunk.only(self.reads).is_on_device else None
            return origins.attach(chunk.only(names), gpu)

        with SpillStore(run) as store:
            ordered = sort_rows(store, chunks, self.keys, run.rows, self.needed_after, prepare)
            yield (origins.detach(chunk).only(self.needed_after) for chunk in ordered)

    def locator(self, rows: int, partitions: int, sample: Chunk, run: Run) -> Callable[[Chunk], HostArray]:
        return Splitters.of_sample(sample, as_column(sample.columns[INPUT_ROW]).values, self.keys, partitions).locator()

    def at_once(self, context: ChunkContext) -> Chunk:
        keys = context.finish(self.reads).fetched(context.device.get)
        context.take_rows(RowKeys(keys, self.keys).order().astype(np.int64), self.needed_after)
        return context.finish(self.needed_after)


class Splitters(NamedTuple):
    """The first rows of all ranges but the first. Row numbers divide equal keys, so no range need be large."""

    keys: Sequence[SortKey]
    chunk: Chunk  # their keys, in order
    rows: HostArray  # their numbers

    @classmethod
    def of_sample(cls, sample: Chunk, rows: HostArray, keys: Sequence[SortKey], ranges: int) -> "Splitters":
        """Return the bounds of at most so many ranges, none empty, from a sample of rows with these rising numbers."""
        ranges = min(ranges, sample.rows)
        picked = RowKeys(sample, keys).order()[np.arange(1, ranges) * sample.rows // ranges].astype(np.int64)
        return cls(keys, taken_rows(sample.only([key.column for key in keys]), picked), rows[picked])

    def locator(self) -> Callable[[Chunk], HostArray]:
        """Return the function that gives each row's range, for a chunk on the host whose `start` numbers its rows."""
        own = RowKeys(self.chunk, self.keys)
        return lambda chunk: RowKeys(chunk, self.keys).locate(chunk.start, own, self.rows)


def sort_rows(
    store: SpillStore,
    chunks: Iterator[Chunk],
    keys: Sequence[SortKey],
    rows: int | None = None,
    needed: Collection[str] | None = None,
    prepare: Callable[[Chunk], Chunk] = lambda chunk: chunk,
) -> Iterator[Chunk]:
    """Take all chunks, and return an iterator of their rows in the stable order of the keys.

    An input that does not fit in memory is written twice; or once, if its `rows` are known and its start is like the
    rest. Given the `needed` columns, those may come out on a GPU, and other keys may be left out. Each chunk first
    passes `prepare`, on any thread.
    """
    run, resources = store.run, store.run.resources
    most_in_memory, start = 2 * batch_bytes(resources), Partition(store)

    def keep(chunk: Chunk) -> Stored:
        chunk = prepare(chunk)
        wide_keys = {key.column for key in keys if not chunk.columns[key.column].type.is_scalar}
        return store.keep(compact(fetch(chunk, run, chunk.columns.keys() - wide_keys), run))

    first_chunks = _until(chunks, None if rows is None else most_in_memory)
    for stored in resources.map(keep, first_chunks, copying_bytes):
        start.append(stored)
    following = list(itertools.islice(chunks, 1))
    if not following and cost_of(start) <= most_in_memory:
        return in_memory(run, start, lambda chunks, _: _sorted(run, chunks, keys, needed))
    total = max(rows or 0, start.rows)
    all_rows = run.in_pass("dividing", itertools.chain(start.drain(), following, chunks), total)
    cost = cost_of(start) * total // start.rows
    return _by_range(store, start, all_rows, cost, keys, needed, from_row(start.rows, prepare))


def _until(chunks: Iterator[Chunk], cost: int | None) -> Iterator[Chunk]:
    """Yield chunks until they have this cost, and leave the rest in the iterator."""
    total = 0
    for chunk in chunks:
        yield chunk
        total += cost_of(chunk)
        if cost is not None and total > cost:
            return


def _by_range(
    store: SpillStore,
    start: Spilled,
    chunks: Iterable[Chunk],
    cost: int,
    keys: Sequence[SortKey],
    needed: Collection[str] | None,
    prepare: Callable[[Chunk], Chunk] = lambda chunk: chunk,
) -> Iterator[Chunk]:
    """Scatter the rows now, by a sample of their start, and return an iterator that orders one range after another."""
    run, ranges = store.run, partitions_for(cost, store.run.resources)
    range_of = _splitters(run, keys, ranges, start.first_rows, start.nbytes, start.chunk).locator()
    names = [key.column for key in keys]

    def locate(chunk: Chunk) -> tuple[Chunk, HostArray]:
        chunk = prepare(chunk)
        return chunk, range_of(fetch(chunk.only(names), run))

    partitions = scatter(store, numbered(chunks), Locator(ranges, locate))

    def divide(partition: PartitionRange) -> Iterator[Chunk]:
        return _by_range(store, partition, partition.drain(), cost_of(partition), keys, needed)

    sequences = [name for name in needed or () if start.types[name].is_sequence and name not in names]
    return finished(run, partitions, lambda chunks, _: _sorted(run, chunks, keys, needed), divide, sequences)


def _splitters(
    run: Run,
    keys: Sequence[SortKey],
    ranges: int,
    first_rows: Sequence[int],
    nbytes: int,
    chunk: Callable[[int], Chunk],
) -> Splitters:
    """Sample chunks, given by their index, that begin at these rows. The last entry is the number of all rows."""
    total, names = int(first_rows[-1]), [key.column for key in keys]
    # Long keys must leave room for the rows.
    affordable = batch_bytes(run.resources) // 4 * total // nbytes
    size = min(total, max(2, min(SAMPLES_A_RANGE * ranges, affordable)))
    rows = np.sort(Permutation.seeded(total, "sample").rows_at(np.arange(size)))
    by_chunk = np.split(rows, np.searchsorted(rows, first_rows[1:-1]))

    def sample(index: int) -> Chunk:
        return taken_rows(fetch(chunk(index).only(names), run), by_chunk[index] - first_rows[index])

    sampled = [index for index, own in enumerate(by_chunk) if len(own)]
    samples = run.resources.map(sample, sampled, lambda _: nbytes // len(by_chunk))
    return Splitters.of_sample(joined_chunks(list(samples)), rows, keys, ranges)


def _sorted(run: Run, chunks: list[Chunk], keys: Sequence[SortKey], needed: Collection[str] | None) -> Iterator[Chunk]:
    """Consume the chunks, whose keys are numbers or on the host, and return an iterator of their rows in order."""
    gpu, payload = run.resources.gpu(), None
    spent = set() if needed is None else {key.column for key in keys}.difference(needed)
    has_numbers = all(chunks[0].columns[key.column].type.is_scalar for key in keys)
    if gpu is not None and has_numbers and sum(chunk.rows for chunk in chunks) <= radix.MOST_ROWS:
        payload = Payload(chunks, run)
        with contextlib.suppress(MemoryError):
            return payload.stream(_on_gpu(run, gpu, chunks, keys, needed or (), spent), spent)
    sequences = [name for name, column in chunks[0].columns.items() if column.type.is_sequence]
    chunks[:] = [fetch(chunk, run, sequences) for chunk in chunks]
    return _on_host(run, chunks, keys, spent, payload)


def _on_host(
    run: Run, chunks: list[Chunk], keys: Sequence[SortKey], spent: Collection[str], payload: Payload | None
) -> Iterator[Chunk]:
    """Divide the rows among buckets that suit the cache, and order those on all threads.

    The `spent` keys are left out. The chunks are narrow if their `payload` has been taken already.
    """
    resources, names = run.resources, [key.column for key in keys]
    host, first_rows = Cpu(resources.buffers), offsets_of(np.array([chunk.rows for chunk in chunks])).tolist()
    nbytes = sum(map(held_bytes, chunks))
    keyed = list(numbered(chunk.only(names) for chunk in chunks))
    payload = payload or Payload(chunks, run)

    def order(bucket: Chunk) -> Chunk:
        with resources.metered(host, bucket.nbytes):
            places = RowKeys(payload.joined(bucket, names, host), keys).order(host)
            return in_order(host, _without(bucket, spent), places)

    if len(chunks) == 1 and nbytes <= UNDIVIDED_BYTES:
        return payload.stream(resources.map(order, [chunks.pop()], lambda _: piece_bytes(resources)), spent)
    ranges = min(MOST_BUCKETS, -(-(nbytes + ORDER_BYTES * first_rows[-1]) // piece_bytes(resources)))
    locate = _splitters(run, keys, ranges, first_rows, nbytes, keyed.__getitem__).locator()

    def divide(index: int) -> tuple[Chunk, HostArray]:
        own, bucketed = [chunks[index]], [Bucketed.of(locate(keyed[index]), ranges)]
        chunks[index] = keyed[index] = Chunk({}, 0)
        with resources.on_this_thread():
            return into_buckets(own, bucketed, resources)

    buckets = Buckets(resources.map(divide, range(len(chunks)), lambda index: chunks[index].nbytes))
    filled = [bucket for bucket, rows in enumerate(buckets.rows) if rows]
    ordered = resources.map(lambda bucket: order(buckets.chunk(bucket, host)), filled, lambda _: piece_bytes(resources))
    return payload.stream(ordered, spent)


def _on_gpu(
    run: Run, gpu: Gpu, narrow: list[Chunk], keys: Sequence[SortKey], resident: Collection[str], spent: Collection[str]
) -> Iterator[Chunk]:
    """Join the chunks on the GPU and order them now, and return an iterator that moves the rows block by block.

    The chunks are consumed, unless the GPU's memory is short.
    """
    resources, retry = run.resources, MemoryRetry()
    whole = joined_on_gpu(gpu, narrow, resources)
    columns = [(as_column(whole.columns[name]), descending) for name, descending in keys]
    with resources.metered(gpu, whole.nbytes), gpu.working():
        order = radix.radix_order(gpu, [radix.NumberKey(it.values, it.null_rows, falls) for it, falls in columns])
    narrow.clear()
    whole = _without(whole, spent)
    size = gpu_piece_bytes(resources) if resident else piece_bytes(resources)
    step = max(1, size * whole.rows // whole.nbytes)

    def part(device: Device, start: int, stop: int) -> Chunk:
        return in_order(device, whole, order[start:stop], () if retry.is_short else resident)

    def block(start: int) -> list[Chunk]:
        return list(retry.in_parts(gpu, part, start, min(start + step, whole.rows), short_of_memory))

    return (chunk for parts in resources.map(block, range(0, whole.rows, step), lambda _: size) for chunk in parts)


def _without(chunk: Chunk, names: Collection[str]) -> Chunk:
    return chunk.only([name for name in chunk.columns if name not in names])
