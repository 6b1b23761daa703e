"""Sorts any number of rows by keys: a sample gives ranges, rows are divided among them, and each is ordered alone.

Ranges are cut at three sizes: for a cluster's workers, for what fits in memory, and for what fits in a core's cache.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seqtool.compute.join import copy_into
from seqtool.compute.permutation import Permutation
from seqtool.compute.row_order import ORDER_BYTES, RowKeys, SortKey, order_by_numbers
from seqtool.compute.sort import MOST_CELLS, permuted
from seqtool.data.chunk import Chunk, numbered
from seqtool.data.column import Array, Column, HostArray, offsets_of
from seqtool.data.from_arrow import as_column
from seqtool.data.rows import joined_chunks, taken_rows
from seqtool.devices.base import Device
from seqtool.devices.cpu import Cpu
from seqtool.devices.gpu import Gpu
from seqtool.stages.base import AtOnceStage, Run
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.stages.partitioning import (
    Bucketed,
    Payload,
    batch_bytes,
    buffer_pairs,
    cost_of,
    empty_narrow,
    into_buckets,
    partitions_for,
    piece_bytes,
    scatter,
)
from seqtool.stages.spill import OriginColumns, Partition, SpillStore, compact, fetch, held_bytes
from seqtool.stages.spreading import INPUT_ROW, ReorderingStage

__all__ = ["SortKey", "SortRowsStage", "Splitters", "sort_rows"]

# With this many sampled rows for each range, one in a hundred is a third larger than their mean.
SAMPLES_A_RANGE = 64
# The most ranges in memory. Scattering to more would miss the cache with every row.
MOST_BUCKETS = 4096
# For each row on a GPU: beside one key's sort, that key in the order so far, two more orders, and the row's number.
GPU_ORDER_BYTES = ORDER_BYTES + 25


class SortRowsStage(ReorderingStage, AtOnceStage):
    needs_sample = True
    works_on_device = True

    def __init__(self, step: Step, keys: Sequence[SortKey], description: str) -> None:
        super().__init__(step, [key.column for key in keys])
        self.keys, self._description = list(keys), description

    def describe(self) -> str:
        return f"sort all rows by {self._description}, spilling what does not fit in memory"

    @contextlib.contextmanager
    def collect(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Iterable[Chunk]]:
        origins, names = OriginColumns(), list(dict.fromkeys([*self.needed_after, *self.reads]))
        with SpillStore(run) as store:
            carried = origins.attached((chunk.only(names) for chunk in chunks), run)
            yield (
                origins.detach(chunk).only(self.needed_after)
                for chunk in sort_rows(store, carried, self.keys, run.rows)
            )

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
    store: SpillStore, chunks: Iterator[Chunk], keys: Sequence[SortKey], rows: int | None = None
) -> Iterator[Chunk]:
    """Take all chunks, and return an iterator of their rows in the stable order of the keys.

    An input that does not fit in memory is written twice; or once, if its `rows` are known and its start is like the
    rest.
    """
    run, resources = store.run, store.run.resources
    names, most_in_memory = [key.column for key in keys], 2 * batch_bytes(resources)

    def copy(chunk: Chunk) -> Chunk:
        return compact(fetch(chunk, run, set(chunk.columns) - set(names)), run)

    copies = resources.map(copy, chunks, lambda chunk: 2 * chunk.nbytes)
    start = Partition(store)
    for stored in resources.map(store.keep, _until(copies, None if rows is None else most_in_memory), held_bytes):
        start.append(stored)
    if cost_of(start) <= most_in_memory:
        return _in_memory(run, start, keys)
    total = max(rows or 0, start.rows)
    all_rows = run.in_pass("dividing", itertools.chain(start.drain(joining=True), copies), total)
    return _by_range(store, start, all_rows, cost_of(start) * total // start.rows, keys)


def _until(chunks: Iterator[Chunk], cost: int | None) -> Iterator[Chunk]:
    """Yield chunks until they have this cost, and leave the rest in the iterator."""
    total = 0
    for chunk in chunks:
        yield chunk
        total += cost_of(chunk)
        if cost is not None and total > cost:
            return


def _by_range(
    store: SpillStore, start: Partition, chunks: Iterable[Chunk], cost: int, keys: Sequence[SortKey]
) -> Iterator[Chunk]:
    """Scatter the rows now, by a sample of their start, and return an iterator that orders one range after another."""
    resources = store.run.resources
    ranges = max(2, partitions_for(cost, resources))
    locate = _splitters(store.run, keys, ranges, start.first_rows, start.nbytes, start.chunk).locator()
    partitions = scatter(store, numbered(chunks), locate)

    def ordered() -> Iterator[Chunk]:
        for partition in partitions:
            if cost_of(partition) > batch_bytes(resources) and partition.rows > 1:
                yield from _by_range(store, partition, partition.drain(joining=True), cost_of(partition), keys)
            else:
                yield from _in_memory(store.run, partition, keys)

    return ordered()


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
        return taken_rows(chunk(index).only(names), by_chunk[index] - first_rows[index])

    sampled = [index for index, own in enumerate(by_chunk) if len(own)]
    samples = run.resources.map(sample, sampled, lambda _: nbytes // len(by_chunk))
    return Splitters.of_sample(joined_chunks(list(samples)), rows, keys, ranges)


def _in_memory(run: Run, partition: Partition, keys: Sequence[SortKey]) -> Iterator[Chunk]:
    if not partition.rows:
        return
    with run.resources.budget.reservation() as held:
        held.grow(cost_of(partition) - partition.nbytes)
        chunks = partition.take_all(held)
        gpu = _gpu_with_room(run, partition, keys)
        yield from _on_host(run, chunks, keys) if gpu is None else _on_gpu(run, gpu, chunks, keys)


def _on_host(run: Run, chunks: list[Chunk], keys: Sequence[SortKey]) -> Iterator[Chunk]:
    """Divide the rows among buckets that suit the cache, and order those on all threads."""
    resources, names = run.resources, [key.column for key in keys]
    host, first_rows = Cpu(resources.buffers), offsets_of(np.array([chunk.rows for chunk in chunks])).tolist()
    nbytes = sum(map(held_bytes, chunks))
    ranges = min(MOST_BUCKETS, -(-(nbytes + ORDER_BYTES * first_rows[-1]) // piece_bytes(resources)))
    locate = _splitters(run, keys, ranges, first_rows, nbytes, chunks.__getitem__).locator()
    bucketed = list(resources.map(lambda chunk: Bucketed.of(locate(chunk), ranges), chunks, lambda chunk: chunk.nbytes))
    payload = Payload(chunks, run)

    def order(bucket: Chunk) -> Chunk:
        return _in_order(host, bucket, RowKeys(payload.joined(bucket, names, host), keys).order(host))

    buckets = [bucket for bucket in into_buckets(chunks, bucketed, resources) if bucket.rows]
    return payload.stream(resources.map(order, buckets, lambda _: piece_bytes(resources)))


def _gpu_with_room(run: Run, partition: Partition, keys: Sequence[SortKey]) -> Gpu | None:
    """Return the run's GPU if the keys are numbers, and it can hold them with the other narrow columns."""
    offload, types = run.resources.offload, partition.types
    gpu = None if offload is None else offload.gpu()
    if gpu is None or partition.rows > MOST_CELLS or not all(types[key.column].is_scalar for key in keys):
        return None
    row_bytes = GPU_ORDER_BYTES + sum(kind.cell_bytes + 1 for kind in types.values() if kind.is_scalar)
    with gpu.working():
        return gpu if row_bytes * partition.rows <= gpu.spare_memory() else None


def _on_gpu(run: Run, gpu: Gpu, chunks: list[Chunk], keys: Sequence[SortKey]) -> Iterator[Chunk]:
    """Join the narrow columns on the GPU, order them there at once, and fetch the result block by block."""
    resources, payload = run.resources, Payload(chunks, run)
    first_rows = offsets_of(np.array([chunk.rows for chunk in chunks])).tolist()
    with gpu.working():
        whole = empty_narrow(gpu, chunks)

    def upload(index: int) -> None:
        chunk, chunks[index] = chunks[index], Chunk({}, 0)
        with gpu.working():
            for source, out in buffer_pairs(chunk, whole):
                copy_into(gpu, gpu.put(source), gpu.address(out) + first_rows[index] * source.itemsize)

    for _ in resources.map(upload, range(len(chunks)), lambda _: piece_bytes(resources)):
        pass
    with gpu.working():
        order = order_by_numbers(gpu, whole, keys)
    step = max(1, piece_bytes(resources) * whole.rows // whole.nbytes)

    def download(start: int) -> Chunk:
        with gpu.working():
            return _in_order(gpu, whole, order[start : start + step])

    return payload.stream(resources.map(download, range(0, whole.rows, step), lambda _: piece_bytes(resources)))


def _in_order(device: Device, narrow: Chunk, order: Array) -> Chunk:
    """Return on the host the rows at these uint32 places of a narrow chunk, whose null flags are on the device too."""
    columns = {}
    for name, column in narrow.columns.items():
        kind, values, _, null_rows, *_ = as_column(column)
        null_rows = None if null_rows is None else device.get(permuted(device, order, null_rows))
        columns[name] = Column(kind, device.get(permuted(device, order, values)), None, null_rows)
    return Chunk(columns, len(order))
