"""A column's way through a fused pass: its source, and the operators that move its cells."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from seqtool.compute.move import length_after
from seqtool.compute.steps import Move
from seqtool.data.cell import Cell
from seqtool.data.column import HostArray
from seqtool.data.types import MAX_ROW_CELLS, ColumnType
from seqtool.stages.counters import Step

# A longer chain starts another pass: the GPU keeps each operator's layout in registers.
MAX_OPS = 16
_KEEP_LENGTH = {"Reverse", "Rotate", "Shift", "KeepBefore", "KeepFrom", "KeepAround"}


class RowNumber(NamedTuple):
    """An operand: the row's number in the step's input."""

    name: str = "row()"


# A constant, a column's name, or the row's number.
Number: TypeAlias = int | str | RowNumber


class Op(NamedTuple):
    """An operator of kernels/common/ops.h, as a verb asks for it."""

    name: str
    a: Number = 0
    b: Number = 0
    fill: Cell | None = None
    # From the row's length and the two operands: why it refused the row, and the way out.
    refusal: Callable[[int, int, int], tuple[str, str | None]] | None = None
    drops: bool = True  # the cells that it removes are data, not padding
    refuses_null_rows: bool = False
    # The planner adds these.
    step: Step = Step(0, "")
    column: str = ""

    @property
    def is_measured(self) -> bool:
        """Whether the pass over the lengths has to run it."""
        return self.name not in _KEEP_LENGTH or self.refusal is not None

    @property
    def columns(self) -> list[str]:
        return [number for number in (self.a, self.b) if isinstance(number, str)]

    def __str__(self) -> str:
        numbers = [self.a, self.b] if self.b else [self.a]
        if self.name == "Reverse":
            numbers = []
        words = [number.name if isinstance(number, RowNumber) else repr(number) for number in numbers]
        return f"{self.name}({', '.join(words)})"


class Program(NamedTuple):
    source: str
    type: ColumnType  # of the result. Where that is no sequence, the result is the rows' lengths.
    ops: tuple[Op, ...] = ()
    # Afterwards, rearranges the inside of each cell: a CellMap's parts, and its fill.
    inner: tuple[HostArray, Cell | None] | None = None
    # No cell of the source survives, so it lends only its lengths.
    is_mask: bool = False

    @property
    def measured(self) -> tuple[Op, ...]:
        return tuple(op for op in self.ops if op.is_measured)

    @property
    def reads(self) -> list[str]:
        return [self.source, *(name for op in self.ops for name in op.columns)]

    @property
    def can_fail(self) -> bool:
        return any(op.refusal or op.columns or op.refuses_null_rows for op in self.ops)

    @property
    def can_grow(self) -> bool:
        return self.type.is_sequence and self.inner is None and not self.is_mask

    def lengths(self) -> "Program":
        return Program(self.source, ColumnType(pa.int32()), self.ops)

    def most_cells(self, rows: int, cells: int) -> int:
        """Return a bound on the result's cells, from the source's."""
        if not self.type.is_sequence:
            return rows
        if self.type.length is not None:
            return rows * self.type.length
        longest = min(cells, MAX_ROW_CELLS)
        for name, a, b, *_ in self.ops:
            if not isinstance(a, int) or not isinstance(b, int):
                continue
            if name in ("First", "Last", "Require"):
                longest = min(longest, max(0, b if name == "Require" else a))
            elif name in ("Prepend", "Append"):
                cells, longest = cells + rows * a, longest + a
            elif name in ("FillLeft", "FillRight"):
                cells, longest = cells + rows * (a + b - 1), -(-max(longest, a) // b) * b
            cells = min(cells, rows * longest)
        return cells


def fixed_length_after(length: int | None, ops: tuple[Op, ...]) -> int | None:
    """Return the length that the operators give every row, where all had `length` and the outcome is certain."""
    sizing = [op for op in ops if op.name not in _KEEP_LENGTH]
    if length is None or not sizing:
        return length
    if not all(isinstance(op.a, int) and isinstance(op.b, int) for op in sizing):
        return None
    return length_after(length, [Move(op.name, op.a, op.b) for op in sizing])
