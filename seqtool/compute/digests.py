"""128-bit digests of values of any type, as uint64 arrays of shape (values, 2).

A digest follows from the value and not from how it is stored: 5 is the same in any number type and as text, a
time in any unit, and a list in any layout. `split` rests on them, so they must never change.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool import _native
from seqtool.compute.layout import blocks_for, integer_kind, template
from seqtool.compute.row_index import make_row_index
from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_layouts import conform, plain_type
from seqtool.data.column import AnyColumn, Array, Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import BFLOAT16, DTYPES, ColumnType
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST
from seqtool.devices.gpu import WARPS, Gpu

DIGEST_BYTES = 16
NULL = (0, _native.NULL_TAG)
_SOURCE = '#include "cuda/digest.cuh"\n'
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class HashableRows(NamedTuple):
    """A sequence column on a device, with cells that kernels can hash: numbers, or else their digests."""

    offsets: Array
    cells: Array
    kind: int  # a CellKind, or an integer's kind

    @classmethod
    def of(cls, device: Device, column: AnyColumn) -> "HashableRows":
        column = as_column(column)
        offsets = device.put(column.offsets)
        if not _has_plain_numbers(column.type) or column.nulls is not None:
            as_list = column._replace(type=column.type._replace(length=None, large=True), null_rows=None)
            digests = array_digests(as_arrow(as_list.map_buffers(device.get)).values)
            return cls(offsets, device.put(digests), _native.DIGEST_CELLS)
        cells, kind, shape = device.put(column.values).reshape(-1), _kind_of(column.type.dtype), column.values.shape
        for axis in reversed(range(1, len(shape))):
            inner = device.empty(math.prod(shape[:axis]) + 1, np.int64)
            device.for_each("Count", len(inner), shape[axis], inner)
            cells, kind = cls(inner, cells, kind).digests(device), _native.DIGEST_CELLS
        return cls(offsets, cells, kind)

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    def digests(self, device: Device) -> Array:
        """Return each row's digest, on the device."""
        sums, count = device.zeros((self.rows, 2), np.uint64), len(self.cells)
        if not isinstance(device, Gpu):
            HOST.call("SumTerms", self.rows, *self, sums)
        elif count:
            blocks, index = (
                blocks_for(count, WARPS * _native.ROW_INDEX_TILE),
                make_row_index(device, self.offsets, count),
            )
            device.launch(template("SumTerms", self.kind), blocks, count, *index, self.cells, sums, source=_SOURCE)
        return sums


def scratch_bytes(kind: ColumnType, cells: int) -> int:
    """Return about how many bytes it takes to make so many cells of a column hashable."""
    if not _has_plain_numbers(kind):
        return DIGEST_BYTES * cells * kind.cell_elements
    return (DIGEST_BYTES + 8) * cells * math.prod(kind.cell_shape[:-1]) if kind.cell_shape else 0


def row_digests(device: Device, columns: Sequence[AnyColumn]) -> HostArray:
    """Return, on the host, the digest of the list of each row's values in these columns."""
    sums = np.zeros((columns[0].rows, 2), np.uint64)
    for position, column in enumerate(columns):
        sums += terms(position, _column_digests(device, column))
    return sums


def terms(position: int, digests: HostArray) -> HostArray:
    """Return what values at this position add to the digests of their lists. Each position hashes them anew."""
    sums = np.zeros_like(digests)
    HOST.call("AddTerms", len(digests), position, digests, sums)
    return sums


def array_digests(array: pa.Array) -> HostArray:
    """Return the digests of an Arrow array's values."""
    if array.type == BFLOAT16:
        halves = buffers.flat_values(array.storage, np.uint16)
        return _number_digests((halves.astype(np.uint32) << 16).view(np.float32))
    array = conform(array, plain_type(array.type))
    if isinstance(array.type, pa.UnionType):
        return _union_digests(array)
    return _with_nulls(_stored_digests(array), buffers.null_mask(array))


def _column_digests(device: Device, column: AnyColumn) -> HostArray:
    if column.type.is_sequence:
        column = as_column(column)
        return _with_nulls(device.get(HashableRows.of(device, column).digests(device)), column.null_rows)
    return array_digests(as_arrow(column.map_buffers(device.get) if isinstance(column, Column) else column))


def _with_nulls(digests: HostArray, nulls: HostArray | None) -> HostArray:
    if nulls is not None:
        digests[nulls] = NULL
    return digests


def _has_plain_numbers(kind: ColumnType) -> bool:
    return kind.is_numeric and kind.dtype != np.float16


def _kind_of(dtype: np.dtype[Any]) -> int:
    if dtype.kind != "f":
        return integer_kind(dtype)
    return _native.FLOAT32_CELLS if dtype.itemsize == 4 else _native.FLOAT64_CELLS


def _stored_digests(array: pa.Array) -> HostArray:
    """Return the digests of what a plain array stores, which under a null may be anything."""
    kind = array.type
    if pa.types.is_null(kind) or len(array) == 0:
        return np.zeros((len(array), 2), np.uint64)
    if kind in DTYPES:
        return _number_digests(buffers.flat_values(array, DTYPES[kind]))
    if ColumnType(kind).is_temporal:
        return _time_digests(array)
    if pa.types.is_decimal(kind):
        return _decimal_digests(array)
    if isinstance(kind, pa.StructType):
        return _struct_digests(array)
    if isinstance(kind, pa.MapType) or buffers.is_any_list(kind):
        offsets = buffers.stored_offsets(array).astype(np.int64)
        items = array_digests(buffers.spanned_items(array))
        list_digests: HostArray = HashableRows(offsets - offsets[0], items, _native.DIGEST_CELLS).digests(HOST)
        return list_digests
    if kind in buffers.TEXTS:
        return _text_digests(buffers.stored_offsets(array).astype(np.int64), array.buffers()[2])
    # Binary of a fixed size, and intervals.
    offsets = np.arange(array.offset, array.offset + len(array) + 1) * kind.byte_width
    return _text_digests(offsets, array.buffers()[1])


def _number_digests(numbers: HostArray) -> HostArray:
    numbers = numbers.astype(np.float32) if numbers.dtype == np.float16 else numbers
    digests = np.empty((len(numbers), 2), np.uint64)
    HOST.call("NumberDigests", len(numbers), numbers, _kind_of(numbers.dtype), digests)
    return digests


def _text_digests(offsets: HostArray, data: Any) -> HostArray:
    digests = np.empty((len(offsets) - 1, 2), np.uint64)
    HOST.call("TextDigests", len(digests), offsets, np.frombuffer(data or b"", np.uint8), digests)
    return digests


def _time_digests(array: pa.Array) -> HostArray:
    """A time is its whole seconds and the nanoseconds after them. A date is its midnight."""
    kind = array.type
    counts = buffers.flat_values(array, ColumnType(kind).dtype).astype(np.int64)
    if pa.types.is_date32(kind):
        counts, unit = counts * 86400, "s"
    else:
        unit = "ms" if pa.types.is_date64(kind) else kind.unit
    seconds, rest = np.divmod(counts, 10**9 // _NANOSECONDS[unit])
    return np.stack([seconds, _native.TIME_TAG + rest * _NANOSECONDS[unit]], axis=1).view(np.uint64)


def _decimal_digests(array: pa.Array) -> HostArray:
    """A decimal is a 64-bit integer if it can be, and else the text of its fraction in lowest terms."""
    ratios = [(0, 1) if value is None else value.as_integer_ratio() for value in array.to_pylist()]
    digests = array_digests(buffers.text_array([f"{top}/{bottom}" for top, bottom in ratios]))
    for row, (top, bottom) in enumerate(ratios):
        if bottom == 1 and -(2**63) <= top < 2**64:
            digests[row] = top % 2**64, _native.INT64_TAG if top < 2**63 else _native.UINT64_TAG
    return digests


def _struct_digests(array: pa.StructArray) -> HostArray:
    """A field's name is its position, and a null adds nothing, so a field that only newer rows have changes none."""
    sums = np.zeros((len(array), 2), np.uint64)
    names, repeats = array.type.names, Counter[str]()
    positions = array_digests(buffers.text_array(names))[:, 0].tolist()
    for name, position, field in zip(names, positions, buffers.struct_fields(array), strict=True):
        added, nulls = terms(position + repeats[name], array_digests(field)), buffers.null_mask(field)
        if nulls is not None:
            added[nulls] = 0
        sums += added
        repeats[name] += 1
    return sums


def _union_digests(array: pa.UnionArray) -> HostArray:
    """A union's value is hashed at the position of its type code."""
    # In a copy the buffers and the members start with the first row.
    array = pa.concat_arrays([array, array.slice(0, 0)])
    codes = buffers.flat_values(array, np.int8)
    places = buffers.flat_values(array.offsets, np.int32) if array.type.mode == "dense" else np.arange(len(array))
    digests = np.empty((len(array), 2), np.uint64)
    for member, code in enumerate(array.type.type_codes):
        own = array_digests(array.field(member))[places[codes == code]]
        digests[codes == code] = _with_nulls(terms(code, own), (own == NULL).all(axis=1))
    return digests
