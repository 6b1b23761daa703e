"""Reads one list column directly: whole row groups at once, or a huge one by pages."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seqtool.data.column import Column, HostArray
from seqtool.data.limits import ALWAYS_HELD_BYTES, check_held_whole
from seqtool.devices.cpu import Cpu
from seqtool.errors import DataError
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.decode import Fragment, decode_on_cpu, in_cells, whole_groups
from seqtool.formats.parquet.faults import LeftToPyarrow, Verdict, check
from seqtool.formats.parquet.nesting import NumberLists
from seqtool.formats.parquet.pages import WINDOW_BYTES, Allocate, PageRun, page_runs
from seqtool.runtime.resources import Resources
from seqtool.storage.source import Source

SMALLEST_WINDOW = 4 << 10
# While the CPU decodes values it also holds their pages, as they are stored and decompressed.
CPU_COPIES = 2


class Chunks(NamedTuple):
    """A leaf's chunks in some row groups of one file."""

    source: Source
    facts: HostArray
    rows: HostArray  # of each


class DirectReader(NamedTuple):
    lists: NumberLists
    resources: Resources

    def read(self, parts: Sequence[Chunks]) -> Column:
        """The parts' rows, one after another."""

        def runs(allocate: Allocate) -> Iterator[PageRun]:
            first = 0
            for source, facts, _ in parts:
                yield from page_runs(source, facts, allocate, WINDOW_BYTES, first)
                first += len(facts)

        rows = np.concatenate([part.rows for part in parts])
        entries = sum(sum(part.facts["entries"].tolist()) for part in parts)
        return whole_groups(self._decode(runs, entries, sum(rows.tolist())), rows)

    def stream(self, chunk: Chunks, nbytes: int, streams: int) -> Iterator[Column]:
        """One chunk's rows, as one of several streams that share `nbytes` at a time."""
        resources, rows = self.resources, int(chunk.rows[0])
        window = min(WINDOW_BYTES, max(SMALLEST_WINDOW, nbytes // streams))
        runs = page_runs(chunk.source, chunk.facts, resources.buffers.empty, window)
        fragments = resources.map(
            lambda batch: self._decode(lambda _: batch[0], batch[1], rows).elements,
            _batches(runs, max(1, nbytes // streams // self.lists.width)),
            lambda batch: batch[1] * self.lists.width * streams * (CPU_COPIES if resources.offload is None else 1),
        )
        with contextlib.closing(fragments):
            for column in _stitched(fragments, self._to_host, resources.memory):
                check(Verdict.WRONG_ROWS if (rows := rows - column.rows) < 0 else Verdict.SOUND)
                yield in_cells(column)
        check(Verdict.WRONG_ROWS if rows else Verdict.SOUND)

    def _decode(self, runs: Callable[[Allocate], Iterable[PageRun]], entries: int, most_rows: int) -> Fragment:
        buffers, offload = self.resources.buffers, self.resources.offload
        if entries * self.lists.width > max(self.resources.window_bytes, ALWAYS_HELD_BYTES):
            # One page of runs can stand for any number of values. pyarrow takes it bit by bit.
            raise LeftToPyarrow
        if offload is not None and offload.is_worth(entries * self.lists.width):
            from seqtool.formats.parquet.gpu_decode import decode_on_gpu

            # The first reads overlap the GPU's start. Later ones go straight to pinned memory.
            early = None if offload.started.done() else list(runs(buffers.empty))
            if (gpu := offload.gpu()) is not None:
                # The CPU has the last word on what the GPU refuses, and more memory.
                with contextlib.suppress(DataError, MemoryError), gpu.working():
                    pages = runs(gpu.pinned.empty) if early is None else early
                    return decode_on_gpu(gpu, self.lists, pages, most_rows, offload.trusts_input)
        return decode_on_cpu(Cpu(buffers), self.lists, map(self._affordable, runs(buffers.empty)), most_rows)

    def _affordable(self, run: PageRun) -> PageRun:
        check_held_whole("a page", int(run.pages["plain"].max(initial=0)), self.resources.memory)
        return run

    def _to_host(self, column: Column) -> Column:
        if not column.is_on_device or (offload := self.resources.offload) is None:
            return column
        with (device := offload.started.result()).working():
            return column.map_buffers(device.get)


def _batches(runs: Iterator[PageRun], entries: int) -> Generator[tuple[list[PageRun], int], None, None]:
    """One chunk's pages, about `entries` at a time, each time behind the dictionary, and how many they have."""
    dictionary: list[PageRun] = []
    batch: list[PageRun] = []
    count = 0
    for number, (data, pages) in enumerate(runs):
        if number == 0 and pages["kind"][0] == tables.DICTIONARY_PAGE:
            dictionary, pages = [PageRun(data, pages[:1])], pages[1:]
        if (pages["kind"] == tables.DICTIONARY_PAGE).any():
            check(Verdict.BAD_DICTIONARY)
        start = 0
        for stop, more in enumerate(pages["entries"].tolist(), 1):
            if (count := count + more) >= entries:
                yield [*dictionary, *batch, PageRun(data, pages[start:stop])], count
                batch, count, start = [], 0, stop
        if start < len(pages):
            batch.append(PageRun(data, pages[start:]))
    if batch:
        yield [*dictionary, *batch], count


def _stitched(fragments: Iterator[Column], to_host: Callable[[Column], Column], memory: int) -> Iterator[Column]:
    """Whole rows. Only a row that lies in several fragments is copied."""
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
        if len((lead := fragment.slice(0, 1)).values):
            check(Verdict.BAD_LEVELS if last is None else Verdict.SOUND)
            more.append(lead)
            check_held_whole("a row", sum(part.nbytes for part in more), memory)
        if fragment.rows > 1:
            yield from finished()
            last, more = fragment.slice(1, fragment.rows), []
    yield from finished()


def _one_row(parts: list[Column]) -> Column:
    # A null or empty row cannot go on.
    check(Verdict.SOUND if len(parts[0].values) else Verdict.BAD_LEVELS)
    values, nulls = np.concatenate([part.values for part in parts]), None
    if any(part.nulls is not None for part in parts):
        nulls = np.concatenate([np.zeros(len(it.values), np.uint8) if it.nulls is None else it.nulls for it in parts])
    return Column(parts[0].type, values, np.array([0, len(values)], np.int64), None, nulls)
