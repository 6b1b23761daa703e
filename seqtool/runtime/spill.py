"""A temporary file for bytes that do not fit in memory."""

import os
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from seqtool.errors import RunError
from seqtool.runtime.descriptors import free_range

# Smaller holes break the file into so many extents that making them, and closing it, takes most of a run's time.
MIN_HOLE_BYTES = 64 << 10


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
        weakref.finalize(self, file.close).atexit = False
        self.descriptor = file.fileno()
        self.size = 0
        self._growing = threading.Lock()

    def require_free(self, size: int) -> None:
        """Refuse at once a disk that has no room for that many more bytes."""
        disk = os.fstatvfs(self.descriptor)
        free = disk.f_bavail * disk.f_frsize
        # Some file systems tell no size.
        if disk.f_blocks and size > free:
            raise self._failure(f"it needs {size:,} bytes, and {free:,} are free")

    def append(self, buffers: Sequence[Any]) -> int:
        """Write buffers of bytes one after another, and return the offset of the first."""
        views = [memoryview(buffer) for buffer in buffers]
        with self._growing:
            start = offset = self.size
            self.size += sum(view.nbytes for view in views)
        try:
            for view in views:
                while view.nbytes:
                    written = os.pwrite(self.descriptor, view, offset)
                    view, offset = view[written:], offset + written
        except OSError as error:
            raise self._failure(error.strerror) from None
        return start

    def read_into(self, buffer: Any, offset: int) -> None:
        """Fill a buffer of bytes from the file."""
        view = memoryview(buffer)
        try:
            while view.nbytes:
                count = os.preadv(self.descriptor, [view], offset)
                if not count:
                    raise self._failure("it was cut short")
                view, offset = view[count:], offset + count
        except OSError as error:
            raise self._failure(error.strerror) from None

    def discard(self, offset: int, size: int) -> None:
        """Give a range that is no longer needed back to the disk, unless it is small."""
        if size >= MIN_HOLE_BYTES:
            free_range(self.descriptor, offset, size)

    def _failure(self, detail: str | None) -> RunError:
        hint = f"Set {self._setting} to a folder with more room than {self._folder}."
        return RunError(f"cannot keep a temporary copy: {detail}", hint=hint, path=self._copy_of)
