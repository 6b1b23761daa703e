from collections.abc import Sequence

import numpy as np

from seqtool.compute.layout import Status
from seqtool.compute.rows import even_offsets
from seqtool.compute.sample import SCRATCH_BYTES, Draw, sample
from seqtool.data.column import Column
from seqtool.data.types import ColumnType, limits
from seqtool.errors import UsageError, shell_word
from seqtool.options.kinds import COLUMN, FLAG, INTEGER, NAME, POSITIVE, SEED, list_of, option
from seqtool.plan.planner import Planner
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.verbs.base import Example, Verb


class Sample(Verb):
    """Draw distinct random integers for each row, such as a recommender's negatives.

    Every choice and every order is equally likely. The numbers have the type of --not-in where that holds the range,
    and else int64. It is an error if a row leaves too few to draw from.
    """

    name = "sample"
    examples = (
        Example(
            "sample --range 1,4 --count 1 --not-in item --as other",
            {"item": [[1, 2], [3, 1, 9]]},
            {"item": [[1, 2], [3, 1, 9]], "other": [[3], [2]]},
        ),
    )

    range: Sequence[int] = option(list_of(INTEGER)._replace(metavar="LO,HI"), "From LO up to, but without, HI.")
    count: int = option(POSITIVE, "How many for each row.")
    not_in: str | None = option(COLUMN, "Draw none of the integers that the row has in this column.")
    as_: str = option(NAME, "The new column.")
    seed: int = option(SEED, "Chooses the numbers.", default=0)
    replace: bool = option(FLAG, "Let a new column replace one of its name.", default=False)

    def check(self) -> None:
        self.require("range", "count", "as_")
        if len(self.range) != 2:
            raise UsageError(f"--range takes two numbers, LO,HI, not {len(self.range)}")
        low, high = self.range
        if high - low < self.count:
            raise UsageError(f"--range {low},{high} has {max(high - low, 0)} integers, fewer than --count {self.count}")

    def plan(self, planner: Planner) -> None:
        (low, high), dtype = self.range, np.dtype(np.int64)
        if self.not_in is not None:
            kind = planner.find(self.not_in)
            if not kind.is_integer or kind.cell_shape:
                hint = (
                    None if kind.is_numeric else f"Give it ids first: categorify -c {shell_word(self.not_in)} then ..."
                )
                cause = f"--not-in needs integers, or a list of them, and this is {kind}"
                raise UsageError(cause, hint=hint, column=self.not_in)
            least, most = limits(kind.dtype)
            dtype = kind.dtype if least <= low and high - 1 <= most else dtype
        stream = planner.annotations.next_draw(f"sample:{self.as_}", replaces_column=planner.has(self.as_))
        target, draw = planner.new_name(self.as_, self.replace), Draw(low, high, self.count, dtype)
        stage = SampleStage(planner.step, draw, self.not_in, target, self.seed, stream)
        planner.add(stage, {target: []}, drops=False)


class SampleStage(ChunkStage):
    scope = "numbered"

    def __init__(self, step: Step, draw: Draw, not_in: str | None, target: str, seed: int, stream: str) -> None:
        kind = ColumnType.of_array(draw.dtype, (draw.size,))
        super().__init__(step, [] if not_in is None else [not_in], {target: kind})
        self.draw, self.not_in, self.target, self.seed, self.stream = draw, not_in, target, seed, stream

    def push_projection(self, needed: list[str]) -> list[str] | None:
        return super().push_projection(needed) if self.target in needed else None

    def describe(self) -> str:
        besides = "" if self.not_in is None else f", none of them in {self.not_in!r}"
        return f"{self.target!r} = {self.draw.size} distinct integers of [{self.draw.low}, {self.draw.high}){besides}"

    def estimate_bytes(self, rows: int, cells: dict[str, int]) -> int:
        numbers = rows * self.draw.size + sum(cells.get(name, rows) for name in self.reads)
        return SCRATCH_BYTES * min(numbers, self.draw.high - self.draw.low) + super().estimate_bytes(rows, cells)

    def run(self, context: ChunkContext) -> None:
        device, draw, status = context.device, self.draw, Status(context.device, 1)
        rows, key = range(context.start, context.start + context.rows), context.random_key(self.seed, self.stream)
        values = sample(device, draw, key, rows, self._excluded(context), status)
        row = status.fault()
        if row is not None:
            cause = f"the row leaves fewer than --count {draw.size} integers of --range {draw.low},{draw.high}"
            raise context.error(self.step, row, self.not_in, cause, "Lower --count, or widen --range.")
        context[self.target] = Column(self.writes[self.target], values, even_offsets(device, context.rows, draw.size))
        context.count(self.step, self.target, 0, len(values))

    def _excluded(self, context: ChunkContext) -> Column | None:
        """Return the column of --not-in as a sequence."""
        column = None if self.not_in is None else context[self.not_in]
        if column is None or column.offsets is not None:
            return column
        nulls = None if column.null_rows is None else context.device.put(column.null_rows)
        return column._replace(offsets=even_offsets(context.device, context.rows, 1), nulls=nulls)
