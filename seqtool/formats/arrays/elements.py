"""NumPy's text and time types as Arrow's, and back, with no value changed."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.column import Column, HostArray
from seqtool.data.types import DTYPES, ColumnType, Schema
from seqtool.errors import DataError
from seqtool.formats import marks

RAGGED_ADVICE = "Save flat values and their lengths, and read them with --lengths-from; or save Parquet."
# The unit of Arrow's that holds each of NumPy's. D is a date.
TIMESTAMP_UNITS = {**dict.fromkeys("YMWD", "D"), **dict.fromkeys("hms", "s"), "ms": "ms", "us": "us", "ns": "ns"}
DURATION_UNITS = {**dict.fromkeys("WDhms", "s"), "ms": "ms", "us": "us", "ns": "ns"}
TEXT_KINDS = {pa.binary(): "S", pa.string(): "U"}
NOT_A_TIME = np.iinfo(np.int64).min


def element_type(dtype: np.dtype[Any]) -> pa.DataType:
    if dtype.hasobject:
        raise DataError("it is a pickled object array, which is never loaded as it can run code", hint=RAGGED_ADVICE)
    if dtype.names:
        raise DataError(f"it is an array of records, {dtype}", hint="Save each field as an array of an .npz file.")
    if dtype.kind in "Mm":
        unit = (TIMESTAMP_UNITS if dtype.kind == "M" else DURATION_UNITS).get(np.datetime_data(dtype)[0])
        if unit is None:
            hint = "Save it in a unit from days to nanoseconds, or as integers."
            raise DataError(f"its type is {dtype}, whose unit cannot be read", hint=hint)
        return pa.date32() if unit == "D" else pa.timestamp(unit) if dtype.kind == "M" else pa.duration(unit)
    try:
        return pa.from_numpy_dtype(dtype.newbyteorder("="))
    except pa.ArrowException:
        hint = "Save it as integers, bools, floats of up to 64 bits, times or strings."
        raise DataError(f"its type is {dtype}, which cannot be read", hint=hint) from None


def dtype_mark(dtype: np.dtype[Any]) -> dict[bytes, bytes]:
    """Return the field metadata that `array_dtype` needs to find this dtype again."""
    native, element = dtype.newbyteorder("="), element_type(dtype)
    is_implied = element in DTYPES or (dtype.kind in "Mm" and native == _time_dtype(element))
    return {} if is_implied else {marks.NUMPY_DTYPE: native.str.encode()}


def common_dtype(stated: Collection[bytes | None]) -> dict[bytes, bytes]:
    """Return the mark for files whose marks differ: text takes the greatest width, and times their Arrow unit."""
    dtypes = [_parsed(mark) for mark in stated]
    texts = [dtype for dtype in dtypes if dtype is not None and dtype.kind in "SU"]
    return dtype_mark(max(texts, key=lambda dtype: dtype.itemsize)) if len(texts) == len(dtypes) else {}


def array_dtype(schema: Schema, name: str) -> np.dtype[Any] | None:
    """Return the dtype that a column is written as, or None where NumPy has none with the same meaning."""
    kind = schema.types[name]
    source = _parsed(marks.marked(schema._replace(types={name: kind}), marks.NUMPY_DTYPE).get(name))
    if source is not None and element_type(source) == kind.element:
        return source
    is_time = isinstance(kind.element, pa.TimestampType | pa.DurationType) or kind.element == pa.date32()
    return kind.dtype if kind.is_numeric else _time_dtype(kind.element) if is_time else None


def to_arrow(values: HostArray, element: pa.DataType) -> pa.Array:
    """Convert flat text or times, in native byte order, to Arrow. NaT becomes null."""
    if element in TEXT_KINDS:
        # From NumPy's own strings, pyarrow ends each at its first NUL.
        try:
            return pa.array(values.astype(object), element)
        except (UnicodeError, SystemError, ValueError):
            raise DataError("a string is not valid Unicode", hint="Save the array as bytes.") from None
    times, nulls = _converted(values, _time_dtype(element)), np.isnat(values)
    counts = times.view(np.int64).astype(ColumnType(element).dtype, copy=False)
    if (lost := (counts != times.view(np.int64)) & ~nulls).any():
        raise DataError(f"{values[lost.argmax()]} is outside the range of {element}", hint="Save it as integers.")
    return buffers.flat_array(element, counts, nulls)


def to_numpy(column: Column, dtype: np.dtype[Any]) -> HostArray:
    """Return a column's values in its `array_dtype`. A null time becomes NaT."""
    if dtype.kind in "SU":
        assert column.dictionary is not None
        items = buffers.take(column.dictionary, column.values).to_pylist()
        longest = max(map(len, items), default=0)
        if longest > dtype.itemsize // (4 if dtype.kind == "U" else 1):
            raise DataError(f"a string of length {longest} does not fit {dtype}", hint="Write Parquet or Arrow.")
        return np.array(items, dtype)
    if dtype.kind not in "Mm":
        return np.ascontiguousarray(column.values)
    nulls = column.nulls if column.type.is_sequence else column.null_rows
    counts = np.ascontiguousarray(column.values, np.int64)
    if nulls is not None:
        counts = np.where(nulls, NOT_A_TIME, counts)
    return _converted(counts.view(_time_dtype(column.type.element)), dtype).view(np.int64)


def _converted(times: HostArray, dtype: np.dtype[Any]) -> HostArray:
    """Convert times to another unit, and refuse a loss: NumPy rounds and overflows without a word."""
    if times.dtype == dtype:
        return times
    result = times.astype(dtype)
    if (lost := result.astype(times.dtype).view(np.int64) != times.view(np.int64)).any():
        raise DataError(f"{times.flat[lost.argmax()]} cannot be held as {dtype}")
    return result


def _time_dtype(element: pa.DataType) -> np.dtype[Any]:
    if element == pa.date32():
        return np.dtype("M8[D]")
    return np.dtype(f"{'M' if isinstance(element, pa.TimestampType) else 'm'}8[{element.unit}]")


def _parsed(mark: bytes | None) -> np.dtype[Any] | None:
    try:
        return None if mark is None else np.dtype(mark.decode())
    except (TypeError, ValueError, SyntaxError):
        raise DataError(f"a column's note of its NumPy type is damaged: {mark!r}") from None
