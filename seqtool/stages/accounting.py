"""Runs a stage and counts the cells that it loses, so that no verb can forget to."""

from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

from seqtool.data.chunk import Chunk
from seqtool.stages.base import Run
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Cells, cells_of


def run_counted(stage: Any, context: ChunkContext) -> None:
    """Run a chunk stage, and complete its counts."""
    ledger, number = stage.ledger, stage.step.number
    if ledger is None:
        stage.run(context)
        return
    before, rows = dict(context.columns), context.rows
    # The step's earlier stages may have counted the same columns.
    earlier = {name: context.counters.pop((number, name), None) for name in ledger.sources}
    stage.run(context)
    for name, sources in ledger.columns(stage.needed_after, stage.changes_rows or rows != context.rows).items():
        cells = context.counters.get((number, name))
        if cells is None:
            cells_in = max((cells_of(before[source]) for source in sources if source in before), default=0)
            cells = Cells(cells_in, cells_of(context.columns[name]))
        context.counters[number, name] = cells.with_losses_dropped()
    for name, first in earlier.items():
        if first is not None:
            last = context.counters.get((number, name))
            context.counters[number, name] = first if last is None else first.then(last)


def stream_counted(stage: Any, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
    """Run a stream stage, and complete its counts once it has given all its rows."""
    ledger, number = stage.ledger, stage.step.number
    if ledger is None:
        yield from stage.stream(chunks, run)
        return
    taken, given = _Totals(), _Totals()
    results = given.of(stage.stream(taken.of(chunks), run))
    del chunks
    yield from results
    for name, sources in ledger.columns(stage.needed_after, stage.changes_rows or taken.rows != given.rows).items():
        measured = Cells(max(taken.cells[source] for source in sources), given.cells[name])
        run.counters[number, name] = run.counters.get((number, name), measured).with_losses_dropped()


class _Totals:
    """The rows and cells that have passed a point of a stream."""

    def __init__(self) -> None:
        self.rows = 0
        self.cells: Counter[str] = Counter()

    def of(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        try:
            for chunk in chunks:
                self.rows += chunk.rows
                self.cells.update({name: cells_of(column) for name, column in chunk.columns.items()})
                yield chunk
        finally:
            if isinstance(chunks, Generator):
                chunks.close()
