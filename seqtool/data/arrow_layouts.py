"""Arrow has many layouts for the same values. This module picks a plain one, and brings arrays to it."""

import math

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_buffers import is_any_list, is_fixed_list, is_large_list, is_list_view, item_type
from seqtool.data.arrow_nesting import with_inner_fields
from seqtool.data.column import HostArray
from seqtool.errors import DataError

# pyarrow cannot `take` from the view types.
_WITHOUT_VIEW = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
_SMALL_AND_LARGE = ((pa.string(), pa.large_string()), (pa.binary(), pa.large_binary()))


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the type with no dictionary, run, view or extension, and with every inner field nullable."""
    if isinstance(kind, pa.FixedShapeTensorType) and kind.shape:
        plain = plain_type(kind.value_type)
        for size in reversed(_logical_shape(kind)):
            plain = pa.list_(plain, size)
        return plain
    if isinstance(kind, pa.Bool8Type):
        return pa.bool_()
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
        return plain_type(kind.value_type)
    if isinstance(kind, pa.MapType):
        return pa.map_(plain_type(kind.key_type), plain_type(kind.item_type))
    if is_any_list(kind):
        return with_inner_fields(kind, [pa.field("item", plain_type(item_type(kind)))])
    if isinstance(kind, pa.StructType):
        return pa.struct([(field.name, plain_type(field.type)) for field in kind])
    return _WITHOUT_VIEW.get(kind.id, kind)


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """Return the type that holds two plain types which differ only in spelling, or None if they differ in more."""
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    if is_any_list(first) and is_any_list(second):
        return _common_list(first, second)
    if isinstance(first, pa.StructType) and isinstance(second, pa.StructType):
        if sorted(first.names) != sorted(second.names) or len(set(first.names)) != len(first):
            return None
        fields = [(field.name, common_type(field.type, second.field(field.name).type)) for field in first]
        return None if any(kind is None for _, kind in fields) else pa.struct(fields)
    if isinstance(first, pa.MapType) and isinstance(second, pa.MapType):
        key, item = common_type(first.key_type, second.key_type), common_type(first.item_type, second.item_type)
        return None if key is None or item is None else pa.map_(key, item)
    if isinstance(first, pa.TimestampType) and isinstance(second, pa.TimestampType):
        # With any time zone the values count from the same instant.
        if bool(first.tz) != bool(second.tz):
            return None
        # Files of INT96 timestamps are read in either unit, as their values need.
        if {first.unit, second.unit} == {"us", "ns"}:
            return pa.timestamp("ns", first.tz)
        return first if first.unit == second.unit else None
    return next((pair[1] for pair in _SMALL_AND_LARGE if first in pair and second in pair), None)


def _common_list(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    item = common_type(item_type(first), item_type(second))
    if item is None:
        return None
    if is_fixed_list(first) and is_fixed_list(second):
        return pa.list_(item, first.list_size) if first.list_size == second.list_size else None
    return pa.large_list(item) if is_large_list(first) or is_large_list(second) else pa.list_(item)


def conform(array: pa.Array, target: pa.DataType) -> pa.Array:
    """Return the same values in `target`: their `plain_type`, or a `common_type` of it.

    No null list owns items after.
    """
    kind = array.type
    if kind == target and not _hides_items(array):
        return array
    if pa.types.is_null(kind) or len(array) == 0:
        return pa.nulls(len(array), target)
    if isinstance(kind, pa.FixedShapeTensorType) and kind.shape:
        return conform(_nested_tensors(array), target)
    if isinstance(kind, pa.BaseExtensionType):
        return conform(array.storage, target)
    if isinstance(kind, pa.DictionaryType):
        return buffers.safe_to_take(conform(array.dictionary, target)).take(array.indices)
    if isinstance(kind, pa.RunEndEncodedType):
        ends = buffers.flat_values(array.run_ends, f"i{kind.run_end_type.byte_width}")
        runs = np.searchsorted(ends, np.arange(array.offset, array.offset + len(array)), side="right")
        return buffers.take(conform(array.values, target), runs)
    if is_any_list(kind) and is_any_list(target):
        return _conform_list(array, target)
    if isinstance(kind, pa.StructType) and isinstance(target, pa.StructType):
        keys = range(len(target)) if kind.names == target.names else target.names
        fields = [conform(array.field(key), field.type) for key, field in zip(keys, target, strict=True)]
        return buffers.struct_array(target, len(array), fields, buffers.null_mask(array))
    return array.cast(target)


def split_list(array: pa.Array, item: pa.DataType) -> tuple[HostArray, pa.Array]:
    """Return a list's int64 offsets from 0, and the items of its rows that are not null, in the type `item`."""
    offsets = buffers.list_offsets(array)
    if not is_list_view(array.type):
        items = buffers.spanned_items(array)
        if len(items) == offsets[-1]:
            return offsets, conform(items, item)
    starts, lengths = buffers.list_ranges(array)
    positions = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
    return offsets, buffers.take(conform(array.values, item), positions)


def _conform_list(array: pa.Array, target: pa.DataType) -> pa.Array:
    nulls = buffers.null_mask(array)
    if is_fixed_list(target) and is_fixed_list(array.type) and array.type.list_size == target.list_size:
        items = conform(buffers.spanned_items(array), item_type(target))
        return buffers.fixed_list_array(target.list_size, len(array), items, nulls)
    offsets, items = split_list(array, item_type(target))
    if not is_fixed_list(target):
        return buffers.list_array(target, offsets, items, nulls)
    size, lengths = target.list_size, np.diff(offsets)
    wrong = lengths[(lengths != size) & (True if nulls is None else ~nulls)]
    if wrong.size:
        raise DataError(f"a list has {wrong[0]} items, where its type says {size}")
    if nulls is not None:
        items = buffers.take(items, offsets[:-1, None] + np.arange(size), np.repeat(nulls, size))
    return buffers.fixed_list_array(size, len(array), items, nulls)


def _hides_items(array: pa.Array) -> bool:
    """Return whether a null list, at any depth, owns items. Arrow allows that, but its Parquet writer does not."""
    if isinstance(array.type, pa.StructType):
        return any(map(_hides_items, buffers.struct_fields(array)))
    if not is_any_list(array.type):
        return False
    if is_list_view(array.type):
        return True
    items = buffers.spanned_items(array)
    if array.null_count and not is_fixed_list(array.type) and buffers.list_offsets(array)[-1] != len(items):
        return True
    return _hides_items(items)


def _logical_shape(tensor: pa.DataType) -> list[int]:
    return [tensor.shape[axis] for axis in tensor.permutation or range(len(tensor.shape))]


def _nested_tensors(array: pa.Array) -> pa.Array:
    """Return tensors as nested fixed-size lists. Their logical axis i is the stored axis `permutation[i]`."""
    kind, rows = array.type, len(array)
    items = conform(buffers.spanned_items(array.storage), plain_type(kind.value_type))
    if kind.permutation and kind.permutation != sorted(kind.permutation):
        stored = np.arange(len(items)).reshape(rows, *kind.shape)
        items = buffers.take(items, stored.transpose(0, *(axis + 1 for axis in kind.permutation)))
    shape = _logical_shape(kind)
    for axis in reversed(range(1, len(shape))):
        items = buffers.fixed_list_array(shape[axis], rows * math.prod(shape[:axis]), items)
    return buffers.fixed_list_array(shape[0], rows, items, buffers.null_mask(array.storage))
