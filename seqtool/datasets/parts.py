"""Decides where an output's parts end. The cuts follow from the rows alone, never from how they were chunked."""

from collections.abc import Iterator, Sequence

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.data.from_arrow import as_column, row_offsets

# The rows of the open part, or None where the next part begins. Rows always follow a None.
Pieces = Iterator[Chunk | None]


class ByRows:
    """End a part after so many rows."""

    def __init__(self, limit: int) -> None:
        self._limit = self._left = limit

    def cut(self, chunk: Chunk) -> Pieces:
        start = 0
        while start < chunk.rows:
            if not self._left:
                self._left = self._limit
                yield None
            stop = min(chunk.rows, start + self._left)
            self._left -= stop - start
            yield chunk.slice(start, stop)
            start = stop


class ByCellsBetweenRows:
    """End a part before the row that would take one of the sequence columns past the limit."""

    def __init__(self, limit: int, names: Sequence[str]) -> None:
        self._limit = limit
        self._cells = dict.fromkeys(names, 0)  # in the open part

    def cut(self, chunk: Chunk) -> Pieces:
        offsets = {name: row_offsets(chunk.columns[name]) for name in self._cells}
        start = 0
        while start < chunk.rows:
            stop = chunk.rows
            for name, own in offsets.items():
                end = min(int(own[-1]), int(own[start]) + max(0, self._limit - self._cells[name]))
                stop = min(stop, int(np.searchsorted(own, end, side="right")) - 1)
            if stop == start:
                if any(self._cells.values()):
                    self._cells = dict.fromkeys(self._cells, 0)
                    yield None
                    continue
                stop += 1
            for name, own in offsets.items():
                self._cells[name] += int(own[stop] - own[start])
            yield chunk.slice(start, stop)
            start = stop


class ByExactCells:
    """Cut one sequence column after so many cells, inside a row if need be. Empty rows stay with the earlier part."""

    def __init__(self, limit: int, name: str) -> None:
        self._limit = self._left = limit
        self._name = name

    def cut(self, chunk: Chunk) -> Pieces:
        column, offsets = as_column(chunk.columns[self._name]), row_offsets(chunk.columns[self._name])
        first_row = first_cell = 0
        while first_row < chunk.rows:
            end = min(int(offsets[-1]), first_cell + self._left)
            next_row = int(np.searchsorted(offsets, end, side="right")) - 1
            stop = next_row + 1 if offsets[next_row] < end else next_row
            if stop > first_row:
                piece = column.cells_between(first_cell, end)._replace(
                    type=column.type.with_length(None),
                    offsets=offsets[first_row : stop + 1].clip(first_cell, end) - first_cell,
                    null_rows=None if column.null_rows is None else column.null_rows[first_row:stop],
                )
                yield Chunk({self._name: piece}, stop - first_row, chunk.origin.slice(first_row, stop))
            self._left -= end - first_cell
            first_row, first_cell = next_row, end
            if first_row < chunk.rows:
                self._left = self._limit
                yield None
