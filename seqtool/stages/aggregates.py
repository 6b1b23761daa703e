"""The aggregates that the planner and the shards ask for."""

from collections.abc import Iterable, Mapping

from seqtool.data.chunk import Chunk
from seqtool.data.from_arrow import as_column
from seqtool.stages.base import Aggregate
from seqtool.stages.counters import Step
from seqtool.stages.fused import Fused
from seqtool.stages.program import Program


class Longest(Aggregate[dict[str, int]]):
    """Finds the longest row of each program's result, without moving a cell."""

    def __init__(self, step: Step, programs: Mapping[str, Program]) -> None:
        lengths = Fused(step)
        for name, program in programs.items():
            lengths.assign(step, name, program.lengths())
        super().__init__(step, f"longest {list(programs)}", programs, [lengths])

    def describe(self) -> str:
        return "find the longest row"

    def partial(self, chunk: Chunk) -> dict[str, int]:
        return {name: int(as_column(chunk.columns[name]).values.max(initial=0)) for name in self.columns}

    def merge(self, states: Iterable[dict[str, int]]) -> dict[str, int]:
        longest = dict.fromkeys(self.columns, 0)
        for state in states:
            longest = {name: max(length, state.get(name, 0)) for name, length in longest.items()}
        return longest

    def finish(self, state: dict[str, int]) -> dict[str, int]:
        return state


class RowCount(Aggregate[int]):
    def __init__(self, level: int) -> None:
        """Count the rows after `level` stages that change the rows."""
        super().__init__(Step(0, "counting"), f"rows {level}")

    def describe(self) -> str:
        return "count the rows"

    def partial(self, chunk: Chunk) -> int:
        return chunk.rows

    def merge(self, states: Iterable[int]) -> int:
        return sum(states)
