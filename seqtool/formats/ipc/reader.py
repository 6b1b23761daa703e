"""Reads Arrow IPC. Its buffers come straight from the bytes, so each array is validated before anything uses it.

A large batch is read in parts: from its file if it is plain, and otherwise from a mapped temporary copy.
"""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from types import SimpleNamespace

import pyarrow as pa

from seqtool.data.limits import check_held_whole
from seqtool.errors import SeqtoolError
from seqtool.formats.ipc import CONTINUATION, END_MARKER_KEY, MAGIC
from seqtool.formats.ipc.file import END_BYTES, START, IpcFile
from seqtool.formats.ipc.plain import PlainRows
from seqtool.formats.ipc.slices import BatchSlice, dictionary_bytes, slices
from seqtool.formats.ipc.spill import Spill
from seqtool.formats.ipc.stream import Stream
from seqtool.formats.reader import Batch, Opening, Piece, Reader, Request, Sniffed
from seqtool.runtime.resources import Resources
from seqtool.runtime.spill import SpillFile
from seqtool.storage.source import Pipe, Source, TemporaryCopy, cut_short, reading

# About what a batch, and each of its arrays, takes beside its data.
OBJECT_BYTES = 2048


def open_ipc(file: Sniffed, opening: Opening) -> Reader | None:
    """Open a file or a stream. A stream from before Arrow 0.15 has no marker, and must begin with a likely size."""
    size = int.from_bytes(file.head[:4], "little")
    if file.head.startswith((MAGIC, CONTINUATION)) or (size % 8 == 4 and size >= 40):
        return IpcReader(file.source, has_footer=file.head.startswith(MAGIC))
    return None


class IpcReader(Reader):
    """A file or a stream on disk."""

    def __init__(self, source: Source, has_footer: bool) -> None:
        super().__init__(source.name, source.size)
        self.kind = "Arrow IPC" if has_footer else "Arrow stream"
        self._source = source
        self._has_footer = has_footer
        if has_footer and (source.size < len(START) + END_BYTES or source.read_at(source.size - 6, 6) != MAGIC):
            raise cut_short("the Arrow footer is missing")
        with source.open() as file:
            opened = IpcFile(source, file, Spill(self.name)) if has_footer else self._stream(file, Spill(self.name))
            if isinstance(opened, IpcFile):
                opened.check_is_one()
            self.schema = _without_promise(opened.schema)

    def boundaries(self) -> list[int] | None:
        return self._batch_starts if self._has_footer else None

    @cached_property
    def _batch_starts(self) -> list[int]:
        with self._source.open() as file:
            return IpcFile(self._source, file, Spill(self.name)).boundaries()

    def pieces(self, request: Request) -> Iterator[Piece]:
        spill, chunk_bytes = Spill(self.name).fit(request.resources), request.resources.chunk_bytes
        with self._source.open() as file:
            if self._has_footer:
                first = bisect.bisect_left(self._batch_starts, request.start) if request.start else 0
                batches = IpcFile(self._source, file, spill).batches(list(request.types), chunk_bytes, first)
            else:
                batches = self._stream(file, spill).batches(list(request.types), self._source)
            parts = _parts(batches, self.schema, request, chunk_bytes)
            yield from _pieces(self, parts, request, spill, lambda: True)

    def dictionaries(self, name: str, resources: Resources) -> Iterator[pa.Array | None]:
        # A file's dictionaries hold for all its batches, where a stream's may be replaced.
        return itertools.islice(super().dictionaries(name, resources), 1 if self._has_footer else None)

    def _stream(self, file: pa.NativeFile, spill: Spill) -> Stream:
        return Stream(file, lambda: file.tell() >= self._source.size, spill)


class PipeReader(Reader):
    """A stream whose batches are passed on as they arrive."""

    kind = "Arrow stream"

    def __init__(self, pipe: Pipe) -> None:
        super().__init__(pipe.name, None)
        self._pipe = pipe
        self._spill = Spill(pipe.name)
        stream = Stream(pipe, lambda: not pipe.peek(1), self._spill)
        self.schema = _without_promise(stream.schema)
        self._batches: Iterator[pa.RecordBatch] | None = stream.batches(self.schema.names, None)
        self._copy: IpcReader | None = None

    def make_rereadable(self, resources: Resources) -> None:
        """Copy the stream to disk. Its start has been parsed, so the batches are written anew."""
        if self._batches is None:
            return
        self._spill.fit(resources)
        file, batches, self._batches = SpillFile(copy_of=self.name), self._batches, None
        sink = SimpleNamespace(closed=False, write=lambda data: file.append([data]))
        with pa.ipc.new_stream(pa.PythonFile(sink, "w"), self.schema) as writer:
            for batch in batches:
                batch.validate(full=True)
                writer.write_batch(batch)
                self._spill.evict()
        self._copy = IpcReader(TemporaryCopy(self.name, file), has_footer=False)

    def dictionaries(self, name: str, resources: Resources) -> Iterator[pa.Array | None]:
        """Yield the column of the first batch, which is all that can be seen ahead."""
        assert self._batches is not None, "the dictionaries are asked for before the rows"
        self._spill.fit(resources)
        if (first := next(self._batches, None)) is not None:
            self._batches = itertools.chain(iter([first]), self._batches)
            first[name].validate(full=True)
            yield first[name]
        yield None

    def pieces(self, request: Request) -> Iterator[Piece]:
        if self._copy is not None:
            yield from self._copy.pieces(request)
            return
        batches, self._batches = self._batches, None
        assert batches is not None, "a pipe that is read twice must be opened as rereadable"
        spill = self._spill.fit(request.resources)
        parts = _parts(batches, self.schema, request, spill.held_bytes)
        yield from _pieces(self, parts, request, spill, self._pipe.is_ready)


def _without_promise(schema: pa.Schema) -> pa.Schema:
    return schema.with_metadata({key: value for key, value in (schema.metadata or {}).items() if key != END_MARKER_KEY})


def _with_dictionaries(schema: pa.Schema, request: Request) -> list[str]:
    return [name for name in request.types if "dictionary" in str(schema.field(name).type)]


def _parts(
    batches: Iterable[pa.RecordBatch | PlainRows], schema: pa.Schema, request: Request, whole_bytes: int
) -> Iterator[BatchSlice]:
    """Yield the wanted rows and columns, with their sizes. Cut a batch of more than `whole_bytes`."""
    resources, names, encoded = request.resources, list(request.types), _with_dictionaries(schema, request)
    seen = request.start
    for stored in batches:
        rows = len(stored) if request.limit is None else min(len(stored), request.limit - seen)
        if isinstance(stored, PlainRows):
            parts = stored.slices(rows, resources.chunk_bytes)
        else:
            batch = stored.select(names)
            is_small = batch.get_total_buffer_size() <= whole_bytes
            parts = slices(batch, rows, whole_bytes if is_small else resources.chunk_bytes)
        for part, size in parts:
            for name in encoded:
                check_held_whole("a dictionary", dictionary_bytes(part[name]), resources.memory)
            check_held_whole("a row", size // len(part), resources.memory, seen)
            yield part, size
            seen += len(part)
        if seen == request.limit:
            return


def _pieces(
    reader: Reader, parts: Iterator[BatchSlice], request: Request, spill: Spill, is_ready: Callable[[], bool]
) -> Iterator[Piece]:
    """Join small parts into pieces, as long as the next one `is_ready`."""
    # Joining batches would join their dictionaries too, which can overflow the indices.
    most = 0 if _with_dictionaries(reader.schema, request) else request.resources.chunk_bytes
    waiting: list[pa.RecordBatch | PlainRows] = []
    nbytes = 0

    def taken() -> Iterator[Piece]:
        nonlocal waiting, nbytes
        if waiting:
            piece = _piece(reader.name, waiting, nbytes, spill)
            waiting, nbytes = [], 0
            yield piece

    try:
        for part, size in parts:
            if nbytes + size > most:
                yield from taken()
            waiting.append(part)
            nbytes += size + OBJECT_BYTES * (1 + len(request.types))
            if 2 * nbytes >= most or not is_ready():
                yield from taken()
    except (SeqtoolError, pa.ArrowException, OSError):
        # The rows before a fault come before it.
        yield from taken()
        raise
    yield from taken()


def _piece(path: str, parts: list[pa.RecordBatch | PlainRows], nbytes: int, spill: Spill) -> Piece:
    """Make a piece that can be taken apart again: sound parts fail to join if their run ends overflow."""

    def apart() -> Iterator[Piece]:
        return (_piece(path, [part], nbytes // len(parts), spill) for part in parts)

    load = partial(_load, path, parts, spill)
    return Piece(sum(map(len, parts)), nbytes, load, apart=apart if len(parts) > 1 else None)


def _load(path: str, parts: list[pa.RecordBatch | PlainRows], spill: Spill) -> list[Batch]:
    columns = {}
    for name in parts[0].column_names:
        with reading(path, name):
            arrays = [part[name] for part in parts]
            # A slice's own first and last offsets say what is copied.
            for array in arrays:
                array.validate()
            columns[name] = pa.concat_arrays(arrays) if len(arrays) > 1 or spill.has_mappings else arrays[0]
            columns[name].validate(full=True)
    spill.evict()
    return [Batch(columns, sum(map(len, parts)))]
