"""The batches of an Arrow stream, from a file or a pipe."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.ipc import CONTINUATION, END_MARKER_KEY
from seqtool.formats.ipc.metadata import INT64, Message
from seqtool.formats.ipc.plain import PlainRows, plain_rows
from seqtool.formats.ipc.spill import Spill, plain_size
from seqtool.storage.source import Source, cut_short

# A schema of a million columns is smaller.
MAX_METADATA_BYTES = 256 << 20
INSIDE_MESSAGE = "the stream ends inside a message"
NOTHING = pa.py_buffer(b"")


class Stream:
    """Also reads any streams that follow the first, as after `cat a b`."""

    def __init__(self, file: Any, is_at_end: Callable[[], bool], spill: Spill) -> None:
        self._messages = _MessageFile(file, spill)
        self._is_at_end = is_at_end
        with self._noticing_cuts():
            self._reader = self._open()
        self.schema = self._reader.schema

    def batches(self, names: list[str], source: Source | None) -> Iterator[pa.RecordBatch | PlainRows]:
        """Yield batches with at least the named columns. `source` is the stream's file, unless it is a pipe."""
        while True:
            with self._noticing_cuts():
                while (batch := self._next_batch(names, source)) is not None:
                    yield batch
            if END_MARKER_KEY in (self._reader.schema.metadata or {}) and not self._messages.is_after_end_marker:
                raise _unfinished("the stream has no end marker")
            if self._is_at_end():
                return
            try:
                self._reader = self._open()
            except (pa.ArrowException, OSError, DataError):
                raise DataError("the end of the stream is followed by bytes that are no Arrow stream") from None
            if not self._reader.schema.equals(self.schema):
                raise DataError("a second stream follows the first, with other columns", hint="Read them apart.")

    def _next_batch(self, names: list[str], source: Source | None) -> pa.RecordBatch | PlainRows | None:
        rows = None if source is None else self._messages.skip_plain(source, self.schema, names)
        return next(self._reader, None) if rows is None else rows

    def _open(self) -> pa.ipc.RecordBatchStreamReader:
        return pa.ipc.open_stream(pa.PythonFile(self._messages, "r"))

    @contextlib.contextmanager
    def _noticing_cuts(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, OSError) as error:
            if getattr(error, "errno", None) or not self._is_at_end():
                raise
            raise _unfinished(INSIDE_MESSAGE) from None


class _MessageFile:
    """The stream as a file for pyarrow, in which a batch that is too large to hold is plain and mapped."""

    closed = False

    def __init__(self, file: Any, spill: Spill) -> None:
        self.is_after_end_marker = False
        self._file = file
        self._spill = spill
        self._waiting: deque[pa.Buffer] = deque()
        self._is_big_endian = False

    def read_buffer(self, size: int) -> pa.Buffer:
        """Return the next bytes of one head or one body. pyarrow never asks for both at once."""
        if size and not self._waiting:
            self._queue(self._next_head())
        if not (size and self._waiting):
            return NOTHING
        if (part := self._waiting.popleft()).size > size:
            self._waiting.appendleft(part.slice(size))
        return part.slice(0, min(size, part.size))

    def read(self, size: int) -> bytes:
        return bytes(self.read_buffer(size))

    def close(self) -> None:
        """Leave the file open: its opener closes it."""

    def skip_plain(self, source: Source, schema: pa.Schema, names: list[str]) -> PlainRows | None:
        """Pass over the next message, unseen by pyarrow, if it is a batch that can be read in parts later."""
        if self._waiting or self._is_big_endian:
            return None
        head = self._next_head()
        if isinstance(head, Message):
            body = self._file.tell()
            if (rows := plain_rows(source, schema, names, head, body)) is not None:
                self._file.seek(body + head.body_bytes)
                return rows
        self._queue(head)
        return None

    def _queue(self, head: Message | bytes) -> None:
        if isinstance(head, Message):
            parts = self._within_budget(head, self._take(head.body_bytes))
        else:
            parts = [pa.py_buffer(head)]
        self._waiting.extend(part for part in parts if part.size)

    def _next_head(self) -> Message | bytes:
        """Read the next message's metadata. Return a prefix that leads to none as it is, for pyarrow to judge."""
        prefix = word = self._file.read(4)
        if word == CONTINUATION:
            word = self._file.read(4)
            prefix += word
        self.is_after_end_marker = word == bytes(4)
        size = int.from_bytes(word, "little", signed=True)
        if len(word) < 4 or size <= 0:
            return bytes(prefix)
        if size > MAX_METADATA_BYTES:
            raise DataError(f"the data is damaged: a message declares {size:,} bytes of metadata")
        return Message(prefix + bytes(self._take(size)))

    def _take(self, size: int) -> pa.Buffer:
        if (found := self._spill.read(self._file, size)).size < size:
            raise _unfinished(INSIDE_MESSAGE)
        return found

    def _within_budget(self, message: Message, body: pa.Buffer) -> list[pa.Buffer]:
        view = memoryview(body)
        unpacked = sum(plain_size(view[at : at + INT64.size], size) for at, size in message.compressed_buffers())
        self._is_big_endian |= message.is_big_endian
        if self._is_big_endian:
            self._spill.check_whole("a big-endian batch", unpacked or body.size)
        if unpacked <= self._spill.held_bytes:
            return [pa.py_buffer(message.head), body]
        head, size, blocks = self._spill.unpacked(message, body)
        return [pa.py_buffer(head), self._spill.mapped(blocks, size)]


def _unfinished(detail: str) -> DataError:
    error = cut_short(detail)
    error.hint = "The command that wrote it has failed or was stopped."
    return error
