"""An object as a source: only the byte ranges that a reader asks for are fetched, a long one in parts at once."""

import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from seqtool.errors import RunError, UsageError
from seqtool.formats.s3.client import open_object, requesting
from seqtool.formats.source import Source

RANGE_BYTES = 4 << 20
# A request costs about as much as this many bytes, so no read fetches fewer.
MIN_AHEAD_BYTES = 64 << 10
MAX_AHEAD_BYTES = 4 * RANGE_BYTES

_requests = ThreadPoolExecutor(32, "seqtool-s3")


class ObjectSource(Source):
    def __init__(self, address: str) -> None:
        if (file := open_object(address)) is None:
            raise UsageError("this file does not exist", path=address)
        self.name, self.size = address, file.size()
        self._file = file

    def open(self) -> pa.NativeFile:
        return pa.PythonFile(_Cursor(self), "r")

    def read_each(self, offsets: Sequence[int], size: int) -> list[bytes]:
        return list(_requests.map(lambda offset: self.read_at(offset, size), offsets))

    def read_at(self, offset: int, size: int) -> bytes:
        stop = min(offset + size, self.size)

        def fetch(start: int) -> bytes:
            with requesting(self.name):
                found = bytes(self._file.read_at(wanted := min(RANGE_BYTES, stop - start), start))
            if len(found) != wanted:
                raise RunError("it changed while it was being read", path=self.name)
            return found

        starts = range(offset, stop, RANGE_BYTES)
        return b"".join(_requests.map(fetch, starts) if len(starts) > 1 else map(fetch, starts))


class _Cursor(io.RawIOBase):
    """Reads further ahead the longer it is read in order."""

    def __init__(self, source: ObjectSource) -> None:
        self._source = source
        self._position = 0
        self._window_start = 0
        self._window = b""

    def read(self, size: int = -1, /) -> bytes:
        left = max(0, self._source.size - self._position)
        size, at = left if size < 0 else min(size, left), self._position - self._window_start
        is_in_order = 0 <= at <= len(self._window)
        found = self._window[at : at + size] if is_in_order else b""
        if missing := size - len(found):
            ahead = min(MAX_AHEAD_BYTES, 2 * len(self._window)) if is_in_order else 0
            self._window_start = self._position + len(found)
            self._window = self._source.read_at(self._window_start, max(missing, ahead, MIN_AHEAD_BYTES))
            found += self._window[:missing]
        self._position += size
        return found

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._source.size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
