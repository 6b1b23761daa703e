"""The file that a writer fills: in order, or at known offsets from several threads."""

import contextlib
import io
import os
import select
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from seqtool.errors import RunError
from seqtool.runtime.descriptors import COPY_BYTES, start_write_back
from seqtool.storage import local

if TYPE_CHECKING:
    from seqtool.storage.direct_io import DirectWriter

WRITE_BACK_BYTES = 4 << 20
# A smaller write at an offset is left for the sync at the end.
SMALLEST_WRITE_BACK = 256 << 10


class OutputFile(io.RawIOBase):
    """Unbuffered, and every write is whole. It owns its descriptor, which closes with the last reference."""

    def __init__(self, name: str, descriptor: int, *, is_seekable: bool, is_durable: bool = False) -> None:
        self.name = name  # for messages
        self.path = name  # where it appears
        self.size = 0
        self._descriptor = descriptor
        self._is_seekable = is_seekable
        self._is_durable = is_durable
        self._direct: DirectWriter | None = None
        self._may_write_directly = is_durable
        self._position = 0
        self._written_back = 0
        self._growing = threading.Lock()

    def write(self, data: Any) -> int:
        size = self._put(data, self._position)
        self._position += size
        if self._is_durable and self._position - self._written_back >= WRITE_BACK_BYTES:
            start_write_back(self._descriptor, self._written_back, self._position - self._written_back)
            self._written_back = self._position
        return size

    def write_at(self, offset: int, data: Any) -> None:
        """Write at an offset, from any thread. Only the start of a file may be written twice."""
        from seqtool.storage import direct_io

        view = memoryview(data)
        is_bulk = offset >= direct_io.CACHED_BYTES and view.nbytes >= direct_io.SMALLEST_WRITE
        with writing(self.name):
            bulk = self._open_direct() if is_bulk else None
            if bulk and view.nbytes >= 2 * bulk.page:
                self._put_in_bulk(bulk, view.cast("B"), offset)
            elif (size := self._put(view, offset)) >= SMALLEST_WRITE_BACK and self._is_durable:
                start_write_back(self._descriptor, offset, size)

    def finish_writes(self) -> None:
        """Wait for the large `write_at` calls. Until then the file may lack some of what they were given."""
        with self._growing:
            self._may_write_directly = False
        if self._direct:
            with writing(self.name):
                self._direct.finish()

    def read_at(self, offset: int, size: int) -> bytes:
        self.finish_writes()
        with writing(self.name):
            return os.pread(self._descriptor, size, offset)

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        """Yield what was written, or a range of it."""
        stop = self.size if stop is None else stop
        for offset in range(start, stop, COPY_BYTES):
            yield self.read_at(offset, min(COPY_BYTES, stop - offset))

    def detach_from_file(self) -> None:
        """Send any later write nowhere: a thread's that is still running, or the footer that a destructor adds."""
        with contextlib.suppress(Exception):
            self.finish_writes()
        nowhere = os.open(os.devnull, os.O_RDWR)
        os.dup2(nowhere, self._descriptor, inheritable=False)
        os.close(nowhere)

    def _put(self, data: Any, offset: int) -> int:
        view = memoryview(data)
        if not view.nbytes:
            return 0
        view, done = view.cast("B"), 0
        with writing(self.name):
            while done < len(view):
                if self._is_seekable:
                    done += os.pwrite(self._descriptor, view[done:], offset + done)
                    continue
                try:
                    done += os.write(self._descriptor, view[done:])
                except BlockingIOError:
                    # select() takes no descriptor past 1023.
                    poll = select.poll()
                    poll.register(self._descriptor, select.POLLOUT)
                    poll.poll()
        self._reach(offset + done)
        return done

    def _put_in_bulk(self, bulk: "DirectWriter", view: memoryview, offset: int) -> None:
        """Write whole pages by direct I/O, and through the cache those that two writes may share."""
        first, stop = -offset % bulk.page, len(view) - (offset + len(view)) % bulk.page
        self._put(view[:first], offset)
        bulk.write(offset + first, view[first:stop])
        self._put(view[stop:], offset + stop)
        self._reach(offset + len(view))

    def _reach(self, size: int) -> None:
        with self._growing:
            self.size = max(self.size, size)

    def _open_direct(self) -> "DirectWriter | None":
        from seqtool.storage.direct_io import DirectWriter

        with self._growing:
            if self._may_write_directly:
                self._direct = DirectWriter.of(self._descriptor)
            self._may_write_directly = False
            return self._direct

    def stamp(self) -> tuple[int, str]:
        """Return what `filesystem.stamp` will give for the published file."""
        self.finish_writes()
        return local.stamp_of_open(self._descriptor)

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._is_seekable

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if not self._is_seekable:
            raise io.UnsupportedOperation("seek")
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def close(self) -> None:
        """Do nothing: a library may close the file that it is given, and the commit still needs it."""

    def close_descriptor(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    __del__ = close_descriptor


@contextlib.contextmanager
def writing(name: str) -> Iterator[None]:
    """Name the file in a system's error. A closed pipe is no failure to report, so it stays a BrokenPipeError."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunError(f"cannot write it: {error.strerror or error}", path=name) from error
