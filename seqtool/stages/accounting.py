"""Runs a stage and counts the cells that it loses, so that no verb can forget to."""

import contextlib
from collections import Counter
from collections.abc import Generator, Iterator, Mapping

from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn
from seqtool.data.types import ColumnType
from seqtool.runtime.parallel import closing_source
from seqtool.stages.base import ChunkStage, Run, StreamStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import ROWS, Cells, Counters, Ledger, cells_of


def run_counted(stage: ChunkStage, context: ChunkContext) -> None:
    """Run a chunk stage, and complete its counts."""
    ledger, number = stage.ledger, stage.step.number
    if ledger is None:
        stage.run(context)
        return
    # Rows change in a new dict of columns, so of this one only the sources may be overwritten.
    columns = context.columns
    before = {name: columns[name] for sources in ledger.sources.values() for name in sources if name in columns}
    rows = context.rows
    # The step's earlier stages may have counted the same columns.
    earlier = {name: context.counters.pop((number, name), None) for name in stage.writes}
    stage.run(context)
    if stage.only_removes:
        context.count(stage.step, ROWS, rows, context.rows, rows - context.rows)
    rows_change = stage.changes_rows or rows != context.rows
    if rows_change:
        before, names = columns | before, stage.needed_after
    else:
        names = [name for name in stage.writes if name in context.columns]
    for name, sources in ledger.countable(names, _types(before), stage.writes, rows_change).items():
        cells = context.counters.get((number, name))
        if cells is None:
            cells = Cells(max(cells_of(before[source]) for source in sources), cells_of(context.columns[name]))
        context.counters[number, name] = cells.with_losses_dropped()
    for name, first in earlier.items():
        if first is not None:
            last = context.counters.get((number, name))
            context.counters[number, name] = first if last is None else first.then(last)


class StreamAccount:
    """Runs a stream stage, and measures what it has done to the cells so far, since a later `head` may stop it."""

    def __init__(self, stage: StreamStage) -> None:
        self._stage = stage
        self._taken, self._given = _Totals(), _Totals()
        self.measured: Counters = {}

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        stage = self._stage
        if stage.ledger is None:
            yield from stage.stream(chunks, run)
            return
        results = self._given.of(stage.stream(self._taken.of(chunks), run))
        del chunks
        with contextlib.closing(results):
            for chunk in results:
                if not stage.counts_as_it_goes:
                    self._measure(stage.ledger)
                yield chunk
        self._measure(stage.ledger)

    def _measure(self, ledger: Ledger) -> None:
        stage, taken, given = self._stage, self._taken, self._given
        rows_change = stage.changes_rows or taken.rows != given.rows
        names = [name for name in stage.needed_after if rows_change or name in stage.writes]
        measured = {(stage.step.number, ROWS): Cells(taken.rows, given.rows)} if stage.only_removes else {}
        for name, sources in ledger.countable(names, taken.types, stage.writes, rows_change).items():
            cells = Cells(max(taken.cells[source] for source in sources), given.cells[name])
            # Cells that all came through are left to the step's other stages, which would count them again.
            if rows_change or cells.cells_in != cells.cells_out:
                measured[stage.step.number, name] = cells
        self.measured = measured


class _Totals:
    """The rows and cells that have passed a point of a stream."""

    def __init__(self) -> None:
        self.rows = 0
        self.cells: Counter[str] = Counter()
        self.types: dict[str, ColumnType] = {}

    def of(self, chunks: Iterator[Chunk]) -> Generator[Chunk, None, None]:
        with closing_source(chunks):
            for chunk in chunks:
                self.rows += chunk.rows
                self.cells.update({name: cells_of(column) for name, column in chunk.columns.items()})
                self.types = self.types or _types(chunk.columns)
                yield chunk


def _types(columns: Mapping[str, AnyColumn]) -> dict[str, ColumnType]:
    return {name: column.type for name, column in columns.items()}
