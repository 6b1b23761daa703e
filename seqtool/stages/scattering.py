"""Orders more rows than fit in memory: scatters them among partitions on disk, and then finishes each partition.

A batch to scatter, or a small partition, is one task. So several are read, computed and written at once.
"""

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seqtool.compute.radix import NumberKey, radix_order
from seqtool.data.chunk import Chunk
from seqtool.data.column import HostArray, offsets_of
from seqtool.devices.cpu import Cpu
from seqtool.devices.gpu import Gpu
from seqtool.runtime.parallel import in_groups
from seqtool.runtime.resources import Resources
from seqtool.stages import partitioning
from seqtool.stages.base import Run
from seqtool.stages.partition_file import PartitionFile, PartitionRange, WrittenBatch, write_batch
from seqtool.stages.partitioning import Bucketed, Payload, batch_bytes, cost_of, in_order, into_buckets, joined_on_gpu
from seqtool.stages.spill import Spilled, SpillStore, fetch, gpu_with_room, held_bytes, sent

# The most partitions of one pass, and the most where batches are large. Larger inputs take more passes.
FAN_OUT, WIDE_FAN_OUT = 256, 1024
# A disk reads smaller pieces slowly, and their index would grow large.
SMALLEST_PIECE = 32 << 10
# Partitions aim at this much of a task, so that few turn out too large.
FILL = 0.75
# A larger task would save no time, and Arrow's offsets count to 2 GiB.
MOST_TASK_BYTES = 256 << 20
# The tasks that share the memory of one map: on the CPU at most, and beside a GPU, where Python's work for each counts.
CPU_TASKS, GPU_TASKS = 8, 3
# A task on the CPU holds its rows, their result, and about as much for their order.
CPU_COPIES = 3

# Gives the rows of some chunks in their order. It also gets the number of rows in the partitions before theirs.
Order = Callable[[list[Chunk], int], Iterator[Chunk]]


class Locator(NamedTuple):
    partitions: int
    # Gives the chunk as it is to be written, and each row's partition. Any thread may call it.
    locate: Callable[[Chunk], tuple[Chunk, HostArray]]


def from_row(first: int, prepare: Callable[[Chunk], Chunk]) -> Callable[[Chunk], Chunk]:
    """Return `prepare` for the chunks whose `start` is this row or later. Those before have passed it already."""
    return lambda chunk: chunk if chunk.start < first else prepare(chunk)


def partitions_for(cost: int, resources: Resources) -> int:
    task = _cpu_task_bytes(resources)
    return min(max(FAN_OUT, min(WIDE_FAN_OUT, task // SMALLEST_PIECE)), int(cost / (task * FILL)) + 2)


def scatter(store: SpillStore, chunks: Iterable[Chunk], locator: Locator) -> list[PartitionRange]:
    """Write all rows, and return the partitions. Without any rows there are none."""
    run, resources = store.run, store.run.resources

    def locate(chunk: Chunk) -> tuple[Chunk, Bucketed]:
        chunk, partitions = locator.locate(chunk)
        return chunk, Bucketed.of(partitions, locator.partitions)

    def write(batch: list[tuple[Chunk, Bucketed]]) -> WrittenBatch:
        chunks, bucketed = [chunk for chunk, _ in batch], [own for _, own in batch]
        batch.clear()
        with resources.on_this_thread():
            return write_batch(store, *_by_partition(run, chunks, bucketed))

    located = resources.map(locate, (chunk for chunk in chunks if chunk.rows), lambda chunk: chunk.nbytes)
    tasks = in_groups(located, lambda pair: cost_of(pair[0]), lambda: _task_bytes(resources))
    batches = list(resources.map(write, tasks, lambda batch: _weight([chunk for chunk, _ in batch], resources)))
    return PartitionFile(store, batches).partitions() if batches else []


def finished(
    run: Run,
    partitions: Sequence[PartitionRange],
    order: Order,
    divide: Callable[[PartitionRange], Iterator[Chunk]],
    on_gpu: Collection[str] = (),
) -> Iterator[Chunk]:
    """Yield the rows of one partition after another. `divide` orders one that is too large for memory.

    The columns `on_gpu` go there as they are read, if the run has one.
    """
    resources = run.resources

    def is_small(partition: PartitionRange) -> bool:
        return cost_of(partition) <= min(batch_bytes(resources), 2 * _cpu_task_bytes(resources))

    def finish(partition: PartitionRange) -> list[Chunk]:
        with resources.on_this_thread():
            return list(order([_sent_if_room(run, partition.whole(), on_gpu)], partition.rows_before))

    for are_small, neighbours in itertools.groupby((each for each in partitions if each.rows), is_small):
        if are_small:
            groups = in_groups(list(neighbours), cost_of, lambda: _task_bytes(resources))
            tasks = (group[0].through(group[-1]) for group in groups)
            with contextlib.closing(resources.map(finish, tasks, lambda task: _weight([task], resources))) as results:
                for chunks in results:
                    chunks.reverse()
                    yield from (chunks.pop() for _ in range(len(chunks)))
            continue
        for partition in neighbours:
            if cost_of(partition) > batch_bytes(resources) and partition.rows > 1:
                yield from divide(partition)
            else:
                yield from in_memory(run, partition, order, partition.rows_before)


def in_memory(run: Run, rows: Spilled, order: Order, rows_before: int = 0) -> Iterator[Chunk]:
    """Load all rows, and yield them in their order, which all threads work on."""
    if not rows.rows:
        return
    with run.resources.budget.reservation() as held:
        held.grow(cost_of(rows) - rows.nbytes)
        chunks = []
        for chunk in rows.drain():
            chunks.append(chunk)
            held.grow(held_bytes(chunk))
        del chunk
        yield from order(chunks, rows_before)


def _by_partition(run: Run, chunks: list[Chunk], bucketed: list[Bucketed]) -> tuple[Chunk, HostArray]:
    """Consume the chunks. Return on the host their rows in the order of their partitions, and where each begins."""
    if any(chunk.is_on_device for chunk in chunks):
        if gpu := run.resources.gpu():
            with contextlib.suppress(MemoryError):
                return _by_partition_on(gpu, run, list(chunks), bucketed)
        chunks[:] = [fetch(chunk, run) for chunk in chunks]
    payload = Payload(chunks, run)
    narrow, bounds = into_buckets(chunks, bucketed, run.resources)
    return payload.joined(narrow, host=Cpu(run.resources.buffers)), bounds


def _by_partition_on(gpu: Gpu, run: Run, chunks: list[Chunk], bucketed: list[Bucketed]) -> tuple[Chunk, HostArray]:
    payload = Payload(chunks, run)
    with gpu.working():
        if any(chunk.is_on_device for chunk in chunks):
            order = radix_order(gpu, [NumberKey(gpu.put(np.concatenate([own.buckets for own in bucketed])))])
            narrow = in_order(gpu, joined_on_gpu(gpu, chunks, run.resources), order)
            bounds = offsets_of(np.sum([own.counts for own in bucketed], axis=0))
        else:
            narrow, bounds = into_buckets(chunks, bucketed, run.resources)
        return payload.joined(narrow).fetched(gpu.get), bounds


def _sent_if_room(run: Run, chunk: Chunk, names: Collection[str]) -> Chunk:
    if names and (gpu := gpu_with_room(run, 0)):
        with contextlib.suppress(MemoryError):
            return sent(chunk, gpu, names)
    return chunk


def _cpu_task_bytes(resources: Resources) -> int:
    share = resources.window_bytes // min(CPU_TASKS, 2 * resources.threads)
    return max(partitioning.MIN_BATCH_BYTES // 2, min(share, MOST_TASK_BYTES))


def _task_bytes(resources: Resources) -> int:
    """Return a task's size, which changes when a GPU joins."""
    offload = resources.offload
    if offload is None or offload.gpu() is None:
        return _cpu_task_bytes(resources)
    return max(partitioning.MIN_BATCH_BYTES // 2, min(offload.window_bytes // GPU_TASKS, MOST_TASK_BYTES))


def _weight(parts: Sequence[Chunk | Spilled], resources: Resources) -> int:
    """Return what a task reserves. The smallest tasks are beyond a tiny budget, and two of them still run at once."""
    copies = CPU_COPIES if resources.offload is None else 1
    return min(copies * sum(map(cost_of, parts)), resources.window_bytes * 2 // 3)
