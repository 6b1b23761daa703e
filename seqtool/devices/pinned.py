"""Pinned host memory, which a GPU copies to and from by itself."""

import contextlib
import ctypes
import mmap
import os
from collections.abc import Callable

import numpy as np

from seqtool.data.column import HostArray
from seqtool.devices import driver
from seqtool.errors import RunError

HUGE_PAGE_BYTES = 2 << 20


class _Pinned:
    """Memory with the buffer protocol, which is pinned for as long as it lives."""

    release: Callable[[], None] | None = None

    # A weak reference's callback would come only after the unmapping.
    def __del__(self) -> None:
        if self.release is not None:
            self.release()


class _Registered(_Pinned, mmap.mmap):
    pass


def allocate(context: int, size: int, may_fork: bool) -> _Pinned:
    """Return at least so many pinned bytes, for the GPU of this context."""
    with driver.current(context):
        if not may_fork:
            # Not every system has huge pages, or lets memory be registered.
            with contextlib.suppress(OSError, MemoryError, RunError):
                return _registered(context, size)
        address = driver.ask("cuMemAllocHost_v2", size)
    memory: _Pinned = type("Allocated", (_Pinned, ctypes.c_ubyte * size), {}).from_address(address)  # type: ignore[attr-defined]
    memory.release = _releasing(context, "cuMemFreeHost", address)
    return memory


def is_pinned(array: HostArray) -> bool:
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return array.flags.c_contiguous and isinstance(owner, _Pinned)


def _registered(context: int, size: int) -> _Registered:
    """Map huge pages and pin them. A forked child may not inherit them.

    That takes 0.2 s a GiB, mostly outside the driver's lock, where CUDA's own takes 0.4 s, and 0.1 s more at the exit.
    """
    if size >= HUGE_PAGE_BYTES:
        size += -size % HUGE_PAGE_BYTES
    memory = _Registered(-1, size, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    pages = np.frombuffer(memory, np.uint8)
    # The driver would fault the pages in one by one, and hold up all other threads meanwhile.
    pages[:: mmap.PAGESIZE] = 0
    driver.call("cuMemHostRegister_v2", pages.ctypes.data, size, 0)
    memory.release = _releasing(context, "cuMemHostUnregister", pages.ctypes.data)
    return memory


def _releasing(context: int, function: str, address: int) -> Callable[[], None]:
    process, this_process = os.getpid(), os.getpid

    def release() -> None:
        # A forked child has no driver, and a failed GPU or an ending interpreter leave nothing to give back.
        if this_process() == process:
            try:
                with driver.current(context):
                    driver.call(function, address)
            except Exception:
                return

    return release
