"""A column's rows in one chunk: either as buffers that kernels work on, or as the Arrow array that was read."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from seqtool.data.types import ColumnType

# A C-contiguous NumPy array, a GpuArray or a caller's CuPy array. Between readers, stages and writers, only `values`
# and `nulls` are ever on a GPU. NumPy arrays may be read-only.
Array: TypeAlias = Any
HostArray: TypeAlias = NDArray[Any]
_HOST = (np.ndarray, type(None))


class Column(NamedTuple):
    """Flat values, cut into rows by offsets.

    values     (cells, *cell_shape) of `type.dtype`; one value a row in a column that is no sequence.
    offsets    int64, one more than the rows, from 0 to len(values). None in a column that is no sequence.
    null_rows  bool for each row, always on the host. A null row of a sequence has no cells, even at a fixed length.
    nulls      uint8 in the shape of `values`, for sequences only: 0 where the element is there, else the depth of
               the null that hides it. 1 is the cell itself, 2 an entry along the cell's first axis, and so on.
               A cell or an entry is null only if all its elements say so.
    dictionary what `values` index where `type.is_dictionary`. The index under a null means nothing.
    """

    type: ColumnType
    values: Array
    offsets: Array | None = None
    null_rows: HostArray | None = None
    nulls: Array | None = None
    dictionary: pa.Array | None = None

    @classmethod
    def of_array(cls, array: HostArray) -> "Column":
        """Return the column whose rows lie along the first axis of a C-contiguous array in native byte order."""
        kind = ColumnType.of_array(array.dtype, array.shape[1:])
        if kind.length is None:
            return cls(kind, array)
        offsets = np.arange(len(array) + 1, dtype=np.int64) * kind.length
        return cls(kind, array.reshape(len(array) * kind.length, *kind.cell_shape), offsets)

    @property
    def rows(self) -> int:
        return len(self.values) if self.offsets is None else len(self.offsets) - 1

    @property
    def nbytes(self) -> int:
        size: int = self.values.nbytes
        for part in self[2:]:
            if part is not None:
                size += part.nbytes
        return size

    @property
    def is_on_device(self) -> bool:
        return not (
            isinstance(self.values, _HOST) and isinstance(self.offsets, _HOST) and isinstance(self.nulls, _HOST)
        )

    def map_buffers(self, convert: Callable[[Array], Array]) -> "Column":
        """Apply `convert` to each buffer that may live on a device."""
        offsets, nulls = (None if part is None else convert(part) for part in (self.offsets, self.nulls))
        return self._replace(values=convert(self.values), offsets=offsets, nulls=nulls)

    def slice(self, start: int, stop: int) -> "Column":
        """Return rows [start, stop) of a column whose offsets are on the host, sharing its values."""
        null_rows = None if self.null_rows is None else self.null_rows[start:stop]
        if self.offsets is None:
            return self._replace(values=self.values[start:stop], null_rows=null_rows)
        first, last = int(self.offsets[start]), int(self.offsets[stop])
        return self._replace(
            values=self.values[first:last],
            offsets=self.offsets[start : stop + 1] - first,
            null_rows=null_rows,
            nulls=None if self.nulls is None else self.nulls[first:last],
        )

    def cells_between(self, start: int, stop: int) -> "Column":
        """Return cells [start, stop) of a sequence column, sharing its values, with no offsets."""
        nulls = None if self.nulls is None else self.nulls[start:stop]
        return Column(self.type, self.values[start:stop], nulls=nulls, dictionary=self.dictionary)


class ArrowColumn(NamedTuple):
    """A column as it was read, so that one which only passes through is never taken apart.

    `array` has exactly the type `type.arrow`, but for the names and nullability of list items.
    """

    type: ColumnType
    array: pa.Array

    @property
    def rows(self) -> int:
        return len(self.array)

    @property
    def nbytes(self) -> int:
        return int(self.array.nbytes)

    def slice(self, start: int, stop: int) -> "ArrowColumn":
        return ArrowColumn(self.type, self.array.slice(start, stop - start))


AnyColumn: TypeAlias = Column | ArrowColumn


def offsets_of(lengths: HostArray) -> HostArray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
