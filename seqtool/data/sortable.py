"""Spells values of any type as bytes that sort as the values do, for keys that are neither a number nor text."""

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_layouts import split_list
from seqtool.data.column import HostArray
from seqtool.data.types import ColumnType

# The first byte of a value. A list ends with a lower one, so it comes before those that it begins.
PRESENT, NULL = 1, 2


def is_sortable(kind: pa.DataType) -> bool:
    if buffers.is_any_list(kind) or pa.types.is_struct(kind):
        return all(map(is_sortable, buffers.child_types(kind)))
    is_bytes = kind in buffers.TEXTS or isinstance(kind, pa.FixedSizeBinaryType)
    return is_bytes or pa.types.is_null(kind) or ColumnType(kind).is_computable


def sortable_bytes(array: pa.Array) -> pa.Array:
    """Return each value's bytes, of which none begins another's. Lists and structs sort by their items in turn."""
    import pyarrow.compute as pc

    kind, nulls = array.type, buffers.null_mask(array)
    if kind in buffers.TEXTS:
        escaped = pc.replace_substring(array.cast(pa.large_binary()), b"\0", b"\0\1")
        parts = [escaped, _even(np.zeros((len(array), 2), np.uint8))]
    elif buffers.is_any_list(kind):
        offsets, items = split_list(array, buffers.item_type(kind))
        spelled = sortable_bytes(items)
        joined = _binary(buffers.stored_offsets(spelled)[offsets], spelled.buffers()[2])
        parts = [joined, _even(np.zeros((len(array), 1), np.uint8))]
    elif pa.types.is_struct(kind):
        parts = [sortable_bytes(field) for field in array.flatten()]
    else:
        parts = [_even(_fixed_width(array))] if len(array) and not pa.types.is_null(kind) else []
    flags = _even(np.full((len(array), 1), PRESENT, np.uint8))
    whole = pc.binary_join_element_wise(flags, *parts, _even(np.zeros((len(array), 0), np.uint8)))
    if nulls is None:
        return whole
    return pc.if_else(buffers.flat_array(pa.bool_(), nulls), _even(np.full((len(array), 1), NULL, np.uint8)), whole)


def _fixed_width(array: pa.Array) -> HostArray:
    """Return a row of bytes for each number, time, decimal or string of a fixed size."""
    kind = array.type
    if not isinstance(kind, pa.FixedSizeBinaryType):
        values = buffers.flat_values(array, ColumnType(kind).dtype)
        return _rising_bits(values).astype(f">u{values.itemsize}").view(np.uint8).reshape(len(array), -1)
    stored: HostArray = buffers.flat_values(array, f"V{kind.byte_width}").view(np.uint8).reshape(len(array), -1)
    if pa.types.is_decimal(kind):
        stored = stored[:, ::-1].copy()
        stored[:, 0] ^= 0x80
    return stored


def _rising_bits(values: HostArray) -> HostArray:
    """Return unsigned numbers in the order of these. -0.0 ties with 0.0, and NaN comes last."""
    bits: HostArray = values.view(f"u{values.itemsize}")
    sign = bits.dtype.type(1 << 8 * values.itemsize - 1)
    if values.dtype.kind != "f":
        return bits ^ sign if values.dtype.kind == "i" else bits
    size = bits & ~sign
    rising: HostArray = np.where(bits & sign, sign - size, sign + size)
    rising[np.isnan(values)] = ~bits.dtype.type(0)
    return rising


def _even(rows: HostArray) -> pa.Array:
    return _binary(np.arange(len(rows) + 1) * rows.shape[1], pa.py_buffer(np.ascontiguousarray(rows).reshape(-1)))


def _binary(offsets: HostArray, data: pa.Buffer) -> pa.Array:
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), data])
