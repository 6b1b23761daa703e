"""The threads and the memory that one run may use, and how they are shared out."""

import contextlib
import copy
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import TracebackType
from typing import TYPE_CHECKING

from seqtool.runtime import machine
from seqtool.runtime.buffers import BufferPool
from seqtool.runtime.parallel import Item, Result, ordered_map, serial_map

if TYPE_CHECKING:
    from seqtool.devices.offload import Offload

# Large enough that Python's work for a chunk is small beside its copy.
CHUNK_BYTES = 16 << 20
# Reading, computing, writing and idle buffers each get one share of the memory budget. The rest is for what codecs
# need on the way, and for a row group that is being gathered.
SHARES = 6
# Threads that drive a GPU mostly sleep, so it takes this many to keep one busy, however few the cores are.
GPU_THREADS = 12


def default_memory() -> int:
    return machine.usable_memory() // 2


class Resources:
    def __init__(self, threads: int | None = None, memory: int | None = None, chunk_rows: int | None = None) -> None:
        self.threads = threads or machine.usable_cores()
        self.memory = memory or default_memory()
        self.chunk_rows = chunk_rows
        self.share = self.memory // SHARES
        self.jobs = 1  # that run at once
        self.max_in_flight = self.threads + 2
        self.chunk_bytes = max(1, min(CHUNK_BYTES, self.share // self.max_in_flight))
        self.buffers = BufferPool(min(self.share, 4 * self.max_in_flight * CHUNK_BYTES))
        self._executor = ThreadPoolExecutor(self.threads, "seqtool")
        self._thread = threading.local()
        self.offload: Offload | None = None
        self._gpu_executor = ThreadPoolExecutor(threads or max(self.threads, GPU_THREADS), "seqtool")

    def beside_gpu(self, offload: "Offload") -> "Resources":
        """The same memory, for a job whose readers and writers may use a GPU."""
        twin = copy.copy(self)
        twin.offload, twin._executor = offload, self._gpu_executor
        return twin

    @property
    def input_buffers(self) -> BufferPool:
        """For what is read as it is. Once a GPU has started they are pinned, which saves a copy."""
        gpu = self.offload.gpu() if self.offload is not None and self.offload.started.done() else None
        return self.buffers if gpu is None else gpu.pinned

    def divide(self, jobs: int) -> None:
        """Makes room for that many jobs at once, each with maps of its own."""
        self.jobs = jobs
        self.share //= jobs
        self.chunk_bytes = max(1, min(self.chunk_bytes, self.share // self.max_in_flight))

    @contextlib.contextmanager
    def on_this_thread(self) -> Iterator[None]:
        """Meanwhile this thread's maps start no others: for a job so small that handing it over costs the most."""
        self._thread.works_alone = True
        try:
            yield
        finally:
            self._thread.works_alone = False

    def map(
        self, work: Callable[[Item], Result], items: Iterable[Item], weigh: Callable[[Item], int]
    ) -> Generator[Result, None, None]:
        """An `ordered_map` on the run's threads, within one share of its memory. `weigh` gives an item's bytes."""
        if getattr(self._thread, "works_alone", False):
            return serial_map(work, items)
        count, nbytes = self.max_in_flight, self.share
        if (offload := self.offload) is not None:
            count, nbytes = max(count, offload.batches), min(nbytes, max(offload.window_bytes, self.chunk_bytes))
        return ordered_map(work, items, self._executor, count, nbytes, weigh)

    def __enter__(self) -> "Resources":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # After an interrupt nobody should wait for a long task to end.
        for executor in (self._executor, self._gpu_executor):
            executor.shutdown(wait=error is None or isinstance(error, Exception), cancel_futures=True)
