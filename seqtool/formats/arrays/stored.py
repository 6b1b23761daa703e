"""An array in a file, read a run of rows at a time into reused buffers."""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.column import Column, HostArray
from seqtool.data.types import DTYPES, MAX_ROW_CELLS, ColumnType
from seqtool.errors import DataError
from seqtool.formats.arrays import elements
from seqtool.runtime.buffers import BufferPool
from seqtool.storage.source import Source, cut_short, read_into

# How much of a column-major array one read may span.
BAND_BYTES = 256 << 10


class StoredArray:
    is_seekable = True  # rows can be read without those before them
    is_single = False  # it has no axis, and is read as one row

    def __init__(
        self, source: Source, offset: int, dtype: np.dtype[Any], shape: tuple[int, ...], fortran: bool = False
    ) -> None:
        self.name = source.name
        self.dtype = dtype
        self.shape = shape
        self.element = elements.element_type(dtype)
        self.metadata = elements.dtype_mark(dtype) or None  # for the column's field
        if not shape:
            raise DataError("it holds a single value, not rows")
        if max(shape[1:], default=0) > MAX_ROW_CELLS:
            raise DataError(f"its shape is {shape}, and a row may have at most {MAX_ROW_CELLS} cells")
        self.rows = shape[0]
        self.row_bytes = math.prod(shape[1:]) * dtype.itemsize
        self.column_type = ColumnType.of_rows(self.element, shape[1:])
        self._source = source
        self._offset = offset
        self._fortran = fortran and len(shape) > 1

    def check_size(self, available: int) -> None:
        declared = self.rows * self.row_bytes
        if available < declared:
            raise cut_short(f"the header declares {declared} bytes of values, and {max(0, available)} follow")

    def place(self) -> tuple[str, int, int] | None:
        """Return the local path, offset and size of numbers that `read` would only copy."""
        is_plain = self.dtype.kind in "iuf" and self.dtype.isnative and not self._fortran
        # A subclass reads in another way, and another kind of source has no local path.
        if not is_plain or type(self) is not StoredArray or type(self._source) is not Source:
            return None
        return (self.name, self._offset, self.rows * self.row_bytes) if os.path.isfile(self.name) else None

    def defer(self, start: int, stop: int, pool: BufferPool) -> Callable[[], HostArray]:
        """Return a function that reads these rows on any thread. Call this in the order of the rows."""
        return partial(self.read, start, stop, pool)

    def read(self, start: int, stop: int, pool: BufferPool | None = None) -> HostArray:
        """Read rows [start, stop), C-contiguous and in native byte order."""
        rows = (np if pool is None else pool).empty((stop - start, *self.shape[1:]), self.dtype)
        if rows.size and self._fortran:
            self._fill_column_major(rows, start)
        elif rows.size:
            self._fill(rows.reshape(-1).view(np.uint8), start * self.row_bytes)
        if not self.dtype.isnative:
            return rows.byteswap(inplace=True).view(self.dtype.newbyteorder("="))
        # NumPy takes any byte but 0 for true, and kernels only 1.
        return rows.view(np.uint8) != 0 if self.dtype == np.bool_ else rows

    def as_column(self, rows: HostArray, offsets: HostArray | None = None) -> Column | pa.Array:
        """Make a column of what was read. With `offsets`, the array's rows are the cells of the column's rows."""
        if self.element in DTYPES:
            return Column.of_array(rows) if offsets is None else Column(self.cut_type, rows, offsets)
        array = elements.to_arrow(rows.reshape(-1), self.element)
        for axis in reversed(range(1, rows.ndim)):
            array = buffers.fixed_list_array(rows.shape[axis], math.prod(rows.shape[:axis]), array)
        return array if offsets is None else buffers.list_array(pa.list_(array.type), offsets, array)

    @property
    def cut_type(self) -> ColumnType:
        return ColumnType(self.element, True, self.shape[1:])

    def _fill(self, target: HostArray, position: int) -> None:
        with self._source.open() as file:
            read_into(file, self._offset + position, target)

    def _fill_column_major(self, rows: HostArray, start: int) -> None:
        """Read rows from a file that has a line of all rows for each position. Read short lines many at once."""
        count, size = len(rows), self.dtype.itemsize
        lines = np.empty((math.prod(self.shape[1:]), count), self.dtype)
        per_band = max(1, BAND_BYTES // (self.rows * size))
        with self._source.open() as file:
            for first in range(0, len(lines), per_band):
                band = lines[first : first + per_band]
                span = np.empty(((len(band) - 1) * self.rows + count) * size, np.uint8)
                read_into(file, self._offset + (first * self.rows + start) * size, span)
                band[:] = np.ndarray(band.shape, self.dtype, span, strides=(self.rows * size, size))
        rows[:] = lines.reshape(rows.shape[::-1]).T
