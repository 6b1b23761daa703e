"""Writes the bulk of a large array past the page cache, where finding and clearing pages costs more than making it."""

import contextlib
import errno
import mmap
import os
import queue
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from seqtool.data.column import HostArray
from seqtool.runtime import machine
from seqtool.storage.disks import is_local_disk

# So much of a file goes through the cache, where the next program finds a small output.
CACHED_BYTES = 64 << 20
SMALLEST_WRITE = 1 << 20
# With more cores the disk sets the pace, and the cache feeds it better: on 16, direct writes took a tenth longer.
MOST_CORES = 4
BLOCK_BYTES = 4 << 20
BLOCKS = 4
MADV_WIPEONFORK = 18
# No --memory budget counts the blocks, so only this many files have them at once.
_places = threading.Semaphore(4)


class DirectWriter:
    """Copies whole pages to aligned blocks, which threads of its own write. Any thread may call it."""

    def __init__(self, direct: int, cached: int) -> None:
        """Take over both descriptors, which are of one file, and one of the places."""
        self._direct, self._cached = direct, cached
        self._close = weakref.finalize(self, _give_up, direct, cached)
        self.page = max(mmap.PAGESIZE, os.fstat(direct).st_blksize)
        self._threads = ThreadPoolExecutor(BLOCKS, "seqtool-write")
        self._free: queue.SimpleQueue[HostArray] = queue.SimpleQueue()
        self._error: BaseException | None = None
        for block in _aligned_blocks():
            self._free.put(block)

    @classmethod
    def of(cls, descriptor: int) -> "DirectWriter | None":
        """Return a writer for the file, if cores are few and it is on a local disk that takes such writes."""
        is_worth = machine.usable_cores() <= MOST_CORES and is_local_disk(descriptor)
        if not hasattr(os, "O_DIRECT") or not is_worth or not _places.acquire(blocking=False):
            return None
        opened: list[int] = []
        try:
            opened.append(os.open(f"/proc/self/fd/{descriptor}", os.O_WRONLY | os.O_DIRECT))
            opened.append(os.dup(descriptor))
        except OSError:
            _give_up(*opened)
            return None
        return cls(opened[0], opened[1])

    def write(self, offset: int, pages: memoryview) -> None:
        """Copy the bytes and queue them. Raise what an earlier write met."""
        source = np.frombuffer(pages, np.uint8)
        for at in range(0, len(source), BLOCK_BYTES):
            if self._error is not None:
                raise self._error
            block, part = self._free.get(), source[at : at + BLOCK_BYTES]
            try:
                block[: len(part)] = part
                self._threads.submit(self._write, block, offset + at, len(part))
            except BaseException:
                self._free.put(block)
                raise

    def finish(self) -> None:
        """Wait for all writes, and raise if one failed."""
        self._threads.shutdown()
        self._close()
        if self._error is not None:
            raise self._error

    def _write(self, block: HostArray, offset: int, size: int) -> None:
        try:
            done = self._write_directly(block[:size].data, offset)
            # What is left may not be aligned.
            while done < size:
                done += os.pwrite(self._cached, block[done:size].data, offset + done)
        except BaseException as error:
            self._error = error
        finally:
            self._free.put(block)

    def _write_directly(self, pages: memoryview, offset: int) -> int:
        try:
            return os.pwrite(self._direct, pages, offset)
        except OSError as error:
            # The disk wants a wider alignment than its file system tells.
            if error.errno == errno.EINVAL:
                return 0
            raise


def _aligned_blocks() -> HostArray:
    memory = mmap.mmap(-1, BLOCKS * BLOCK_BYTES, flags=mmap.MAP_PRIVATE)
    # A direct write from pages that a forked child shares is undefined. MADV_DONTFORK would leave the child a hole,
    # and its copy of `memory` would one day unmap whatever had come to lie there.
    for advice in (MADV_WIPEONFORK, mmap.MADV_HUGEPAGE):
        with contextlib.suppress(OSError):
            memory.madvise(advice)
    return np.frombuffer(memory, np.uint8).reshape(BLOCKS, BLOCK_BYTES)


def _give_up(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
    _places.release()
