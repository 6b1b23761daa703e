"""Chunks as files in a spill folder, which one process writes and any other reads by a small description."""

import contextlib
import itertools
import json
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.column import Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.origin import ROW_BITS, UNKNOWN_ROW, Origin, RowIds
from seqtool.data.types import ColumnType
from seqtool.runtime.parallel import closing_source
from seqtool.runtime.resources import Resources
from seqtool.stages.base import Run
from seqtool.stages.marking import MarkingStage
from seqtool.stages.spill import ABSENT, BUFFERS, buffers_of, column_of
from seqtool.storage.spill_folder import SpillFolder

ALIGNMENT = 16
_ORIGIN = "\0source row"


class Block(NamedTuple):
    """One chunk in a file: the sizes of its buffers, and then the buffers."""

    offset: int
    nbytes: int
    rows: int


class Stretch(NamedTuple):
    """Consecutive rows in one file."""

    file: str
    types: Mapping[str, ColumnType]
    blocks: Sequence[Block]
    more_sources: tuple[str | None, ...] = ()  # that its origins number after those of the exchange

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self.blocks)


class StretchWriter:
    """Writes any number of stretches, in any interleaving, to one file."""

    def __init__(self, name: str, file: BinaryIO, sources: Sequence[str]) -> None:
        self._name, self._file = name, file
        self._ids, self._known_sources = RowIds(sources), len(sources)
        self.nbytes = 0
        self._types: dict[int, Mapping[str, ColumnType]] = {}
        self._blocks: dict[int, list[Block]] = {}

    def with_origin_columns(self, chunk: Chunk) -> Chunk:
        """Add hidden columns of row ids, of which the reader makes the origin again."""
        moved = {_ORIGIN + json.dumps(name): origin for name, origin in (chunk.origin.moved or {}).items()}
        ids = {name: self._ids.of(origin, chunk.rows) for name, origin in {_ORIGIN: chunk.origin, **moved}.items()}
        return chunk.with_columns({name: Column(ColumnType(pa.int64()), values) for name, values in ids.items()})

    def add(self, number: int, chunk: Chunk) -> None:
        """Add the columns of a chunk on the host to the stretch of this number."""
        if not chunk.rows:
            return
        if number not in self._types:
            types = {name: column.type for name, column in chunk.columns.items()}
            # One object for all partitions keeps their description small.
            self._types[number] = next((other for other in self._types.values() if other == types), types)
        buffers = [buffer for name in self._types[number] for buffer in buffers_of(chunk.columns[name])]
        header = np.array([ABSENT if buffer is None else len(buffer) for buffer in buffers], np.int64)
        offset = self.nbytes
        for buffer in [header.tobytes(), *buffers]:
            if buffer is not None:
                self.nbytes += self._file.write(memoryview(buffer)) + self._file.write(bytes(-len(buffer) % ALIGNMENT))
        self._blocks.setdefault(number, []).append(Block(offset, self.nbytes - offset, chunk.rows))

    def stretch(self, number: int) -> Stretch:
        more_sources = tuple(self._ids.paths[self._known_sources :])
        return Stretch(self._name, self._types.get(number, {}), self._blocks.get(number, []), more_sources)


class Exchange:
    """One process's way to a spill folder."""

    def __init__(self, folder: SpillFolder, sources: Sequence[str] = ()) -> None:
        """All processes have the same `sources` of origins, however they spell them, so no stretch lists these."""
        self.folder = folder
        self._sources = sources
        self._with_more: dict[tuple[str | None, ...], list[str | None]] = {}

    @contextlib.contextmanager
    def writing(self) -> Iterator[StretchWriter]:
        with self.folder.create() as (name, file):
            yield StretchWriter(name, file, self._sources)

    def read(self, stretches: Iterable[Stretch], resources: Resources) -> Generator[Chunk, None, None]:
        """Yield the chunks in order, each with its `start` and with the origin that was written."""

        def load(item: tuple[Stretch, Block]) -> Chunk:
            more = item[0].more_sources
            if more not in self._with_more:
                self._with_more[more] = [*self._sources, *more]
            return _with_origin(self._load(*item), self._with_more[more])

        blocks = ((stretch, block) for stretch in stretches for block in stretch.blocks)
        start = 0
        with contextlib.closing(resources.map(load, blocks, lambda item: item[1].nbytes)) as chunks:
            for chunk in chunks:
                yield chunk._replace(start=start)
                start += chunk.rows

    def write_marks(self, stage: MarkingStage, keys: Sequence[Stretch], run: Run) -> list[Stretch]:
        """Work out the marks of all the keys, and return a stretch of marks for each stretch of keys."""
        with self.writing() as writer, closing_source(self.marks(stage, keys, run)) as marks:
            for number, chunk in marks:
                writer.add(number, chunk)
        return [writer.stretch(number) for number in range(len(keys))]

    def marks(self, stage: MarkingStage, keys: Sequence[Stretch], run: Run) -> Iterator[tuple[int, Chunk]]:
        """Yield the marks of all the keys, cut where the stretches end, each with the number of its stretch."""
        ends = list(itertools.accumulate(stretch.rows for stretch in keys))
        total, number, done = ends[-1] if ends else 0, 0, 0
        with closing_source(stage.marks(self.read(keys, run.resources), run._replace(rows=total))) as marks:
            for chunk in marks:
                while chunk.rows:
                    while ends[number] == done:
                        number += 1
                    count = min(chunk.rows, ends[number] - done)
                    yield number, chunk.slice(0, count)
                    chunk, done = chunk.slice(count, chunk.rows), done + count
        assert done == total, "some rows got no marks"

    def _load(self, stretch: Stretch, block: Block) -> Chunk:
        if not stretch.types:
            return Chunk({}, block.rows)
        data = np.frombuffer(self.folder.read(stretch.file, block.offset, block.nbytes), np.uint8)
        offset = 0

        def take(size: int) -> HostArray:
            nonlocal offset
            start, offset = offset, offset + size + -size % ALIGNMENT
            return data[start : start + size]

        header = take(8 * BUFFERS * len(stretch.types)).view(np.int64).reshape(-1, BUFFERS).tolist()
        columns = {
            name: column_of(kind, block.rows, [None if size == ABSENT else take(size) for size in sizes])
            for (name, kind), sizes in zip(stretch.types.items(), header, strict=True)
        }
        return Chunk(columns, block.rows)


def _with_origin(chunk: Chunk, sources: Sequence[str | None]) -> Chunk:
    if _ORIGIN not in chunk.columns:
        return chunk
    columns = dict(chunk.columns)
    origins = {
        name.removeprefix(_ORIGIN): _origin(as_column(columns.pop(name)).values, sources)
        for name in chunk.columns
        if name.startswith(_ORIGIN)
    }
    moved = {json.loads(name): origin for name, origin in origins.items() if name}
    return Chunk(columns, chunk.rows, origins[""]._replace(moved=moved or None))


def _origin(ids: HostArray, sources: Sequence[str | None]) -> Origin:
    first, last = int(ids.min()) >> ROW_BITS, int(ids.max()) >> ROW_BITS
    if first == last:
        # A step that makes new rows can then still name the file.
        return Origin(sources[first], picked=ids & UNKNOWN_ROW)
    return Origin(picked=ids.copy(), sources=sources)


def side_by_side(chunks: Iterable[Chunk], others: Iterable[Chunk]) -> Generator[Chunk, None, None]:
    """Yield the chunks with the columns of the `others`, which have the same rows and may be cut elsewhere."""
    with closing_source(chunks) as firsts, closing_source(others) as seconds:
        other = Chunk({}, 0)
        for chunk in firsts:
            while chunk.rows:
                if not other.rows:
                    other = next(seconds, other)
                    assert other.rows, "the other columns have fewer rows"
                count = min(chunk.rows, other.rows)
                yield chunk.slice(0, count).with_columns(other.slice(0, count).columns)
                chunk, other = chunk.slice(count, chunk.rows), other.slice(count, other.rows)
