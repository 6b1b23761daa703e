import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.compute.end_sums import sum_ends
from seqtool.compute.exact_sums import add_sums, numbers_of, sum_words
from seqtool.compute.rows import length_at
from seqtool.data.chunk import Chunk
from seqtool.data.column import Column, HostArray
from seqtool.data.types import ColumnType
from seqtool.devices.cpu import HOST
from seqtool.errors import DataError, UsageError
from seqtool.options.kinds import COUNT, FLAG, option
from seqtool.plan.planner import Planner
from seqtool.stages.base import AtOnceStage, ChunkStage, Run
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Cells, Step
from seqtool.verbs.base import ColumnVerb, Example
from seqtool.verbs.unpad import too_short


class GatherPad(ColumnVerb):
    """Sum the end cells of all rows, which is the gradient of pad's fills.

    The result is one row, with COL_before and COL_after, each one cell of the column's type. Sums are exact: that of
    floats is rounded once, and that of integers is an error if it does not fit. Nulls count as 0.
    """

    name = "gather-pad"
    examples = (
        Example("gather-pad --before 1 --after 1", {"x": [[1, 7, 2], [10, 20]]}, {"x_before": [11], "x_after": [22]}),
    )

    before: int = option(COUNT, "Sum this many cells at the start of each row.", default=0)
    after: int = option(COUNT, "Sum this many at the end.", default=0)
    combine: bool = option(FLAG, "Write the total of both, as COL.", default=False)

    def plan(self, planner: Planner) -> None:
        names = self.select(planner)
        for name in names:
            kind = planner.types[name]
            if not kind.is_numeric or kind.dtype.kind == "b":
                raise UsageError(f"only numbers can be summed, and this is {kind}", hint="cast can help.", column=name)
        summed = [Summed(name, planner.types[name], planner.hidden(f"sums of {name}")) for name in names]
        refusal = functools.partial(too_short, before=self.before, after=self.after)
        planner.add(SumEnds(planner.step, summed, self.before, self.after, refusal), hidden=True)
        planner.keep_only([], "gather-pad gives only sums over all rows")
        total = Total(planner.step, summed, self.combine)
        planner.add(total, {name: [] for name in total.writes})


_WORDS = ColumnType(pa.uint64(), is_sequence=True)


class Summed(NamedTuple):
    name: str
    type: ColumnType
    sums: str  # the hidden column that holds a chunk's

    @property
    def words(self) -> int:
        """The size of the sums of both ends."""
        return 2 * self.type.cell_elements * sum_words(self.type.dtype)


class SumEnds(ChunkStage):
    """Adds up each chunk's end cells on the device, as one row. `Total` then adds up those sums."""

    scope = "dataset"
    changes_rows = True

    def __init__(
        self, step: Step, summed: Sequence[Summed], before: int, after: int, refusal: Callable[[int], tuple[str, str]]
    ) -> None:
        """`refusal` gives the cause and the way out, from the length of a row that is too short."""
        super().__init__(step, [column.name for column in summed], {column.sums: _WORDS for column in summed})
        self.summed, self.before, self.after, self._refusal = summed, before, after, refusal

    def describe(self) -> str:
        return f"sum the first {self.before} and the last {self.after} cells of {', '.join(map(repr, self.reads))}"

    def most_cells(self, name: str, rows: int, cells: Mapping[str, int]) -> int:
        return next(column.words for column in self.summed if column.sums == name)

    def run(self, context: ChunkContext) -> None:
        device, sums, statuses = context.device, {}, {}
        for name, _, target in self.summed:
            sums[target], statuses[name] = sum_ends(device, context[name], self.before, self.after)
            context.count(self.step, name, len(context[name].values), 0)
        bad_rows = {name: status.fault() for name, status in statuses.items()}
        faults = [(row, name) for name, row in bad_rows.items() if row is not None]
        if faults:
            row, name = min(faults, key=lambda fault: fault[0])
            raise context.error(self.step, row, name, *self._refusal(length_at(device, context[name].offsets, row)))
        context.take_rows(np.arange(min(context.rows, 1)), [])
        for target, words in sums.items():
            context[target] = Column(_WORDS, words, np.array([0, len(words)]))


class Total(AtOnceStage):
    """Gives one row, and no other columns."""

    changes_rows = True

    def __init__(self, step: Step, summed: Sequence[Summed], combines: bool) -> None:
        self.summed, self.suffixes = summed, [""] if combines else ["_before", "_after"]
        cells = {column.name: ColumnType.of_rows(column.type.element, column.type.cell_shape) for column in summed}
        writes = {name + suffix: kind for name, kind in cells.items() for suffix in self.suffixes}
        super().__init__(step, [column.sums for column in summed], writes)

    def describe(self) -> str:
        return f"{', '.join(map(repr, self.writes))} = sums over all rows"

    def at_once(self, context: ChunkContext) -> Chunk:
        return self._total([context])

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        total = self._total(ChunkContext(chunk, HOST) for chunk in chunks)
        for column in self.summed:
            read = run.counters.get((self.step.number, column.name), Cells()).cells_in
            run.counters[self.step.number, column.name] = Cells(read, len(self.suffixes))
        yield total

    def _total(self, contexts: Iterable[ChunkContext]) -> Chunk:
        totals = [np.zeros(column.words, np.uint64) for column in self.summed]
        for context in contexts:
            for column, total in zip(self.summed, totals, strict=True):
                add_sums(total, context.on_host(column.sums).values, column.type.dtype)
        columns = {}
        for (name, kind, _), total in zip(self.summed, totals, strict=True):
            ends = total.reshape(2, len(total) // 2)
            if len(self.suffixes) == 1:
                add_sums(ends[0], ends[1], kind.dtype)
            for suffix, sums in zip(self.suffixes, ends, strict=False):
                numbers = numbers_of(sums, kind.dtype).reshape(1, *kind.cell_shape)
                columns[name + suffix] = self._column(name + suffix, numbers)
        return Chunk(columns, 1)

    def _column(self, name: str, total: HostArray) -> Column:
        dtype = self.writes[name].dtype
        if dtype.kind != "f":
            for number in total.flat:
                if not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
                    cause, hint = f"the sum {number} does not fit {dtype}", "Cast the column to a wider type first."
                    raise DataError(cause, hint=hint, column=name, step=str(self.step))
        return Column.of_array(total.astype(dtype))
