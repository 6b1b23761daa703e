"""What is known about a column before any row is read."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool import _native

# Positions inside a row are 32-bit in the kernels. Offsets between rows are 64-bit.
MAX_ROW_CELLS = _native.MAX_ROW_CELLS

DTYPES: dict[pa.DataType, np.dtype[Any]] = {
    pa.from_numpy_dtype(dtype): dtype
    for dtype in map(np.dtype, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"))
}

# A type's hash is that of its text, which is slow to make, and these are asked for each column of each chunk.
_DTYPES_BY_ID = {kind.id: dtype for kind, dtype in DTYPES.items()}
_TEMPORAL = (pa.TimestampType, pa.DurationType, pa.Time32Type, pa.Time64Type)
_DATE_IDS = (pa.date32().id, pa.date64().id)

# Arrow has no bfloat16, which only PyTorch's tensors bring. Its bits are moved as uint16, and never computed with.
BFLOAT16 = pa.opaque(pa.uint16(), "bfloat16", "seqtool")


def limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    """Return the lowest and the highest value of an integer type, or of bool."""
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


class ColumnType(NamedTuple):
    """A column's type. A sequence column has a list of cells in each row, and any other has one element a row.

    A cell is an array of elements, of shape `cell_shape`. A tensor in each row counts as a sequence of fixed
    length, so a column that is no sequence never has a `cell_shape`.
    """

    element: pa.DataType
    is_sequence: bool = False
    cell_shape: tuple[int, ...] = ()
    length: int | None = None  # of every row that is not null, where the type fixes it
    large: bool = False  # written as a large_list

    @classmethod
    def of_array(cls, dtype: np.dtype[Any], row_shape: tuple[int, ...] = ()) -> "ColumnType":
        """Return the type of an array of shape (rows, *row_shape)."""
        return cls.of_rows(pa.from_numpy_dtype(dtype), row_shape)

    @classmethod
    def of_rows(cls, element: pa.DataType, row_shape: tuple[int, ...]) -> "ColumnType":
        return cls(element, True, row_shape[1:], row_shape[0]) if row_shape else cls(element)

    @property
    def is_numeric(self) -> bool:
        """Whether the elements are numbers or bools."""
        return self.element.id in _DTYPES_BY_ID

    @property
    def fits_array(self) -> bool:
        """Whether a caller in Python gets the column as arrays of its own library, and not as Arrow."""
        return self.element.id in _DTYPES_BY_ID or self.element is BFLOAT16

    @property
    def is_integer(self) -> bool:
        return bool(pa.types.is_integer(self.element))

    @property
    def is_temporal(self) -> bool:
        return isinstance(self.element, _TEMPORAL) or self.element.id in _DATE_IDS

    @property
    def is_dictionary(self) -> bool:
        """Whether the elements (strings, structs, variable lists...) are held as indices into an Arrow array."""
        return not (self.is_computable or self.element is BFLOAT16)

    @property
    def is_scalar(self) -> bool:
        """Whether each row is one number or time."""
        return not (self.is_sequence or self.is_dictionary)

    @property
    def is_computable(self) -> bool:
        """Whether an expression can use the elements. A time counts as a number of its unit."""
        return self.is_numeric or self.is_temporal

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of a column's `values`: a time is a count of its unit, and a dictionary's element is an index."""
        if self.is_numeric:
            return _DTYPES_BY_ID[self.element.id]
        if self.element is BFLOAT16:
            return np.dtype("u2")
        return np.dtype(f"i{self.element.byte_width}" if self.is_temporal else "i8")

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of a row of a fixed length, and () for any other column."""
        return () if self.length is None else (self.length, *self.cell_shape)

    @property
    def cell_elements(self) -> int:
        return math.prod(self.cell_shape)

    @property
    def cell_bytes(self) -> int:
        return self.cell_elements * self.dtype.itemsize

    @property
    def ndim(self) -> int:
        """The number of axes, the rows included."""
        return 1 + self.is_sequence + len(self.cell_shape)

    @property
    def arrow(self) -> pa.DataType:
        """The Arrow type that the column is written as."""
        cell = self.element
        for size in reversed(self.cell_shape):
            cell = pa.list_(cell, size)
        if not self.is_sequence:
            return cell
        if self.length is not None:
            return pa.list_(cell, self.length)
        return pa.large_list(cell) if self.large else pa.list_(cell)

    def with_length(self, length: int | None) -> "ColumnType":
        return self._replace(length=length)

    def __str__(self) -> str:
        element = self.dtype.name if self.is_numeric else str(self.element)
        if self.element is BFLOAT16:
            element = "bfloat16"
        if not self.is_sequence:
            return element
        sizes = ["*" if self.length is None else self.length, *self.cell_shape]
        return f"{element}[{', '.join(map(str, sizes))}]"


class Schema(NamedTuple):
    """A table's columns, in order."""

    types: dict[str, ColumnType]
    metadata: dict[bytes, bytes]  # the input's Arrow schema metadata
    # The input's Arrow field of each column that no step has changed, with its nullability and metadata.
    untouched: dict[str, pa.Field]
