"""Reads Arrow IPC. Its buffers come straight from the bytes, so each array is validated before anything uses it."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from seqtool.data.limits import check_held_whole
from seqtool.errors import DataError
from seqtool.formats.ipc.marker import END_MARKER_BYTES, promises_end, without_promise
from seqtool.formats.reader import Batch, Piece, Reader, Request
from seqtool.formats.source import Pipe, Source, cut_short, reading


class IpcReader(Reader):
    """A file or a stream on disk. A batch of any size is copied out of a mapping bit by bit, and its pages evicted."""

    def __init__(self, source: Source, has_footer: bool) -> None:
        super().__init__(source.name, source.size)
        self.kind = "Arrow IPC" if has_footer else "Arrow stream"
        self._source = source
        self._has_footer = has_footer
        if has_footer and (source.size < 18 or source.read_at(source.size - 6, 6) != b"ARROW1"):
            raise cut_short("the Arrow footer is missing")
        if not has_footer and int.from_bytes(source.read_at(4, 4), "little") > source.size:
            raise _unfinished("the stream ends inside its schema")
        with source.open() as file:
            opened = pa.ipc.open_file(file) if has_footer else _Stream(file, lambda: file.tell() >= source.size)
            self.schema = without_promise(opened.schema)

    def pieces(self, request: Request) -> Iterator[Piece]:
        file, evict = self._source.open_mapped()
        names, chunk_bytes = list(request.types), request.resources.chunk_bytes

        def load(parts: list[pa.RecordBatch]) -> list[Batch]:
            columns = {name: _sound(self.name, name, [part[name] for part in parts], copy=True) for name in names}
            evict()
            return [Batch(columns, sum(map(len, parts)))]

        parts: list[pa.RecordBatch] = []
        rows = nbytes = seen = 0
        # Joining batches would join their dictionaries too, which can overflow the indices.
        may_join = not any("dictionary" in str(self.schema.field(name).type) for name in names)
        for batch in self._batches(file, names, chunk_bytes):
            for part, size in _slices(batch.select(names), chunk_bytes):
                # All rows share a dictionary, which counts in their size.
                if may_join:
                    check_held_whole("a row", size // len(part), request.resources.memory)
                if parts and (nbytes + size > chunk_bytes or not may_join):
                    yield Piece(rows, nbytes, partial(load, parts))
                    parts, rows, nbytes = [], 0, 0
                parts.append(part)
                rows, nbytes, seen = rows + len(part), nbytes + size, seen + len(part)
            if request.limit is not None and seen >= request.limit:
                break
        if parts:
            yield Piece(rows, nbytes, partial(load, parts))

    def _batches(self, file: pa.NativeFile, names: list[str], nbytes: int) -> Iterator[pa.RecordBatch]:
        if not self._has_footer:
            return iter(_Stream(file, lambda: file.tell() >= self._source.size))
        # Leaving fields out saves decompressing them, but makes pyarrow copy the rest of a batch at once.
        fields = sorted(map(self.schema.get_field_index, names)) or [0]
        opened = pa.ipc.open_file(file)
        if len(fields) < len(self.schema) and self._source.size <= opened.num_record_batches * nbytes:
            opened = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=fields))
        return map(opened.get_batch, range(opened.num_record_batches))


class PipeReader(Reader):
    """A stream whose batches are passed on as they arrive."""

    kind = "Arrow stream"

    def __init__(self, pipe: Pipe) -> None:
        super().__init__(pipe.name, None)
        self._stream: _Stream | None = _Stream(pa.PythonFile(pipe, "r"), lambda: not pipe.peek(1))
        self.schema = without_promise(self._stream.schema)

    def pieces(self, request: Request) -> Iterator[Piece]:
        stream, self._stream = self._stream, None
        assert stream is not None, "a pipe that is read twice must be opened as rereadable"

        def load(batch: pa.RecordBatch) -> list[Batch]:
            return [Batch({name: _sound(self.name, name, [batch[name]]) for name in request.types}, len(batch))]

        for batch in stream:
            yield Piece(len(batch), batch.get_total_buffer_size(), partial(load, batch))


class _Stream:
    """The batches of a stream, and of any that follow it, as after `cat a b`."""

    def __init__(self, file: pa.NativeFile, is_at_end: Callable[[], bool]) -> None:
        self._file = file
        self._is_at_end = is_at_end
        with self._noticing_cuts():
            self._reader = pa.ipc.open_stream(file)
        self.schema = self._reader.schema

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        while True:
            with self._noticing_cuts():
                position = self._file.tell()
                for batch in self._reader:
                    yield batch
                    position = self._file.tell()
            if promises_end(self._reader.schema) and self._file.tell() - position < END_MARKER_BYTES:
                raise _unfinished("the stream has no end marker")
            if self._is_at_end():
                return
            try:
                self._reader = pa.ipc.open_stream(self._file)
            except (pa.ArrowException, OSError):
                raise DataError("the end of the stream is followed by bytes that are no Arrow stream") from None
            if not self._reader.schema.equals(self.schema):
                raise DataError("a second stream follows the first, with other columns", hint="Read them apart.")

    @contextlib.contextmanager
    def _noticing_cuts(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, OSError) as error:
            if getattr(error, "errno", None) or not self._is_at_end():
                raise
            raise _unfinished("the stream ends inside a message") from None


def _unfinished(detail: str) -> DataError:
    error = cut_short(detail)
    error.hint = "The command that wrote it has failed or was stopped."
    return error


def _slices(batch: pa.RecordBatch, nbytes: int) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Runs of equally many rows, with their mean size: offsets that could tell more are not validated yet."""
    batch.validate()
    size = batch.get_total_buffer_size()
    parts = min(len(batch), max(1, -(-size // nbytes)))
    for index in range(parts):
        yield batch[len(batch) * index // parts : len(batch) * (index + 1) // parts], size // parts


def _sound(path: str, name: str, parts: list[pa.Array], copy: bool = False) -> pa.Array:
    with reading(path, name):
        if copy:
            # A slice's own first and last offsets say what is copied.
            for part in parts:
                part.validate()
        array = pa.concat_arrays(parts) if copy else parts[0]
        array.validate(full=True)
    return array
