"""Rows of different lengths, as the caller's own arrays."""

import functools
from typing import Any

import numpy as np

from seqtool.api.frameworks import Place
from seqtool.compute.layout import Rows
from seqtool.compute.move import measure
from seqtool.compute.rows import even_offsets, first_unequal_row, length_at, lengths_of
from seqtool.compute.steps import Move
from seqtool.data.column import AnyColumn, ArrowColumn, Column
from seqtool.data.types import MAX_ROW_CELLS, ColumnType
from seqtool.errors import DataError, UsageError


class Ragged:
    """Flat `values`, cut into rows by `lengths`. They are NumPy, CuPy or PyTorch arrays, and `values` is not copied.

    A cell is `values[i]`, of any shape. The lengths are checked, and read only here: changing them later has no effect.
    """

    def __init__(self, values: Any, lengths: Any) -> None:
        self._place = place = Place.of(values)
        with place.working():
            flat, element = place.take_in(values)
            counts = place.take_in(
                np.zeros(0, np.int64) if isinstance(lengths, list | tuple) and not lengths else lengths
            )[0]
            if flat.ndim == 0 or counts.ndim != 1 or counts.dtype.kind not in "iu":
                raise UsageError("a Ragged needs values of at least one axis, and a list of integers as lengths")
            measured = measure(place.device, Rows(len(counts), width=MAX_ROW_CELLS), None, [Move("First", counts, 1)])
            refusal = measured.refusal
            if refusal is not None:
                length = place.device.get(counts[refusal.row : refusal.row + 1])[0]
                raise DataError(f"the length {length} is outside [0, {MAX_ROW_CELLS}]", row=refusal.row)
        if measured.cells[-1] != len(flat):
            raise DataError(f"the lengths add up to {measured.cells[-1]}, and there are {len(flat)} values")
        self._column = Column(ColumnType(element, True, flat.shape[1:]), flat, measured.offsets)

    @functools.cached_property
    def values(self) -> Any:
        """All cells, row after row."""
        return self._place.give_out(self._column.values, self._column.type.element)

    @functools.cached_property
    def offsets(self) -> Any:
        """int64, one more than the rows: row r is `values[offsets[r]:offsets[r + 1]]`. Do not change it."""
        return self._place.give_out(self._column.offsets)

    @functools.cached_property
    def lengths(self) -> Any:
        """int32, one for each row."""
        with self._place.working():
            return self._place.give_out(lengths_of(self._place.device, self._column.offsets))

    def dense(self) -> Any:
        """Return the values in the shape (rows, length, ...), with no copy. All rows must have one length."""
        column, device, rows = self._column, self._place.device, len(self)
        width = column.type.length
        if width is None:
            with self._place.working():
                width = length_at(device, column.offsets, 0) if rows else 0
                row = first_unequal_row(device, column.offsets, even_offsets(device, rows, width))
                if row is not None:
                    cause = f"the row has {length_at(device, column.offsets, row)} cells, but row 0 has {width}"
                    raise DataError(cause, hint="Bring the rows to one length first, with pad --to.", row=row)
        return self._place.give_out(column.values.reshape(rows, width, *column.type.cell_shape), column.type.element)

    def __len__(self) -> int:
        return self._column.rows

    def __repr__(self) -> str:
        return f"<Ragged: {len(self)} rows of {self._column.type}, {len(self._column.values)} cells, on {self._place}>"


def place_of(data: Any) -> Place:
    return data._place if isinstance(data, Ragged) else Place.of(data)


def column_of(data: Any, place: Place) -> Column:
    """Return the column of a Ragged, or of an array whose first axis counts rows. Call it while `working`."""
    if isinstance(data, Ragged):
        if data._place.gpu not in (None, place.gpu):
            raise UsageError(f"the arrays are on different devices: {place} and {data._place}")
        return data._column if data._place.gpu == place.gpu else data._column.map_buffers(place.device.put)
    array, element = place.take_in(data)
    if array.ndim == 0:
        raise UsageError("a column needs an axis of rows, and this is one number")
    kind = ColumnType.of_rows(element, array.shape[1:])
    if kind.length is None:
        return Column(kind, array)
    cells = array.reshape(len(array) * kind.length, *kind.cell_shape)
    return Column(kind, cells, even_offsets(place.device, len(array), kind.length))


def ragged_of(column: Column, place: Place) -> Ragged:
    ragged = Ragged.__new__(Ragged)
    ragged._column, ragged._place = column, place
    return ragged


def for_caller(column: AnyColumn, place: Place) -> Any:
    """Return one array if the type fixes the rows' length, and otherwise a Ragged. Text stays an Arrow array."""
    if isinstance(column, ArrowColumn):
        return column.array
    kind = column.type
    if kind.is_sequence and kind.length is None:
        return ragged_of(column, place)
    shape = (column.rows, *([] if kind.length is None else [kind.length]), *kind.cell_shape)
    return place.give_out(column.values.reshape(shape), kind.element)
