"""Files as an input. The pieces of all of them go through one parallel map, so small files overlap too."""

import contextlib
import copy
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from seqtool.data.chunk import Chunk, Origin
from seqtool.data.column import AnyColumn, Column
from seqtool.data.from_arrow import arrow_column
from seqtool.data.limits import check_row_lengths
from seqtool.data.splitting import split
from seqtool.data.to_arrow import as_arrow
from seqtool.datasets.inputs import Input, InputOptions
from seqtool.datasets.listing import check_order, data_files
from seqtool.datasets.opening import OpenFile, input_schema, open_files
from seqtool.datasets.partitions import repeated
from seqtool.errors import DataError, SeqtoolError, unknown_column
from seqtool.formats.dtypes import check_dtypes_apply
from seqtool.formats.reader import LEAVE_OUT, Batch, Opening, PassThroughChunk, Piece, Reader, Request
from seqtool.runtime.resources import Resources
from seqtool.storage.source import STANDARD_INPUT, reading


class _PieceTask(NamedTuple):
    piece: Piece
    origin: Origin
    wanted: int  # of the piece's rows
    file: OpenFile


class FileInput(Input):
    def __init__(
        self, paths: Sequence[str], options: InputOptions, rereadable: bool, resources: Resources | None
    ) -> None:
        cuts = options.offsets_from if options.lengths_from is None else options.lengths_from
        with_files = tuple(path for _, path in options.extra_columns)
        files = data_files(paths, options.listing._replace(lengths_from=cuts, with_files=with_files))
        if options.extra_columns:
            check_order(files)
        # `_unopened` says why the readers end before the files do.
        self._files, self._unopened = open_files(files, options, Opening(None, rereadable, resources, options.dtypes))
        self._readers = [file.reader for file in self._files]
        if options.inferred_schema is None and self._unopened is None:
            check_dtypes_apply(options.dtypes, self._readers)
        self.schema, self._faults = input_schema(self._files, files, options.inferred_schema, resources)
        self._copied: Mapping[str, object] = {}
        self.rows = None if self._unopened else _total([reader.rows for reader in self._readers])
        self.size = _total([reader.size for reader in self._readers])
        self.description = _describe(self._readers)
        self.kind, self.is_inferred = self._readers[0].kind, self._readers[0].is_inferred
        self.stored_schema = self._files[0].schema

    def chunks(
        self, names: Sequence[str], resources: Resources, limit: int | None = None
    ) -> Generator[Chunk, None, None]:
        for name in names:
            if name not in self.schema.types:
                raise unknown_column(name, self.schema.types)
            if name in self._faults:
                raise self._faults[name]

        def load(tasks: list[_PieceTask]) -> tuple[list[Chunk], SeqtoolError | None]:
            if len(tasks) > 1 and (first := tasks[0].piece.together) is not None:
                # Each piece then meets the fault by itself, which names the right file.
                with contextlib.suppress(SeqtoolError), reading(""):
                    first.prepare([task.piece.together for task in tasks])
            chunks: list[Chunk] = []
            try:
                for task in tasks:
                    with reading(str(task.origin.path)):
                        for chunk in self._load_or_take_apart(task, names):
                            chunks += [chunk] if chunk.is_on_device else split(chunk, resources.chunk_bytes)
            except SeqtoolError as error:
                return chunks, error
            return chunks, None

        batches = _batched(self._tasks(names, resources, limit))
        loaded = resources.map(load, batches, lambda tasks: sum(task.piece.nbytes for task in tasks))
        with contextlib.closing(loaded):
            for chunks, error in loaded:
                # Taken out one by one, so that each is freed once it has been used.
                chunks.reverse()
                while chunks:
                    chunk = chunks.pop()
                    step = resources.chunk_rows or chunk.rows
                    for start in range(0, chunk.rows, step):
                        yield chunk.slice(start, min(start + step, chunk.rows))
                if error is not None:
                    raise error

    def copying(self, forms: Mapping[str, object]) -> Input:
        twin = copy.copy(self)
        twin._copied = forms
        return twin

    def integer_bytes(self, names: Sequence[str], resources: Resources) -> int:
        largest = max(self._readers, key=lambda reader: reader.size or 0)
        with reading(largest.name):
            found = largest.integer_bytes(self._request(largest, names, resources, None))
        return found * (self.size or 0) // (largest.size or 1)

    def ways(self, names: Sequence[str], resources: Resources, limit: int | None = None) -> dict[str, str]:
        found: dict[str, dict[str, None]] = {}
        for reader in self._readers:
            with reading(reader.name):
                for name, way in reader.ways(self._request(reader, names, resources, limit)).items():
                    found.setdefault(name, {})[way] = None
        return {name: " or ".join(ways) for name, ways in found.items()}

    def close(self) -> None:
        """Lets go of pipes and their copies on disk."""
        self._files, self._readers = [], []

    def _request(self, reader: Reader, names: Sequence[str], resources: Resources, limit: int | None) -> Request:
        stored = set(reader.schema.names) - self._faults.keys()
        return Request(
            {name: self.schema.types[name] for name in names if name in stored}, resources, limit, self._copied
        )

    def _tasks(self, names: Sequence[str], resources: Resources, limit: int | None) -> Iterator[_PieceTask]:
        for file in self._files:
            if limit == 0:
                return
            reader, first_row = file.reader, 0
            with reading(reader.name):
                for piece in reader.pieces(self._request(reader, names, resources, limit)):
                    wanted = piece.rows if limit is None else min(piece.rows, limit)
                    if wanted:
                        yield _PieceTask(piece, Origin(reader.name, first_row), wanted, file)
                    first_row += piece.rows
                    if limit is not None and (limit := limit - wanted) == 0:
                        return
                # Only a stream can get here with another length, since its rows were not known beforehand.
                if (index := file.index_column) and index.name in names and first_row != len(index.source.labels):
                    cause = f"this pandas index is for {len(index.source.labels)} rows, but there are {first_row}"
                    raise DataError(cause, hint=f"{LEAVE_OUT}.", column=index.name)
        if self._unopened is not None and limit != 0:
            raise self._unopened

    def _load_or_take_apart(self, task: _PieceTask, names: Sequence[str]) -> Iterator[Chunk]:
        try:
            chunks = list(self._load(task, names))
        except DataError:
            if task.piece.apart is None:
                raise
        else:
            yield from chunks
            return
        done = 0
        for piece in task.piece.apart():
            if (wanted := min(piece.rows, task.wanted - done)) > 0:
                yield from self._load(
                    _PieceTask(piece, task.origin.slice(done, done + wanted), wanted, task.file), names
                )
            done += piece.rows

    def _load(self, task: _PieceTask, names: Sequence[str]) -> Iterator[Chunk]:
        done = 0
        for batch in task.piece.load():
            if (rows := min(batch.rows, task.wanted - done)) > 0:
                columns = {name: self._column(name, batch, task, done) for name in names}
                check_row_lengths(columns, task.origin.file_row(done) or 0)
                yield Chunk(columns, batch.rows, task.origin.slice(done, done + batch.rows)).slice(0, rows)
            done += batch.rows
        if not task.wanted <= done <= task.piece.rows:
            raise DataError(f"the data is damaged: {task.piece.rows} rows are declared here, and {done} stored")

    def _column(self, name: str, batch: Batch, task: _PieceTask, start: int) -> AnyColumn:
        kind = self.schema.types[name]
        found = batch.columns.get(name)
        index = task.file.index_column
        if index is not None and index.name == name:
            found = index.array(task.origin.file_row(start), batch.rows)
        elif found is None:
            with reading(str(task.origin.path), name):
                found = repeated(task.file.partition.get(name), kind.arrow, batch.rows)
        elif isinstance(found, PassThroughChunk):
            # No stage looks at it, so none has to know of it.
            return cast(AnyColumn, found)
        elif isinstance(found, Column):
            if found.type == kind:
                return found
            found = as_arrow(found)
        with reading(str(task.origin.path), name):
            return arrow_column(found, kind)


def _batched(tasks: Iterator[_PieceTask]) -> Iterator[list[_PieceTask]]:
    batch: list[_PieceTask] = []
    size = 0
    try:
        for task in tasks:
            own, first = task.piece.together, batch[0].piece.together if batch else None
            if first and not (own and own.key == first.key and size + task.piece.nbytes <= first.most_bytes):
                yield batch
                batch, size = [], 0
            batch, size = [*batch, task], size + task.piece.nbytes
            if own is None:
                yield batch
                batch, size = [], 0
    except SeqtoolError:
        # The rows before a fault come before it.
        yield from [batch] if batch else []
        raise
    yield from [batch] if batch else []


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(count or 0 for count in counts)


def _describe(readers: list[Reader]) -> str:
    if [reader.name for reader in readers] == [STANDARD_INPUT]:
        return f"{readers[0].kind} on standard input"
    kinds = " and ".join(dict.fromkeys(reader.kind for reader in readers))
    return f"{len(readers)} {kinds} file{'s' * (len(readers) > 1)}"
