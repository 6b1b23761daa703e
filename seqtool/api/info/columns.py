"""What is counted of one column, in each chunk and in all."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from seqtool.api.info.lengths import count_lengths
from seqtool.data.column import AnyColumn, Column
from seqtool.data.from_arrow import as_column, row_offsets


class Counts(NamedTuple):
    lengths: Counter[int]  # of the rows that are not null
    null_rows: int = 0
    null_cells: int = 0  # cells that are null, or have a null in them
    nans: int = 0
    extremes: tuple[Any, ...] = ()  # the least and the greatest number, where there is one

    def plus(self, other: "Counts") -> "Counts":
        numbers = (self.null_rows + other.null_rows, self.null_cells + other.null_cells, self.nans + other.nans)
        extremes = self.extremes + other.extremes
        return Counts(self.lengths + other.lengths, *numbers, extremes and (min(extremes), max(extremes)))


def count(given: AnyColumn) -> Counts:
    column = as_column(given)
    counts = Counts(Counter(), 0 if column.null_rows is None else int(column.null_rows.sum()))
    if column.type.is_sequence:
        lengths = np.diff(row_offsets(column))
        counts = counts._replace(
            lengths=count_lengths(lengths if column.null_rows is None else lengths[~column.null_rows])
        )
        if column.nulls is not None and column.nulls.size:
            counts = counts._replace(null_cells=int(column.nulls.reshape(len(column.nulls), -1).any(axis=1).sum()))
    return _with_numbers(counts, column) if column.type.is_numeric else counts


def _with_numbers(counts: Counts, column: Column) -> Counts:
    nulls = column.nulls if column.type.is_sequence else column.null_rows
    numbers = column.values if nulls is None else column.values[nulls == 0]
    if numbers.dtype.kind == "f":
        is_nan = np.isnan(numbers)
        if is_nan.any():
            numbers, counts = numbers[~is_nan], counts._replace(nans=int(is_nan.sum()))
    return counts._replace(extremes=(numbers.min().item(), numbers.max().item())) if numbers.size else counts
