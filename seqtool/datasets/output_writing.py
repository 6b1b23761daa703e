"""Drives an output's writers: sends each row to its split and part, and opens and closes the files on the way."""

import contextlib
import copy
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from seqtool.data.chunk import Chunk
from seqtool.datasets.output_layout import OutputLayout
from seqtool.errors import RunError
from seqtool.formats.writer import Target, Writer
from seqtool.runtime.descriptors import allow_many_files
from seqtool.runtime.resources import Resources
from seqtool.storage.commit import Commit
from seqtool.storage.output_file import OutputFile

if TYPE_CHECKING:
    from seqtool.datasets.parts import Cutter
    from seqtool.datasets.sized_parts import BySize

# Copies of a block that exist while it is encoded.
BLOCK_COPIES = 4
# What Python needs to hold a chunk, however few its rows are.
CHUNK_OVERHEAD = 2048


class _Task(NamedTuple):
    run: Callable[[], Any]  # on any thread
    nbytes: int
    then: Callable[[Any], None]  # with the result, in order


class Series:
    """The parts of one split, for columns that are cut together. An output that is not cut is a series of one."""

    def __init__(self, writing: "OutputWriting", columns: Sequence[str | None], split: str | None) -> None:
        self.columns, self.split = columns, split
        self.parts = 0
        self.first_paths: list[str] = []  # of the first part
        self.has_large_part = False  # one row is more than --max-file-size
        self.gathered = 0  # at least as many bytes as its writers hold back
        self.cutter: Cutter | None = None
        self.sized: BySize | None = None
        self._layout, self._commit, self._resources = writing.layout, writing.commit, writing.resources
        self._open_part()
        if any(self._layout.limit):
            self._choose_cutter(len(writing.series))

    def tasks(self, chunk: Chunk, sizes: Any) -> Iterator[_Task]:
        """Yield the work for the next rows. `sizes` are those of a measured block."""
        pieces: Iterable[Chunk | None] = [chunk]
        if self.sized is not None:
            pieces = self.sized.cut(chunk, sizes)
        elif self.cutter is not None:
            pieces = self.cutter.cut(chunk)
        for piece in pieces:
            if piece is None:
                yield from self.close_part()
                self._open_part()
            else:
                yield from self._encode(piece)

    def flush(self) -> Iterator[_Task]:
        """Yield the work for the rows that the writers hold back."""
        self.gathered = 0
        for writer, _ in self._writers:
            for job in writer.jobs(None):
                yield _Task(*job, writer.append)

    def close_part(self) -> Iterator[_Task]:
        yield from self.flush()
        yield _Task(lambda: None, 0, partial(self._finish, self._writers, self._files, self._rows))

    def _open_part(self) -> None:
        layout = self._layout
        targets = [layout.target(column, self.split, self.parts) for column in self.columns]
        for target in targets if layout.is_set else ():
            layout.writer.check(target)
        with self._commit.collecting() as files:
            self._writers = [(layout.writer(target, self._commit, self._resources), target) for target in targets]
        if not self.parts:
            self.first_paths = [file.path for file in files]
        self._files, self._rows = files, 0
        self.parts += 1

    def _encode(self, piece: Chunk) -> Iterator[_Task]:
        self._rows += piece.rows
        gathered, self.gathered = self.gathered + piece.nbytes + CHUNK_OVERHEAD, 0
        for writer, target in self._writers:
            own = piece.only([name for name in target.schema.types if name in piece.columns])
            if self.sized is not None:
                yield _Task(writer.encode(own), BLOCK_COPIES * own.nbytes, writer.append)
                continue
            held = gathered
            for job in writer.jobs(own):
                held = own.nbytes
                yield _Task(*job, writer.append)
            self.gathered = max(self.gathered, held)

    def _finish(self, writers: list[tuple[Writer[Any], Target]], files: list[OutputFile], rows: int, _: None) -> None:
        for writer, _target in writers:
            writer.finish()
        limit = self._layout.limit.nbytes
        for file in files:
            if limit is not None and file.size > limit and file in self._commit.files:
                if rows > 1 and not self._layout.cuts_rows:
                    cause = f"this part came to {file.size:,} bytes, more than its rows took apart"
                    raise RunError(cause, hint="Cut with --rows-per-file instead.", path=file.path)
                self.has_large_part = True
        if self._layout.is_set:
            self._commit.close(files)

    def _choose_cutter(self, earlier_series: int) -> None:
        from seqtool.datasets.parts import ByCellsBetweenRows, ByExactCells, ByRows

        layout, limit = self._layout, self._layout.limit
        targets = [target for _, target in self._writers]
        types = {
            name: target.schema.types[name] for target in targets for name in layout.writer.main_columns(target.schema)
        }
        sequences = [name for name, kind in types.items() if kind.is_sequence]
        cells = limit.cells
        if limit.nbytes and layout.cuts_rows:
            cells = max(1, (limit.nbytes - (layout.writer.flat_header or 0)) // layout.writer.cell_bytes(targets[0]))
        if cells and sequences:
            self.cutter = (
                ByExactCells(cells, sequences[0]) if layout.cuts_rows else ByCellsBetweenRows(cells, sequences)
            )
        elif cells:
            self.cutter = ByRows(cells)
        elif limit.rows:
            self.cutter = ByRows(limit.rows)
        elif limit.nbytes:
            from seqtool.datasets import sized_parts

            nbytes = sized_parts.block_bytes(limit.nbytes, targets[0].row_group_size, earlier_series)
            self.sized = sized_parts.BySize(limit.nbytes, nbytes, layout.writer, targets, self._resources)


class OutputWriting:
    """One pass of rows into an output's files, which the caller commits."""

    def __init__(
        self, layout: OutputLayout, commit: Commit, resources: Resources, on_split: Callable[[str], None]
    ) -> None:
        """`on_split` is told each split's name before its files are made."""
        self.layout, self.commit = layout, commit
        self.resources = resources  # for the writers
        self.series: list[Series] = []
        self._map = resources.map
        self._on_split = on_split
        if layout.limit.nbytes:
            # A GPU's codecs give other sizes than the CPU's.
            self.resources = copy.copy(resources)
            self.resources.offload = None

    def write(self, chunks: Iterable[Chunk]) -> None:
        routed = self._routed_by_split(chunks) if self.layout.by_split else _routed(self._open(None), chunks)
        if self.layout.limit.nbytes and not self.layout.cuts_rows:
            measured = self._map(_measure, self._in_blocks(routed), lambda pair: BLOCK_COPIES * pair[1].nbytes)
        else:
            measured = _unmeasured(routed)
        done = self._map(lambda task: (task.then, task.run()), self._tasks(measured), lambda task: task.nbytes)
        with contextlib.closing(done):
            for then, result in done:
                then(result)

    def _open(self, split: str | None) -> list[Series]:
        columns = list(self.layout.targets)
        # Columns that differ in their cells cannot be cut exactly at the same rows.
        groups = [[column] for column in columns] if self.layout.cuts_rows else [columns]
        opened = [Series(self, group, split) for group in groups]
        self.series += opened
        return opened

    def _routed_by_split(self, chunks: Iterable[Chunk]) -> Generator[tuple[Series, Chunk], None, None]:
        from seqtool.datasets.output_splits import SplitNames, by_split

        allow_many_files()
        names = SplitNames(self.layout.is_dataset_dict)
        opened: dict[str, list[Series]] = {}
        with contextlib.closing(self._map(by_split, _with_rows(chunks), lambda chunk: 2 * chunk.nbytes)) as groups:
            for group in groups:
                for split, chunk in group:
                    if split not in opened:
                        name = names.add(split, chunk)
                        self._on_split(name)
                        opened[split] = self._open(name)
                    for series in opened[split]:
                        yield series, chunk

    def _in_blocks(self, routed: Generator[tuple[Series, Chunk], None, None]) -> Iterator[tuple[Series, Chunk]]:
        with contextlib.closing(routed):
            for series, chunk in routed:
                assert series.sized is not None
                yield from ((series, block) for block in series.sized.blocks.add(chunk))
        for series in self.series:
            assert series.sized is not None
            yield from ((series, block) for block in series.sized.blocks.flush())

    def _tasks(self, measured: Generator[tuple[Series, Chunk, Any], None, None]) -> Iterator[_Task]:
        gathered = 0
        with contextlib.closing(measured):
            for series, chunk, sizes in measured:
                gathered -= series.gathered
                yield from series.tasks(chunk, sizes)
                gathered += series.gathered
                # Each split's writer gathers rows as if it were the only one.
                while self.layout.by_split and gathered > self.resources.max_item_bytes:
                    fullest = max(self.series, key=lambda series: series.gathered)
                    gathered -= fullest.gathered
                    yield from fullest.flush()
        for series in self.series:
            yield from series.close_part()


def _with_rows(chunks: Iterable[Chunk]) -> Generator[Chunk, None, None]:
    try:
        yield from (chunk for chunk in chunks if chunk.rows)
    finally:
        if isinstance(chunks, Generator):
            chunks.close()


def _routed(opened: list[Series], chunks: Iterable[Chunk]) -> Generator[tuple[Series, Chunk], None, None]:
    with contextlib.closing(_with_rows(chunks)) as source:
        for chunk in source:
            for series in opened:
                yield series, chunk


def _measure(pair: tuple[Series, Chunk]) -> tuple[Series, Chunk, Any]:
    series, block = pair
    assert series.sized is not None
    return series, block, series.sized.measure(block)


def _unmeasured(
    routed: Generator[tuple[Series, Chunk], None, None],
) -> Generator[tuple[Series, Chunk, Any], None, None]:
    with contextlib.closing(routed):
        for series, chunk in routed:
            yield series, chunk, None
