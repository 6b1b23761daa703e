"""From Arrow types and arrays to column types and columns."""

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_layouts import conform, plain_type, split_list
from seqtool.data.column import AnyColumn, ArrowColumn, Column, HostArray
from seqtool.data.types import ColumnType


def column_type(arrow_type: pa.DataType) -> ColumnType:
    plain = plain_type(arrow_type)
    if not buffers.is_any_list(plain):
        return ColumnType(plain)
    element, cell_shape = buffers.item_type(plain), []
    while buffers.is_fixed_list(element):
        cell_shape.append(element.list_size)
        element = element.value_type
    length = plain.list_size if buffers.is_fixed_list(plain) else None
    return ColumnType(element, True, tuple(cell_shape), length, buffers.is_large_list(plain))


def arrow_column(array: pa.Array | pa.ChunkedArray, kind: ColumnType | None = None) -> ArrowColumn:
    """Bring an array to `kind.arrow`, which may differ from its type only in spelling."""
    kind = kind or column_type(array.type)
    target = kind.arrow
    parts = [conform(part, target) for part in (array.chunks if isinstance(array, pa.ChunkedArray) else [array])]
    if len(parts) == 1:
        return ArrowColumn(kind, parts[0])
    return ArrowColumn(kind, pa.concat_arrays(parts) if parts else pa.nulls(0, target))


def as_column(column: AnyColumn) -> Column:
    """Return the column as buffers on the host, which share the array's values where they can."""
    if isinstance(column, Column):
        return column
    kind, array = column
    null_rows = buffers.null_mask(array)
    if not kind.is_sequence:
        return Column(kind, _values(kind, array), None, null_rows, None, array if kind.is_dictionary else None)

    offsets, items = split_list(array, buffers.item_type(kind.arrow))
    shape = (len(items), *kind.cell_shape)
    masks = [buffers.null_mask(items)]
    for _ in kind.cell_shape:
        items = buffers.spanned_items(items)
        masks.append(buffers.null_mask(items))
    values = _values(kind, items).reshape(shape)
    return Column(kind, values, offsets, null_rows, _null_depths(masks, shape), items if kind.is_dictionary else None)


def row_offsets(column: AnyColumn) -> HostArray:
    """Return a sequence column's int64 offsets from 0, in which a null row has no cells."""
    if isinstance(column, ArrowColumn):
        return buffers.list_offsets(column.array)
    assert column.offsets is not None, "only a sequence column has offsets"
    offsets: HostArray = column.offsets
    return offsets


def _values(kind: ColumnType, elements: pa.Array) -> HostArray:
    return np.arange(len(elements), dtype=np.int64) if kind.is_dictionary else buffers.flat_values(elements, kind.dtype)


def _null_depths(masks: list[HostArray | None], shape: tuple[int, ...]) -> HostArray | None:
    """Build `Column.nulls` from the null masks of the cells and of each level inside them."""
    if all(mask is None for mask in masks):
        return None
    depths = np.zeros(shape, np.uint8)
    # The outermost null is the one that counts, so it is written last.
    for depth, mask in reversed(list(enumerate(masks, 1))):
        if mask is not None:
            depths[mask.reshape(shape[:depth])] = depth
    return depths
