"""What each step did to each column's cells."""

from typing import NamedTuple, TypeAlias

from seqtool.data.column import AnyColumn, Column
from seqtool.data.from_arrow import row_offsets


class Step(NamedTuple):
    """A verb's place in the chain. Number 0 is what happens on reading."""

    number: int
    verb: str

    def __str__(self) -> str:
        return f"step {self.number} ({self.verb})" if self.number else self.verb


class Cells(NamedTuple):
    cells_in: int = 0
    cells_out: int = 0
    dropped: int = 0  # data that was cut or filtered away, which padding is not
    padding: int = 0  # added to fill rows up

    def plus(self, other: "Cells") -> "Cells":
        return Cells(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


# By the step's number and the column's name after the step.
Counters: TypeAlias = dict[tuple[int, str], Cells]


def cells_of(column: AnyColumn) -> int:
    """A column that is no sequence has one for each row."""
    if isinstance(column, Column):
        return len(column.values)
    return int(row_offsets(column)[-1]) if column.type.is_sequence else len(column.array)


def add_counters(total: Counters, part: Counters) -> None:
    for key, cells in part.items():
        total[key] = total[key].plus(cells) if key in total else cells
