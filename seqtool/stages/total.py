"""Adds up all the cells of a column, over the whole stream."""

from collections.abc import Iterator, Mapping

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.data.column import Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.types import ColumnType
from seqtool.errors import DataError
from seqtool.stages.base import Run, StreamStage
from seqtool.stages.tally import Cells, Step


class Total(StreamStage):
    """Gives one row, and no other columns. Null cells count as 0."""

    changes_rows = True

    def __init__(
        self, step: Step, parts: Mapping[str, list[str]], types: Mapping[str, ColumnType], sources: list[str]
    ) -> None:
        """`parts` has, for each written column, the columns whose cells it sums. Those are cut from `sources`."""
        super().__init__(step, [name for names in parts.values() for name in names], types)
        self.parts, self.sources = parts, sources

    def describe(self) -> str:
        return f"{', '.join(map(repr, self.parts))} = sums over all rows"

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        totals = {name: _zeros(kind) for name, kind in self.writes.items()}
        for chunk in chunks:
            for name, parts in self.parts.items():
                for part in parts:
                    with np.errstate(invalid="ignore", over="ignore"):
                        totals[name] += _sum(as_column(chunk.columns[part]))
        for name in self.sources:
            read = run.tally.get((self.step.number, name), Cells()).cells_in
            run.tally[self.step.number, name] = Cells(read, len(totals) // len(self.sources))
        yield Chunk({name: self._column(name, total) for name, total in totals.items()}, 1)

    def _column(self, name: str, total: HostArray) -> Column:
        dtype = self.writes[name].dtype
        if dtype.kind != "f":
            for number in total.flat:
                if not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
                    cause, hint = f"the sum {number} does not fit {dtype}", "Cast the column to a wider type first."
                    raise DataError(cause, hint=hint, column=name, step=str(self.step))
        with np.errstate(over="ignore"):
            return Column.of_array(total.astype(dtype))


def _zeros(kind: ColumnType) -> HostArray:
    shape = (1,) if kind.length is None else (1, kind.length, *kind.cell_shape)
    # Python's integers never overflow.
    return np.zeros(shape, np.float64 if kind.dtype.kind == "f" else object)


def _sum(column: Column) -> HostArray:
    values = column.values if column.nulls is None else np.where(column.nulls, 0, column.values)
    if values.dtype.kind == "f":
        total = values.sum(axis=0, dtype=np.float64, keepdims=True)
    elif values.dtype.itemsize < 8:
        total = values.sum(axis=0, dtype=np.int64, keepdims=True).astype(object)
    else:
        high, low = (half.sum(axis=0, keepdims=True).astype(object) for half in (values >> 32, values & 0xFFFF_FFFF))
        total = high * 2**32 + low
    return np.asarray(total)
