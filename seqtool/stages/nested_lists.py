"""Finds the shape of nested lists, and turns them into tensor cells and back."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.data.from_arrow import arrow_column, row_offsets
from seqtool.data.nested_lists import first_misfit, inner_lengths
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.stages.base import Aggregate, ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.stages.fields import arrow_on_host
from seqtool.stages.nulls import null_rows_of

RAGGED_HINT = "Ragged lists can only be moved, and written to Parquet, Arrow or JSON. explode makes a row of each."


class Seen(TypedDict):
    sizes: list[int | None]  # of the first list along each inner axis
    is_ragged: bool


class InnerShape(Aggregate[Seen]):
    """Finds the shape of a column's cells. The fact is None where they may be ragged and are, or where there is none.

    Cells that must have one shape are read only up to the first, since the main pass checks them all.
    """

    ends_early = True

    def __init__(self, step: Step, fact: str, column: str, axes: int, may_be_ragged: bool) -> None:
        super().__init__(step, fact, [column])
        self._axes, self._may_be_ragged = axes, may_be_ragged

    def describe(self) -> str:
        return f"find the shape of the cells of {self.columns[0]!r}"

    def partial(self, chunk: Chunk) -> Seen:
        seen = Seen(sizes=[], is_ragged=False)
        for lengths, _ in inner_lengths(as_arrow(chunk.columns[self.columns[0]]), self._axes):
            lengths = lengths[lengths >= 0]
            seen["sizes"].append(int(lengths[0]) if len(lengths) else None)
            seen["is_ragged"] |= bool((lengths != lengths[:1]).any())
        return seen

    def merge(self, states: Iterable[Seen]) -> Seen:
        seen = Seen(sizes=[None] * self._axes, is_ragged=False)
        for state in states:
            pairs = list(zip(seen["sizes"], state["sizes"], strict=True))
            seen["is_ragged"] |= state["is_ragged"] or any(None not in pair and pair[0] != pair[1] for pair in pairs)
            seen["sizes"] = [later if first is None else first for first, later in pairs]
            if self.is_final(seen):
                break
        return seen

    def is_final(self, state: Seen) -> bool:
        return state["is_ragged"] if self._may_be_ragged else None not in state["sizes"]

    def finish(self, state: Seen) -> Mapping[str, Any]:
        if self._may_be_ragged and (state["is_ragged"] or not all(state["sizes"])):
            return {self.name: None}
        # Parquet has no fixed size of 0, so an axis without any list gets 1.
        return {self.name: tuple(1 if size is None else size for size in state["sizes"])}


class HasLength(Aggregate[bool | None]):
    """Finds whether all of a column's rows but the null ones have this length. The fact is None if there are none."""

    ends_early = True

    def __init__(self, step: Step, fact: str, column: str, length: int) -> None:
        super().__init__(step, fact, [column])
        self._length = length

    def describe(self) -> str:
        return f"find whether all rows of {self.columns[0]!r} have the length {self._length}"

    def partial(self, chunk: Chunk) -> bool | None:
        column = chunk.columns[self.columns[0]]
        lengths, null_rows = np.diff(row_offsets(column)), null_rows_of(column)
        lengths = lengths if null_rows is None else lengths[~null_rows]
        return bool((lengths == self._length).all()) if len(lengths) else None

    def merge(self, states: Iterable[bool | None]) -> bool | None:
        found = None
        for state in states:
            if self.is_final(state):
                return state
            found = found or state
        return found

    def is_final(self, state: bool | None) -> bool:
        return state is False


class Relist(ChunkStage):
    """Gives nested lists the type of tensor cells, or the reverse. The values are shared."""

    def __init__(self, step: Step, name: str, kind: ColumnType) -> None:
        super().__init__(step, [name], {name: kind})
        self.name, self.kind = name, kind

    def push_projection(self, needed: list[str]) -> list[str] | None:
        return super().push_projection(needed) if self.name in needed else None

    def describe(self) -> str:
        return f"read {self.name!r} as {self.kind}"

    def estimate_bytes(self, rows: int, cells: dict[str, int]) -> int:
        # Only the inner lists' offsets are made.
        return 16 * cells.get(self.name, 0)

    def run(self, context: ChunkContext) -> None:
        array = arrow_on_host(context, self.name)
        misfit = None if self.kind.is_dictionary else first_misfit(array, self.kind.cell_shape)
        if misfit is not None:
            row, length, size = misfit
            cause = f"an inner list has the length {length}, and the first has {size}, so they form no tensor"
            raise context.error(self.step, row, self.name, cause, RAGGED_HINT)
        context[self.name] = arrow_column(array, self.kind)
