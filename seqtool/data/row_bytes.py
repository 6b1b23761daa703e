"""The bytes of each row's values, which unlike `nbytes` do not depend on how the rows were chunked or held."""

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_layouts import split_list
from seqtool.data.column import HostArray

OFFSET_BYTES = 4
OTHER_BYTES = 16  # for a value of a type that is not looked into


def row_bytes(array: pa.Array) -> HostArray:
    """Return an int64 for each row of an array in a plain type."""
    kind = array.type
    if pa.types.is_map(kind):
        return row_bytes(array.cast(pa.list_(pa.struct({"key": kind.key_type, "value": kind.item_type}))))
    sizes: HostArray
    if buffers.is_any_list(kind):
        offsets, items = split_list(array, buffers.item_type(kind))
        if width := _width(items.type):
            sizes = OFFSET_BYTES + np.diff(offsets) * width
        else:
            sizes = OFFSET_BYTES + np.diff(np.concatenate([[0], row_bytes(items).cumsum()])[offsets])
    elif pa.types.is_struct(kind):
        sizes = sum(map(row_bytes, array.flatten()), np.zeros(len(array), np.int64))
    elif kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        import pyarrow.compute as pc

        lengths = pc.binary_length(array).cast(pa.int64())
        sizes = OFFSET_BYTES + buffers.flat_values(lengths, np.int64)
    else:
        return np.full(len(array), _width(kind) or OTHER_BYTES, np.int64)
    nulls = buffers.null_mask(array)
    return sizes if nulls is None else np.where(nulls, OFFSET_BYTES, sizes)


def _width(kind: pa.DataType) -> int:
    """Return the bytes of a value, or 0 where they vary."""
    if buffers.is_fixed_list(kind):
        return int(kind.list_size) * _width(kind.value_type)
    is_fixed = pa.types.is_primitive(kind) or isinstance(kind, pa.FixedSizeBinaryType)
    return max(1, int(kind.bit_width) // 8) if is_fixed and not pa.types.is_null(kind) else 0
