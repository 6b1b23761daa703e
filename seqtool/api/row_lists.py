"""Lists of rows, as a collate function is given them."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.api.frameworks import Place, exact_integers
from seqtool.compute.join import stack_cells
from seqtool.data.column import ArrowColumn, Column
from seqtool.data.from_arrow import arrow_column
from seqtool.data.types import ColumnType
from seqtool.errors import DataError, UsageError


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def by_column(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    first = rows[0].keys()
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise DataError(f"the row is a {type(row).__name__}, but row 0 is a dict", row=number)
        if row.keys() != first:
            raise DataError(f"the row has the keys {list(row)}, but row 0 has {list(first)}", row=number)
    return {name: [row[name] for row in rows] for name in first}


def holds_numbers(rows: Sequence[Any]) -> bool:
    """Judge by the first value that is there. Rows without any count as numbers."""
    for value in rows:
        while isinstance(value, list | tuple) and value:
            value = value[0]
        if value is not None and not isinstance(value, list | tuple):
            is_array = hasattr(value, "dtype") and getattr(value.dtype, "kind", "f") in "biuf"
            return is_array or isinstance(value, bool | int | float)
    return True


def as_arrow_column(rows: Sequence[Any]) -> ArrowColumn:
    try:
        return arrow_column(pa.array(rows))
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise UsageError(f"the values are neither numbers nor of one Arrow type: {error}") from None


def joined_scalars(rows: Sequence[Any]) -> Any:
    """Return one array of rows that are a number each, in their own library."""
    if any(hasattr(row, "__dlpack__") for row in rows):
        return joined_rows([row[None] if hasattr(row, "__dlpack__") else [row] for row in rows])[0]
    return joined_rows([[row] for row in rows])[0] if any(row is None or is_sequence(row) for row in rows) else rows


def joined_rows(rows: Sequence[Any]) -> tuple[Any, list[int]]:
    """Return the rows' cells as one array of their own library, and their lengths. Arrays must have one type."""
    arrays = [_row_array(row, number) for number, row in enumerate(rows)]
    lengths = [len(array) for array in arrays]
    # An empty list has no type, and an empty tensor often has the default one.
    typed = [number for number, length in enumerate(lengths) if length]
    typed = typed or [number for number, row in enumerate(rows) if hasattr(row, "dtype")][:1]
    if not typed:
        return np.zeros(0, np.int64), lengths

    def traits(number: int) -> tuple[object, ...]:
        array = arrays[number]
        dtype = array.dtype if hasattr(rows[number], "dtype") else "Python's numbers"
        return f"{type(array).__module__.partition('.')[0]} cells", str(dtype), list(array.shape[1:]), Place.of(array)

    first = traits(typed[0])
    for number in typed:
        if traits(number) != first:
            own, other = ("{} of {} in the shape {} on {}".format(*it) for it in (traits(number), first))
            raise DataError(f"the row has {own}, but row {typed[0]} has {other}", row=number)
    return _concatenated([arrays[number] for number in typed]), lengths


def _row_array(row: Any, number: int) -> Any:
    if not is_sequence(row):
        cause = (
            "the row is None" if row is None else f"a row needs an axis of cells, and this is one {type(row).__name__}"
        )
        raise DataError(cause, row=number)
    if hasattr(row, "__dlpack__") and not isinstance(row, np.ndarray):
        return row
    if isinstance(row, list | tuple) and any(Place.of(entry).is_torch for entry in row[:1]):
        hint = "Give each row as one tensor, or as a dict that names its tensors."
        raise UsageError(f"the row is a {type(row).__name__} of tensors", hint=hint, row=number)
    try:
        return Place().take_in(row)[0]
    except UsageError as error:
        error.row, error.hint = (
            number,
            "A row needs numbers, in cells of one shape. For other data, pass an Arrow table.",
        )
        raise


def _concatenated(arrays: Sequence[Any]) -> Any:
    place = Place.of(arrays[0])
    if place.is_torch:
        return sys.modules["torch"].cat(arrays)
    with place.working():
        parts = [place.take_in(array) for array in arrays]
        if place.gpu is None:
            cells = [values for values, _ in parts]
            joined = np.concatenate(cells)
            is_rounded = joined.dtype.kind == "f" and all(values.dtype.kind != "f" for values in cells)
            return exact_integers(np.concatenate(cells, dtype=object), joined) if is_rounded else joined
        columns = [Column(ColumnType(element, True, values.shape[1:]), values) for values, element in parts]
        return stack_cells(place.device, columns).values
