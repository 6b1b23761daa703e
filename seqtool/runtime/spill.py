"""Temporary files for bytes that do not fit in memory."""

import contextlib
import itertools
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from seqtool import _native
from seqtool.errors import RunError

# Of the ranges that were freed last, so many are tried for new bytes.
TRIED_RANGES = 16
# A file system lets one thread at a time write to a file's cached pages, so a set has up to this many.
MOST_FILES = 8
# Past this size it takes a further one anyway, since freeing a file's pages is also one thread's work.
LARGE_FILE_BYTES = 256 << 20


class SpillFile:
    """A file without a name, so that nothing is left however the process ends. Any thread may use it.

    It is closed only when it is dropped, since an abandoned task may still be using its descriptor.
    """

    def __init__(self, folder: str | None = None, copy_of: str | None = None) -> None:
        """Make the file in `folder`, which is --spill-dir, or else in TMPDIR. Errors name the input `copy_of`."""
        import tempfile

        self._copy_of = copy_of
        self._setting = "TMPDIR" if folder is None else "--spill-dir"
        self._folder = folder or "TMPDIR"
        try:
            self._folder = folder or tempfile.gettempdir()
            file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        except OSError as error:
            cause = f"cannot make a temporary file in {self._folder}: {error.strerror}"
            raise RunError(cause, hint=f"Set {self._setting} to a folder that can be written.") from None
        weakref.finalize(self, _close, file).atexit = False
        self.descriptor = file.fileno()
        self.size = 0
        self._growing = threading.Lock()
        # The free ranges, by either end. Punching holes instead would force their dirty pages to the disk.
        self._stops: dict[int, int] = {}
        self._starts: dict[int, int] = {}

    def require_free(self, size: int) -> None:
        """Refuse at once a disk that has no room for that many more bytes."""
        disk = os.fstatvfs(self.descriptor)
        free = disk.f_bavail * disk.f_frsize
        # Some file systems tell no size.
        if disk.f_blocks and size > free:
            raise self.failure(f"it needs {size:,} bytes, and {free:,} are free")

    def append(self, buffers: Sequence[Any]) -> int:
        """Write buffers of bytes one after another, at the end or in a discarded range, and return their offset."""
        offset = self.allocate(sum(memoryview(buffer).nbytes for buffer in buffers))
        self._transfer(buffers, offset, is_write=True)
        return offset

    def read_into(self, buffers: Sequence[Any], offset: int) -> int:
        """Fill buffers of bytes from the file, and return the offset after the last."""
        return self._transfer(buffers, offset, is_write=False)

    def _transfer(self, buffers: Sequence[Any], offset: int, is_write: bool) -> int:
        addresses = np.array([list(map(_native.address, buffers))], np.int64)
        sizes = [memoryview(buffer).nbytes for buffer in buffers]
        transfer_pieces([self], np.array([offset]), addresses, np.array(sizes, np.int64), is_write)
        return offset + sum(sizes)

    def discard(self, offset: int, size: int) -> None:
        """Let later bytes take a range that is no longer needed."""
        with self._growing:
            start, stop = self._starts.pop(offset, offset), self._stops.pop(offset + size, offset + size)
            self._stops.pop(start, None)
            self._stops[start], self._starts[stop] = stop, start

    def allocate(self, size: int) -> int:
        """Return the offset of a range for so many bytes."""
        with self._growing:
            latest = itertools.islice(reversed(self._stops.items()), TRIED_RANGES)
            start, stop = next(((start, stop) for start, stop in latest if stop - start >= size), (self.size, None))
            if stop is None:
                self.size += size
                return start
            del self._stops[start], self._starts[stop]
            if start + size < stop:
                self._stops[start + size], self._starts[stop] = stop, start + size
            return start

    def failure(self, detail: str | None) -> RunError:
        hint = f"Set {self._setting} to a folder with more room than {self._folder}."
        return RunError(f"cannot keep a temporary copy: {detail}", hint=hint, path=self._copy_of)


class SpillFiles:
    """As many temporary files in one folder as threads write at once. Any thread may use them."""

    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        # A wrong --spill-dir should not fail the run only once the memory is full.
        self.files = [] if folder is None else [SpillFile(folder)]
        self._writers = [0] * len(self.files)
        self._is_dropped = False

    @contextlib.contextmanager
    def writing(self) -> Iterator[int]:
        """Give the number of a file that no other thread writes, or that few do."""
        with self._lock:
            if self._is_dropped:
                raise ValueError("an abandoned task may not begin a file that nobody would drop")
            pairs = zip(self._writers, self.files, strict=True)
            if len(self.files) < MOST_FILES and all(busy or file.size > LARGE_FILE_BYTES for busy, file in pairs):
                self.files.append(SpillFile(self._folder))
                self._writers.append(0)
            writers = self._writers
            number = min(range(len(writers)), key=lambda number: (writers[number], self.files[number].size))
            writers[number] += 1
        try:
            yield number
        finally:
            with self._lock:
                writers[number] -= 1

    def drop(self) -> None:
        with self._lock:
            self.files, self._writers, self._is_dropped = [], [], True


def transfer_pieces(
    files: Sequence[SpillFile], offsets: NDArray[Any], addresses: NDArray[Any], sizes: NDArray[Any], is_write: bool
) -> None:
    """Write or read a stretch of each file, whose parts have a row of addresses and of sizes."""
    descriptors, fault = np.array([file.descriptor for file in files]), np.zeros(1, np.int64)
    parts = addresses.shape[1], np.ascontiguousarray(addresses), np.ascontiguousarray(sizes)
    _native.call("TransferPieces", (int(is_write), len(files), descriptors, offsets, *parts, fault))
    if fault[0]:
        raise files[0].failure(os.strerror(fault[0]))


def _close(file: IO[bytes]) -> None:
    """Close a file. Freeing a large one's pages takes a while, in which the run can finish its output."""
    if os.fstat(file.fileno()).st_size > LARGE_FILE_BYTES:
        threading.Thread(target=file.close, name="seqtool-close", daemon=True).start()
    else:
        file.close()
