"""Reads columns directly: whole row groups at once, or a huge one by pages."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seqtool.data.column import Column, HostArray
from seqtool.data.limits import ALWAYS_HELD_BYTES, check_held_whole
from seqtool.devices.cpu import HOST, Cpu
from seqtool.errors import DataError
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.decode import Fragment, Undecoded, decode_on_cpu, decompress, in_cells, whole_groups
from seqtool.formats.parquet.faults import LeftToPyarrow, Verdict, require
from seqtool.formats.parquet.nesting import StoredNumbers
from seqtool.formats.parquet.pages import WINDOW_BYTES, Allocate, PageRun, page_runs
from seqtool.runtime.resources import Resources
from seqtool.storage.source import Source

SMALLEST_WINDOW = 4 << 10
# While the CPU decodes values it also holds their pages, as they are stored and decompressed.
CPU_COPIES = 2


class ColumnChunks(NamedTuple):
    """A leaf's chunks in some row groups of one file."""

    source: Source
    facts: HostArray
    rows: HostArray  # of each


class _Decoding(NamedTuple):
    """Some pages of one column, which are read into the memory of whichever device decodes them."""

    numbers: StoredNumbers
    runs: Callable[[Allocate], Iterable[PageRun]]
    entries: int
    most_rows: int

    @property
    def nbytes(self) -> int:
        return self.entries * self.numbers.width


def read_groups(resources: Resources, columns: Sequence[tuple[StoredNumbers, Sequence[ColumnChunks]]]) -> list[Column]:
    """Return each column's whole chunks as one column. All have the same row groups."""
    rows = np.concatenate([part.rows for part in columns[0][1]])
    total = sum(rows.tolist())

    def decoding(numbers: StoredNumbers, parts: Sequence[ColumnChunks]) -> _Decoding:
        def runs(allocate: Allocate) -> Iterator[PageRun]:
            first = 0
            for source, facts, _ in parts:
                yield from page_runs(source, facts, numbers.level_kinds, allocate, WINDOW_BYTES, first)
                first += len(facts)

        return _Decoding(numbers, runs, sum(sum(part.facts["entries"].tolist()) for part in parts), total)

    return [whole_groups(fragment, rows) for fragment in _decode(resources, [decoding(*own) for own in columns])]


class DirectReader(NamedTuple):
    numbers: StoredNumbers
    resources: Resources

    def stream(self, chunk: ColumnChunks, nbytes: int, streams: int) -> Iterator[Column]:
        """Yield one column chunk's rows, about `nbytes` at a time, as one of several streams."""
        resources, rows = self.resources, int(chunk.rows[0])
        window = min(WINDOW_BYTES, max(SMALLEST_WINDOW, nbytes))
        runs = page_runs(chunk.source, chunk.facts, self.numbers.level_kinds, resources.buffers.empty, window)
        fragments = resources.map(
            lambda batch: _decode(resources, [_Decoding(self.numbers, lambda _: batch[0], batch[1], rows)])[0].elements,
            _batches(_affordable(runs, resources), max(1, nbytes // self.numbers.width)),
            lambda batch: batch[1] * self.numbers.width * streams * (CPU_COPIES if resources.offload is None else 1),
        )
        with contextlib.closing(fragments):
            is_sequence = self.numbers.type.is_sequence
            for column in _stitched(fragments, self._to_host, resources.memory) if is_sequence else fragments:
                rows -= column.rows
                require(rows >= 0, Verdict.WRONG_ROWS)
                if column.rows:
                    yield in_cells(column)
        require(rows == 0, Verdict.WRONG_ROWS)

    def _to_host(self, column: Column) -> Column:
        offload = self.resources.offload
        return column if offload is None else column.map_buffers(offload.get)


def _decode(resources: Resources, columns: Sequence[_Decoding]) -> list[Fragment]:
    buffers, offload = resources.buffers, resources.offload
    nbytes = sum(column.nbytes for column in columns)
    if nbytes > max(resources.window_bytes, ALWAYS_HELD_BYTES):
        # One page of runs can stand for any number of values. pyarrow takes it bit by bit.
        raise LeftToPyarrow
    if offload is not None and offload.is_worth(nbytes):
        from seqtool.formats.parquet.gpu_decode import decode_on_gpu

        gpu = offload.gpu()
        if gpu is not None:
            # The CPU has the last word on what the GPU refuses, and more memory.
            with contextlib.suppress(DataError, MemoryError), resources.metered(gpu, nbytes, "decoding"), gpu.working():
                undecoded = [Undecoded(it.numbers, it.runs(gpu.pinned.empty), it.most_rows) for it in columns]
                return decode_on_gpu(gpu, undecoded, offload.trusts_input)
    with resources.metered(HOST, nbytes):
        return [
            decode_on_cpu(Cpu(buffers), Undecoded(numbers, _affordable(runs(buffers.empty), resources), most_rows))
            for numbers, runs, _, most_rows in columns
        ]


def _affordable(runs: Iterable[PageRun], resources: Resources) -> Iterator[PageRun]:
    for run in runs:
        check_held_whole("a page", int(run.pages["plain"].max(initial=0)), resources.memory)
        yield run


def _batches(runs: Iterator[PageRun], entries: int) -> Generator[tuple[list[PageRun], int], None, None]:
    """Yield a column chunk's pages, about `entries` at a time, with their count, and the dictionary if they use it."""
    dictionary: list[PageRun] = []
    batch: list[PageRun] = []
    count = 0

    def whole(own: list[PageRun]) -> list[PageRun]:
        uses_dictionary = any((run.pages["encoding"] == tables.RLE_DICTIONARY).any() for run in own)
        return [*dictionary, *own] if uses_dictionary else own

    for number, (data, pages) in enumerate(runs):
        if number == 0 and pages["kind"][0] == tables.DICTIONARY_PAGE:
            dictionary, pages = [_decompressed(PageRun(data, pages[:1]))], pages[1:]
        require((pages["kind"] != tables.DICTIONARY_PAGE).all(), Verdict.BAD_DICTIONARY)
        start = 0
        for stop, more in enumerate(pages["entries"].tolist(), 1):
            count += more
            if count >= entries:
                yield whole([*batch, PageRun(data, pages[start:stop])]), count
                batch, count, start = [], 0, stop
        if start < len(pages):
            batch.append(PageRun(data, pages[start:]))
    if batch:
        yield whole(batch), count


def _decompressed(one_page: PageRun) -> PageRun:
    pages = one_page.pages.copy()
    buffers = decompress(pages, pages["codec"] != tables.UNCOMPRESSED)
    return PageRun(np.frombuffer(buffers[0], np.uint8), pages) if buffers else one_page


def _stitched(fragments: Iterator[Column], to_host: Callable[[Column], Column], memory: int) -> Iterator[Column]:
    """Yield the fragments as whole rows. Only a row that lies in several fragments is copied."""
    last: Column | None = None  # rows of which the last may go on
    more: list[Column] = []  # the rest of that row

    def finished() -> Iterator[Column]:
        if last is not None and more:
            if last.rows > 1:
                yield last.slice(0, last.rows - 1)
            yield _one_row([to_host(part) for part in (last.slice(last.rows - 1, last.rows), *more)])
        elif last is not None:
            yield last

    for fragment in fragments:
        lead = fragment.slice(0, 1)
        if len(lead.values):
            require(last is not None, Verdict.BAD_LEVELS)
            more.append(lead)
            check_held_whole("a row", sum(part.nbytes for part in more), memory)
        if fragment.rows > 1:
            yield from finished()
            last, more = fragment.slice(1, fragment.rows), []
    yield from finished()


def _one_row(parts: list[Column]) -> Column:
    from seqtool.compute.join import stack_cells

    # A null or empty row cannot go on.
    require(len(parts[0].values), Verdict.BAD_LEVELS)
    cells = stack_cells(HOST, parts)
    return cells._replace(offsets=np.array([0, len(cells.values)], np.int64))
