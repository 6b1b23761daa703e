"""Rows of different lengths, as the caller's own arrays."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from seqtool.api.frameworks import Place, needs_gradient
from seqtool.api.row_lists import is_sequence, joined_rows
from seqtool.compute.columns import take_rows
from seqtool.compute.layout import Rows
from seqtool.compute.move import measure
from seqtool.compute.rows import even_offsets, first_unequal_row, length_at, lengths_of
from seqtool.compute.steps import Move
from seqtool.data.column import AnyColumn, ArrowColumn, Column, HostArray
from seqtool.data.types import MAX_ROW_CELLS, ColumnType
from seqtool.errors import DataError, UsageError


class Ragged:
    """Flat `values`, cut into rows by `lengths`. They are NumPy, CuPy or PyTorch arrays, and `values` is not copied.

    A cell is `values[i]`, of any shape. The lengths are checked, and read only here: changing them later has no effect.
    `ragged[i]` is a row, and a slice, a list of rows or a mask gives a Ragged.
    """

    def __init__(self, values: Any, lengths: Any) -> None:
        self._place = place = Place.of(values)
        if place.is_torch and (values.requires_grad or values.is_contiguous()):
            self.values = values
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

    @classmethod
    def from_rows(cls, rows: Iterable[Any]) -> "Ragged":
        """Join lists, arrays or tensors, of one type and with cells of one shape. The values are in their library."""
        return cls(*joined_rows(list(rows)))

    @classmethod
    def from_offsets(cls, values: Any, offsets: Any) -> "Ragged":
        """Make row r of `values[offsets[r]:offsets[r + 1]]`. The offsets run from 0 to `len(values)`."""
        bounds = _on_host(offsets)
        if bounds.ndim != 1 or not len(bounds) or bounds.dtype.kind not in "iu":
            raise UsageError("a Ragged needs a list of integers as offsets, with one more than there are rows")
        if bounds[0] != 0 or (is_sequence(values) and bounds[-1] != len(values)):
            cause = f"the offsets run from {bounds[0]} to {bounds[-1]}, and must run from 0 to the {len(values)} values"
            raise DataError(cause, hint="For a part of the values, give values[o[0]:o[-1]] and o - o[0].")
        for row in np.flatnonzero(bounds[1:] < bounds[:-1])[:1].tolist():
            raise DataError(f"the offsets fall from {bounds[row]} to {bounds[row + 1]}", row=row)
        return cls(values, np.diff(bounds))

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
        return self.values.reshape(rows, width, *column.type.cell_shape)

    def to_nested(self) -> Any:
        """Return a jagged `torch.nested` tensor that shares the values."""
        import importlib

        torch = importlib.import_module("torch")
        parts = (part if self._place.is_torch else torch.from_dlpack(part) for part in (self.values, self.offsets))
        return torch.nested.nested_tensor_from_jagged(*parts)

    def tolist(self) -> list[Any]:
        cells = self.values.tolist()
        return [cells[start:stop] for start, stop in itertools.pairwise(self._host_offsets.tolist())]

    def __len__(self) -> int:
        return self._column.rows

    def __iter__(self) -> Iterator[Any]:
        return (self.values[start:stop] for start, stop in itertools.pairwise(self._host_offsets.tolist()))

    def __getitem__(self, rows: Any) -> Any:
        offsets = self._host_offsets
        if isinstance(rows, slice) and rows.step in (None, 1):
            span = range(len(self))[rows]
            bounds = offsets[span.start : span.start + len(span) + 1]
            return Ragged(self.values[int(bounds[0]) : int(bounds[-1])], np.diff(bounds))
        if isinstance(rows, tuple | bool):
            raise TypeError("a Ragged is indexed by its rows alone: write ragged[i][j]")
        if isinstance(rows, int | np.integer) or getattr(rows, "ndim", None) == 0:
            if not -len(self) <= (row := operator.index(rows)) < len(self):
                raise IndexError(f"there is no row {row} among {len(self)}")
            return self.values[int(offsets[row % len(self)]) : int(offsets[row % len(self) + 1])]
        picked = np.arange(len(self))[rows if isinstance(rows, slice | list) else _on_host(rows)]
        if picked.ndim != 1:
            raise TypeError("a Ragged takes a row's number, a slice, a list of numbers or a mask")
        if self._tracked is not None:
            return Ragged.from_rows([self[row] for row in picked.tolist()]) if len(picked) else self[:0]
        with self._place.working():
            return ragged_of(take_rows(self._place.device, self._column, picked), self._place)

    @property
    def _tracked(self) -> Any:
        """The values, if they are a tensor that requires gradients."""
        values = vars(self).get("values")
        return values if getattr(values, "requires_grad", False) else None

    @functools.cached_property
    def _host_offsets(self) -> HostArray:
        with self._place.working():
            return self._place.device.get(self._column.offsets)

    def __repr__(self) -> str:
        return f"<Ragged: {len(self)} rows of {self._column.type}, {len(self._column.values)} cells, on {self._place}>"


class EvenRagged(Ragged):
    """A tensor of the shape (rows, length, ...) as a Ragged. It is made in no time, and works the rest out if asked."""

    def __init__(self, tensor: Any, layout: Column, place: Place) -> None:
        self._tensor, self._layout, self._place = tensor, layout, place

    @functools.cached_property
    def _column(self) -> Column:  # type: ignore[override]
        with self._place.working():
            return self._layout._replace(values=self._place.take_in(self.values)[0])

    @functools.cached_property
    def values(self) -> Any:
        return self._tensor.flatten(0, 1)

    @property
    def _tracked(self) -> Any:
        return self._tensor.flatten(0, 1) if self._tensor.requires_grad else super()._tracked

    def dense(self) -> Any:
        return self._tensor

    def __len__(self) -> int:
        return len(self._tensor)


def _on_host(numbers: Any) -> HostArray:
    place = Place.of(numbers)
    with place.working():
        return place.device.get(place.take_in(numbers)[0])


def tracked_values(data: Any, column: AnyColumn) -> Any:
    """Return a column's values as the caller's tensor if gradients must flow back to it, and otherwise None."""
    tensor = data._tracked if isinstance(data, Ragged) else data
    return tensor.reshape(column.values.shape) if isinstance(column, Column) and needs_gradient(tensor) else None


def place_of(data: Any) -> Place:
    return data._place if isinstance(data, Ragged) else Place.of(data)


def column_of(data: Any, place: Place) -> AnyColumn:
    """Return the column of a Ragged, or of an array whose first axis counts rows. Call it while `working`."""
    if isinstance(data, ArrowColumn):
        return data
    if isinstance(data, Ragged):
        if data._place.gpu not in (None, place.gpu):
            raise UsageError(f"the arrays are on different devices: {place} and {data._place}")
        column = data._column if data._place.gpu == place.gpu else data._column.map_buffers(place.device.put)
        # A tensor in PyTorch's graph may be a copy of the column, and the caller may have written to it.
        tracked = data._tracked
        if tracked is None:
            return column
        return column._replace(values=place.take_in(tracked)[0].reshape(column.values.shape))
    array, element = place.take_in(data)
    if array.ndim == 0:
        raise UsageError("a column needs an axis of rows, and this is one number")
    kind = ColumnType.of_rows(element, array.shape[1:])
    if kind.length is None:
        return Column(kind, array)
    cells = array.reshape(len(array) * kind.length, *kind.cell_shape)
    return Column(kind, cells, even_offsets(place.device, len(array), kind.length))


def ragged_of(column: Column, place: Place, tracked: Any = None) -> Ragged:
    ragged = Ragged.__new__(Ragged)
    ragged._column, ragged._place = column, place
    if tracked is not None:
        ragged.values = tracked
    return ragged


def for_caller(column: AnyColumn, place: Place, tracked: Any = None) -> Any:
    """Return one array if the type fixes the rows' length, and otherwise a Ragged. Text stays an Arrow array."""
    if isinstance(column, ArrowColumn):
        return column.array
    kind = column.type
    if kind.is_sequence and kind.length is None:
        return ragged_of(column, place, tracked)
    shape = (column.rows, *([] if kind.length is None else [kind.length]), *kind.cell_shape)
    return place.give_out(column.values.reshape(shape), kind.element) if tracked is None else tracked.reshape(shape)
