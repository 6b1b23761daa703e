"""The threads and the memory that one run may use."""

import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import TracebackType
from typing import TYPE_CHECKING

from seqtool.runtime import machine
from seqtool.runtime.budget import Budget
from seqtool.runtime.buffers import BufferPool
from seqtool.runtime.parallel import Item, Limits, Result, Throttle, ordered_map, serial_map

if TYPE_CHECKING:
    from seqtool.devices.base import Device
    from seqtool.devices.gpu import Gpu
    from seqtool.devices.offload import Offload
    from seqtool.devices.sharing import JobDevices

# Large enough that Python's work for a chunk is small beside its copy.
CHUNK_BYTES = 16 << 20
# With more threads than this, that work sets the pace through the GIL. Twice the size took a fifth less time on 16.
MANY_THREADS = 10
# Below this, Python's work sets the pace, so chunks do not shrink for the sake of more than two threads.
SMALL_CHUNK_BYTES = 2 << 20
# Of --memory, what can be reserved. The rest is for idle buffers, and for what codecs need on the way.
RESERVABLE = 2 / 3
# Of --memory, what a map gets while reading, computing and writing all compete for the budget.
WINDOW = RESERVABLE / 4
# Idle buffers may take this much under any budget, since tasks that reorder rows have a least size.
FEW_IDLE_BYTES = 32 << 20
# Threads that drive a GPU mostly sleep, so it takes this many to keep one busy, however few the cores are.
GPU_THREADS = 12


def default_memory() -> int:
    return machine.usable_memory() // 2


class Resources:
    """A run's threads and memory budget, and the sizes that follow from them.

    Sizes never depend on what is reserved at the moment, so a command on one device always writes the same row groups.
    """

    def __init__(self, threads: int | None = None, memory: int | None = None, chunk_rows: int | None = None) -> None:
        self.threads = threads or machine.usable_cores()
        self.memory = memory or default_memory()
        self.chunk_rows = chunk_rows
        self.budget = Budget(int(self.memory * RESERVABLE))
        self.jobs = 1  # that run at once
        self._max_in_flight = self.threads + 2
        self._depth = 1
        self._usual_chunk_bytes = CHUNK_BYTES * (2 if self.threads > MANY_THREADS else 1)
        most_idle = 4 * self._max_in_flight * self._usual_chunk_bytes
        self.buffers = BufferPool(min(max(self.window_bytes, FEW_IDLE_BYTES), most_idle))
        self._executor = ThreadPoolExecutor(self.threads, "seqtool")
        self._thread = threading.local()
        self.devices: JobDevices | None = None
        self.throttle = Throttle()
        self._gpu_executor = ThreadPoolExecutor(threads or max(self.threads, GPU_THREADS), "seqtool")

    @property
    def window_bytes(self) -> int:
        """The bytes in flight that one map of one job can count on."""
        return int(self.memory * WINDOW) // self.jobs

    @property
    def max_item_bytes(self) -> int:
        """The largest batch or row group that is handled in one piece."""
        return self.window_bytes // 2

    @property
    def chunk_bytes(self) -> int:
        """A chunk's size."""
        return min(self._usual_chunk_bytes, self.max_chunk_bytes)

    @property
    def max_chunk_bytes(self) -> int:
        """A size that is small enough that every thread, and every map of a long chain, can have one chunk."""
        for_threads = max(self.window_bytes // self._max_in_flight, min(SMALL_CHUNK_BYTES, self.window_bytes // 4))
        # A map always admits one item, which weighs about two chunks: its input and its result.
        for_maps = self.budget.capacity // self.jobs // (2 * self._depth)
        return max(1, min(for_threads, for_maps))

    def processes(self, nbytes: int) -> int:
        """Return how many processes of this size may do the threads' work, in the memory that is not reservable."""
        return min(self.threads, int(self.memory * (1 - RESERVABLE)) // nbytes)

    def for_depth(self, depth: int) -> "Resources":
        """Return the same threads and budget, for a job whose chunks pass through that many maps and stream stages."""
        twin = copy.copy(self)
        twin._depth = depth
        return twin

    def on(self, devices: "JobDevices | None") -> "Resources":
        """Return the same budget, for a job on these devices. With None it stays on the CPU."""
        twin = copy.copy(self)
        twin.devices = devices
        return twin

    @property
    def offload(self) -> "Offload | None":
        """The job's GPU. With --device auto it is None until one has joined, so ask again for each piece of work."""
        return None if self.devices is None else self.devices.offload

    def gpu(self) -> "Gpu | None":
        """Return the job's GPU, if it has one by now. One that --device names is waited for."""
        offload = self.offload
        return None if offload is None else offload.gpu()

    @property
    def may_use_gpu(self) -> bool:
        """Whether the job has a GPU, or may yet get one."""
        return self.devices is not None and self.devices.may_use_gpu

    @property
    def gpu_is_behind(self) -> bool:
        """Whether the next rows should be decoded and encoded by the CPU, although the job has a GPU."""
        return self.devices is not None and self.devices.shares_work and self.devices.run.gpu_is_behind

    @property
    def cpu_share_bytes(self) -> int:
        """The most bytes that the CPU takes at a stretch beside a GPU."""
        return min(self.window_bytes, 2 * self._max_in_flight * self.chunk_bytes)

    def fallback(self) -> "Device | None":
        """Return the device for work that does not fit the job's GPU, if there is one."""
        return None if self.devices is None else self.devices.fallback()

    def on_cpu(self) -> "Resources":
        """Return the same resources, for a piece of the job that the CPU takes."""
        return self.on(self.devices and self.devices.without_gpu())

    def metered(
        self, device: "Device", nbytes: int, codec_work: str | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """Surround work that either device can do. The report counts its bytes, and --device auto its time.

        A reader or a writer names its `codec_work`, so that the CPU can help out where that piles up on the GPU.
        """
        if self.devices is None:
            return contextlib.nullcontext()
        return self.devices.run.metered(device, nbytes, codec_work)

    @property
    def input_buffers(self) -> BufferPool:
        """The pool for data that needs no decoding. It is pinned once a GPU has started, which saves a copy."""
        gpu = self.offload.gpu() if self.offload is not None and self.offload.started.done() else None
        return self.buffers if gpu is None else gpu.pinned

    def may_wait_on_device(self, nbytes: int) -> bool:
        """Return whether results of this size may stay on a GPU. Larger ones would leave no room for the next rows."""
        return self.offload is None or nbytes <= self.offload.window_bytes

    def divide(self, jobs: int) -> None:
        """Size chunks and row groups for that many jobs at once."""
        self.jobs = jobs

    @contextlib.contextmanager
    def on_this_thread(self) -> Iterator[None]:
        """Run this thread's maps serially, for a job so small that handing it over would cost the most."""
        before, self._thread.works_alone = getattr(self._thread, "works_alone", False), True
        try:
            yield
        finally:
            self._thread.works_alone = before

    def map(
        self, work: Callable[[Item], Result], items: Iterable[Item], weigh: Callable[[Item], int]
    ) -> Generator[Result, None, None]:
        """Run an `ordered_map` on the run's threads and budget. `weigh` gives the bytes that an item needs."""
        if getattr(self._thread, "works_alone", False):
            return serial_map(work, items)
        if self.devices is not None and self.devices.run.may_be_joined:
            work = functools.partial(self.throttle.run, work)
        return ordered_map(work, items, weigh, self.budget, self._limits)

    def _limits(self) -> Limits:
        offload = self.offload
        if offload is None:
            most = self._max_in_flight
            most = most if self.devices is None else self.devices.run.most_in_flight(most)
            return Limits(self._executor, most, self.memory)
        if self.gpu_is_behind:
            most_bytes = offload.window_bytes + self.cpu_share_bytes
            return Limits(self._gpu_executor, self._max_in_flight + offload.batches, most_bytes)
        return Limits(self._gpu_executor, max(self._max_in_flight, offload.batches), offload.window_bytes)

    def __enter__(self) -> "Resources":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # After an interrupt nobody should wait for a long task to end.
        for executor in (self._executor, self._gpu_executor):
            executor.shutdown(wait=error is None or isinstance(error, Exception), cancel_futures=True)
