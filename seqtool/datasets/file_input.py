"""Files as an input. The pieces of all of them go through one parallel map, so small files overlap too."""

import contextlib
import copy
import itertools
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import pyarrow as pa

from seqtool.data.chunk import Chunk, Origin, split
from seqtool.data.column import AnyColumn, Column
from seqtool.data.from_arrow import arrow_column
from seqtool.data.limits import check_row_lengths
from seqtool.data.text_key import TextKey
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.datasets.inputs import BadRows, Input, InputOptions, InputSplit
from seqtool.datasets.listing import check_order, data_files
from seqtool.datasets.opening import OpenFile, input_schema, open_files
from seqtool.errors import DataError, SeqtoolError, UsageError, unknown_column
from seqtool.formats.reader import LEAVE_OUT, Batch, InPlace, Opening, PassThroughChunk, Piece, Reader, Request
from seqtool.runtime.resources import Resources
from seqtool.storage.source import STANDARD_INPUT, changed, reading

if TYPE_CHECKING:
    from seqtool.datasets.time_texts import TimeText
    from seqtool.formats.dtypes import TimeType

MAX_WARNINGS = 10


class _PieceTask(NamedTuple):
    piece: Piece
    origin: Origin
    wanted: range  # of the piece's rows
    file: OpenFile


class FileInput(Input):
    def __init__(
        self, paths: Sequence[str], options: InputOptions, rereadable: bool, resources: Resources | None
    ) -> None:
        with_files = tuple(path for _, path in options.extra_columns)
        listing = options.listing._replace(lengths_from=options.cuts_from, with_files=with_files)
        self.files = files = options.files or data_files(paths, listing)
        if options.extra_columns:
            check_order(files)
        if options.on_listed is not None:
            options.on_listed(files)
        # `_unopened` says why the readers end before the files do.
        times = _declared_times(options.dtypes)
        opening = Opening(None, rereadable or bool(times), resources, options.dtypes, options.scans, options.text)
        self._files, self._unopened = open_files(files, options, opening)
        self._readers = [file.reader for file in self._files]
        if options.dtypes and options.inferred_schema is None and self._unopened is None:
            from seqtool.formats.dtypes import check_dtypes_apply

            check_dtypes_apply(options.dtypes, self._readers)
        if options.text.for_csv and options.inferred_schema is None and self._unopened is None:
            _check_has_csv(options.text.for_csv[0], self._readers)
        self.schema, self._faults = input_schema(self._files, files, options.inferred_schema, resources)
        if options.source_as is not None:
            from seqtool.datasets.source_column import with_source

            sources = [options.source or file.source for file in files]
            self.schema, self._files = with_source(options.source_as, sources, self.schema, self._files)
        self._copied: Mapping[str, object] = {}
        self.rows = None if self._unopened else _total([reader.rows for reader in self._readers])
        self.size = _total([reader.size for reader in self._readers])
        self.file_names = [reader.name for reader in self._readers]
        self.description = _describe(self._readers)
        self.kind, self.is_inferred = self._readers[0].kind, self._readers[0].is_inferred
        self.is_untyped = self._readers[0].is_untyped
        self.stored_schema = self._files[0].schema
        self.scans = {reader.name: reader.scan for reader in self._readers if reader.scan is not None}
        self.bad_rows = _bad_rows(self._readers)
        self._splits = [InputSplit(number, reader.name) for number, reader in enumerate(self._readers)]
        self._time_texts: Mapping[str, TimeText] = {}
        # A pass for the files' own types needs no more than those.
        if times and options.inferred_schema != pa.schema([]):
            from seqtool.datasets.time_texts import with_times

            self.schema, self._time_texts = with_times(self, times, resources)

    def chunks(
        self, names: Sequence[str], resources: Resources, limit: int | None = None
    ) -> Generator[Chunk, None, None]:
        for name in names:
            if name not in self.schema.types:
                raise unknown_column(name, self.schema.types)
            if name in self._faults:
                raise self._faults[name]

        def load(tasks: list[_PieceTask]) -> tuple[list[Chunk], SeqtoolError | None]:
            first = tasks[0].piece.together
            if len(tasks) > 1 and first is not None:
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

    def make_rereadable(self, resources: Resources) -> None:
        for reader in self._readers:
            with reading(reader.name):
                reader.make_rereadable(resources)

    def warnings(self, names: Sequence[str]) -> list[str]:
        found = []
        for reader in self._readers:
            with reading(reader.name):
                found += reader.warnings(names)
            if len(found) > MAX_WARNINGS:
                return [*found[:MAX_WARNINGS], "there are more such warnings"]
        return found

    def check_text_keys(self, keys: Iterable[TextKey]) -> None:
        if any(reader.is_untyped for reader in self._readers):
            from seqtool.datasets.text_keys import check_text_key

            for key in keys:
                if self.schema.types.get(key.column) == ColumnType(pa.string()):
                    check_text_key(key, self._readers)

    def input_splits(self, nbytes: int) -> list[InputSplit]:
        if self._unopened is not None:
            raise self._unopened
        splits = []
        before: int | None = 0
        for number, reader in enumerate(self._readers):
            with reading(reader.name):
                ranges = _row_ranges(reader, nbytes)
            splits += [InputSplit(number, reader.name, start, stop, before) for start, stop in ranges if start != stop]
            rows = ranges[-1][1]
            before = None if before is None or rows is None else before + rows
        return splits

    def only(self, splits: Sequence[InputSplit]) -> Self:
        for own in splits:
            if own.file >= len(self._readers) or self._readers[own.file].name != own.path:
                raise changed(own.path, "moved among the input's files")
        twin = copy.copy(self)
        twin._splits, twin._unopened = list(splits), None
        twin.rows = _total([None if own.stop is None else own.stop - own.start for own in splits])
        twin.size = _total([_stored_bytes(self._readers[own.file], own) for own in splits])
        return twin

    def copying(self, forms: Mapping[str, object]) -> Input:
        twin = copy.copy(self)
        twin._copied = {name: form for name, form in forms.items() if name not in self._time_texts}
        return twin

    def in_place(self, name: str) -> list[InPlace] | None:
        parts = [part for reader in self._readers if (part := reader.in_place(name, self.schema.types[name]))]
        return parts if len(parts) == len(self._readers) else None

    def ways(self, names: Sequence[str], resources: Resources, limit: int | None = None) -> dict[str, str]:
        found: dict[str, dict[str, None]] = {}
        for reader in self._readers:
            with reading(reader.name):
                for name, way in reader.ways(self._request(reader, names, resources, limit)).items():
                    found.setdefault(name, {})[way] = None
        return {name: " or ".join(ways) for name, ways in found.items()}

    def close(self) -> None:
        """Let go of pipes and their copies on disk."""
        self._files, self._readers = [], []

    def _request(self, reader: Reader, names: Sequence[str], resources: Resources, limit: int | None) -> Request:
        stored = set(reader.schema.names) - self._faults.keys()
        return Request(
            {name: self._stored_type(name) for name in names if name in stored}, resources, limit, self._copied
        )

    def _stored_type(self, name: str) -> ColumnType:
        return self._time_texts[name].stored if name in self._time_texts else self.schema.types[name]

    def _tasks(self, names: Sequence[str], resources: Resources, limit: int | None) -> Iterator[_PieceTask]:
        rows = 0
        for own in self._splits:
            if limit == 0:
                return
            with reading(own.path):
                for task in self._tasks_of(own, names, resources, limit, rows):
                    yield task
                    rows += task.piece.rows
                    if limit is not None:
                        limit -= len(task.wanted)
        if self._unopened is not None and limit != 0:
            raise self._unopened

    def _tasks_of(
        self, own: InputSplit, names: Sequence[str], resources: Resources, limit: int | None, rows_before: int
    ) -> Iterator[_PieceTask]:
        """Yield the pieces that hold a split's first `limit` rows, from the nearest row where a read can begin."""
        file, stop = self._files[own.file], own.stop
        if limit is not None and (stop is None or own.start + limit < stop):
            stop = own.start + limit
        if stop == own.start:
            return
        row = 0
        if own.start and (boundaries := file.reader.boundaries()):
            import bisect

            row = boundaries[bisect.bisect_right(boundaries, own.start, hi=len(boundaries) - 1) - 1]
        # The last split reads to the file's end, and so finds what a read of the whole file finds there.
        if limit is None and stop == file.reader.rows:
            stop = None
        request = self._request(file.reader, names, resources, stop)._replace(start=row, rows_before=rows_before)
        for piece in file.reader.pieces(request):
            wanted = range(max(0, own.start - row), piece.rows if stop is None else min(piece.rows, stop - row))
            if wanted:
                yield _PieceTask(piece, Origin(own.path, row), wanted, file)
            row += piece.rows
            if stop is not None and row >= stop:
                return
        if own.stop not in (None, row):
            raise DataError(f"it has {row} rows, where {own.stop} were expected")
        # Only a stream can get here with another length, since its rows were not known beforehand.
        index = file.index_column
        if index and index.name in names and row != len(index.source.labels):
            cause = f"this pandas index is for {len(index.source.labels)} rows, but there are {row}"
            raise DataError(cause, hint=f"{LEAVE_OUT}.", column=index.name)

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
            if wanted := _within(task.wanted, done, piece.rows):
                origin = task.origin.slice(done, done + piece.rows)
                yield from self._load(_PieceTask(piece, origin, wanted, task.file), names)
            done += piece.rows

    def _load(self, task: _PieceTask, names: Sequence[str]) -> Iterator[Chunk]:
        done = 0
        for batch in task.piece.load():
            if wanted := _within(task.wanted, done, batch.rows):
                columns = {name: self._column(name, batch, task, done) for name in names}
                for name in self._time_texts.keys() & columns.keys():
                    columns[name] = self._time_texts[name].convert(columns[name])
                check_row_lengths(columns, task.origin.file_row(done) or 0)
                chunk = Chunk(columns, batch.rows, task.origin.slice(done, done + batch.rows))
                yield chunk.slice(wanted.start, wanted.stop)
            done += batch.rows
        if not task.wanted.stop <= done <= task.piece.rows:
            raise DataError(f"the data is damaged: {task.piece.rows} rows are declared here, and {done} stored")

    def _column(self, name: str, batch: Batch, task: _PieceTask, start: int) -> AnyColumn:
        kind = self._stored_type(name)
        found = batch.columns.get(name)
        index = task.file.index_column
        if index is not None and index.name == name:
            found = index.array(task.origin.file_row(start), batch.rows)
        elif found is None:
            from seqtool.datasets.partitions import repeated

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


def _within(wanted: range, first: int, rows: int) -> range:
    """Return the wanted rows among the `rows` that begin at `first`, counted from there."""
    return range(max(0, wanted.start - first), min(rows, wanted.stop - first))


def _row_ranges(reader: Reader, nbytes: int) -> list[tuple[int, int | None]]:
    """Cut a file at its boundaries into ranges of about `nbytes`, taking its rows to be of one size."""
    import bisect

    boundaries = reader.boundaries()
    if boundaries is None:
        return [(0, reader.rows)]
    rows = boundaries[-1]
    if reader.is_copy or not rows:
        return [(0, rows)]
    step = max(1, rows * nbytes // (reader.size or 1))
    cuts = [0]
    while cuts[-1] < rows:
        cuts.append(boundaries[bisect.bisect_left(boundaries, min(rows, cuts[-1] + step))])
    return list(itertools.pairwise(cuts))


def _stored_bytes(reader: Reader, own: InputSplit) -> int | None:
    """Estimate a split's share of its file's size."""
    boundaries = reader.boundaries()
    if reader.size is None or own.stop is None or not boundaries:
        return reader.size
    return reader.size * (own.stop - own.start) // max(1, boundaries[-1])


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


def _declared_times(dtypes: Sequence[str]) -> "Mapping[str, TimeType]":
    if not dtypes:
        return {}
    from seqtool.formats.dtypes import parse_dtypes

    return parse_dtypes(dtypes).times


def _check_has_csv(flag: str, readers: list[Reader]) -> None:
    if not any(reader.is_untyped for reader in readers):
        hint = "The columns that a step works on are given with -c, and those to write with --keep."
        raise UsageError(f"{flag} is for CSV, and the input has none", hint=hint if flag == "--columns" else None)


def _bad_rows(readers: list[Reader]) -> BadRows:
    first = next((reader for reader in readers if reader.bad_rows), None)
    if first is None:
        return BadRows()
    bad, good = sum(reader.bad_rows for reader in readers), sum(reader.rows or 0 for reader in readers)
    return BadRows(bad, bad / (bad + good), f"{first.name}, line {first.first_bad_line}")


def _describe(readers: list[Reader]) -> str:
    if [reader.name for reader in readers] == [STANDARD_INPUT]:
        return f"{readers[0].kind} on standard input"
    kinds = " and ".join(dict.fromkeys(reader.kind for reader in readers))
    return f"1 {kinds} file" if len(readers) == 1 else f"{len(readers)} {kinds} files"
