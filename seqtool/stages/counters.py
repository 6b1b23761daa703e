"""What each step did to each column's cells."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from seqtool.data.column import AnyColumn, Column
from seqtool.data.from_arrow import row_offsets
from seqtool.data.types import ColumnType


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

    def then(self, later: "Cells") -> "Cells":
        """Return the counts of this work and the next on the same cells."""
        return Cells(self.cells_in, later.cells_out, self.dropped + later.dropped, self.padding + later.padding)

    def with_losses_dropped(self) -> "Cells":
        """Return the counts in which all cells that went in and did not come out are dropped."""
        return self._replace(dropped=max(self.dropped, self.cells_in + self.padding - self.cells_out))


class Ledger(NamedTuple):
    """What the planner knows of a stage's columns, by which the stage is counted for."""

    sources: Mapping[str, Sequence[str]]  # of each written column's cells
    hidden: Collection[str]  # the columns that only stages see

    def countable(
        self,
        names: Iterable[str],
        before: Mapping[str, ColumnType],
        writes: Mapping[str, ColumnType],
        rows_change: bool,
    ) -> dict[str, list[str]]:
        """Return those of these results that may have lost cells, each with the sources to compare it with."""
        after = {**before, **writes}
        kinds = {name: after[name] for name in names if name in after and name not in self.hidden}
        # Lost rows show in the sequences, or else in the other columns.
        counts_rows = rows_change and not any(kind.is_sequence for kind in kinds.values())
        countable = {}
        for name, kind in kinds.items():
            sources = [source for source in self.sources.get(name, [name]) if source in before]
            sources = [source for source in sources if before[source].is_sequence == kind.is_sequence]
            if sources and (kind.is_sequence or counts_rows):
                countable[name] = sources
        return countable


# By the step's number and the column's name after the step.
Counters: TypeAlias = dict[tuple[int, str], Cells]
# In place of a name: the counts are of rows, and `dropped` are those of which the result has nothing.
ROWS = "\0rows"


def cells_of(column: AnyColumn) -> int:
    """Return the number of a column's cells. One that is no sequence has one for each row."""
    if isinstance(column, Column):
        return len(column.values)
    return int(row_offsets(column)[-1]) if column.type.is_sequence else len(column.array)


def add_counters(total: Counters, part: Counters) -> None:
    for key, cells in part.items():
        total[key] = total[key].plus(cells) if key in total else cells
