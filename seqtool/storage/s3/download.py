"""An object as a source: only the byte ranges that a reader asks for are fetched, a long one in parts at once."""

import io
import os
from collections.abc import Sequence

import pyarrow as pa
from botocore.exceptions import ClientError  # type: ignore[import-untyped]

from seqtool.errors import UsageError
from seqtool.storage.s3.client import connection, get, locate, requesting, status_of, version_of
from seqtool.storage.source import Source, changed

RANGE_BYTES = 4 << 20
# A request costs about as much as this many bytes, so no read fetches fewer.
MIN_AHEAD_BYTES = 64 << 10
MAX_AHEAD_BYTES = 4 * RANGE_BYTES


class ObjectSource(Source):
    """One version of an object: each request names its ETag."""

    def __init__(self, address: str) -> None:
        if (version := version_of(address)) is None:
            raise UsageError("this file does not exist", path=address)
        self.name, self.size = address, version.size
        self.version = tuple(version)
        self._etag = version.etag

    def open(self) -> pa.NativeFile:
        return pa.PythonFile(_Cursor(self), "r")

    def read_each(self, offsets: Sequence[int], size: int) -> list[bytes]:
        return list(connection().threads.map(lambda offset: self.read_at(offset, size), offsets))

    def read_at(self, offset: int, size: int) -> bytes:
        stop = min(offset + size, self.size)
        starts = range(offset, stop, RANGE_BYTES)
        stops = [*starts[1:], stop]
        fetch_all = connection().threads.map if len(starts) > 1 else map
        return b"".join(fetch_all(self._fetch, starts, stops))

    def _fetch(self, start: int, stop: int) -> bytes:
        condition = {"IfMatch": self._etag} if self._etag else {}
        with requesting(self.name) as client:
            try:
                found, etag = get(client, **locate(self.name), Range=f"bytes={start}-{stop - 1}", **condition)
            except ClientError as error:
                if status_of(error) not in (404, 412, 416):
                    raise
                raise changed(self.name, "removed" if status_of(error) == 404 else "changed") from None
        # A store may ignore the condition.
        if etag not in (None, self._etag) or len(found) != stop - start:
            raise changed(self.name)
        return found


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
