"""About how many bytes rows and cells take once they are written out, strings and structs included."""

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_layouts import split_list
from seqtool.data.column import AnyColumn, Column, HostArray, offsets_of
from seqtool.data.from_arrow import row_offsets
from seqtool.data.to_arrow import as_arrow

OFFSET_BYTES = 4
OTHER_BYTES = 16  # for a value of a type that is not looked into


def mean_cell_bytes(column: Column) -> int:
    kind, dictionary = column.type, column.dictionary
    encoded = (
        kind.cell_elements * dictionary.nbytes // len(dictionary) if dictionary is not None and len(dictionary) else 0
    )
    return int(kind.cell_bytes + encoded + kind.cell_elements * (column.nulls is not None))


def row_bytes(column: AnyColumn) -> HostArray:
    """Estimate the bytes of each row of a column on the host."""
    kind = column.type
    if kind.is_dictionary:
        array = as_arrow(column)
        sizes = value_bytes(array)
        # All rows share what else the array holds, such as wider offsets or the values of a union.
        return sizes + max(0, int(array.nbytes - sizes.sum())) // max(1, len(array))
    if kind.is_sequence:
        return np.asarray(np.diff(row_offsets(column)) * kind.cell_bytes + 8)
    return np.full(column.rows, kind.cell_bytes)


def value_bytes(array: pa.Array) -> HostArray:
    """Return the bytes of each row in a plain type. Unlike `nbytes`, they do not depend on chunks or layout."""
    kind = array.type
    sizes: HostArray
    if buffers.is_any_list(kind) or pa.types.is_map(kind):
        offsets, items = split_list(array, buffers.item_type(kind))
        width = _width(items.type)
        sizes = OFFSET_BYTES + np.diff(offsets * width if width else offsets_of(value_bytes(items))[offsets])
    elif pa.types.is_struct(kind):
        sizes = sum(map(value_bytes, array.flatten()), np.zeros(len(array), np.int64))
    elif kind in buffers.TEXTS:
        sizes = OFFSET_BYTES + np.diff(buffers.stored_offsets(array)).astype(np.int64)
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
