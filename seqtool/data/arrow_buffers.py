"""Arrow arrays taken apart into, and put together from, NumPy arrays.

pyarrow's own `array` and `to_numpy` import pandas, and `flatten` imports `pyarrow.compute`. Either costs more than a
small job does, so these functions work on the buffers.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from seqtool.data.column import HostArray, offsets_of
from seqtool.errors import RunError

MAX_SMALL_OFFSET = 2**31 - 1
# The types whose values are runs of bytes between offsets.
TEXTS = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


def is_list_view(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListViewType | pa.LargeListViewType)


def is_large_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.LargeListType | pa.LargeListViewType)


def is_fixed_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.FixedSizeListType)


def is_any_list(kind: pa.DataType) -> bool:
    """Return whether the type is a list in any layout. A map is not: it passes through whole."""
    return isinstance(kind, pa.ListType) or is_large_list(kind) or is_list_view(kind) or is_fixed_list(kind)


def item_type(list_type: pa.DataType) -> pa.DataType:
    return list_type.field(0).type


def child_types(kind: pa.DataType) -> list[pa.DataType]:
    return [kind.field(index).type for index in range(kind.num_fields)]


def struct_fields(array: pa.StructArray) -> list[pa.Array]:
    """Return a struct's fields as they are stored, without its own nulls."""
    return [array.field(index) for index in range(array.type.num_fields)]


def null_mask(array: pa.Array) -> HostArray | None:
    """Return a mask that is true at each null, or None where there is none."""
    if array.null_count == 0:
        return None
    if array.null_count == len(array):
        return np.ones(len(array), np.bool_)
    return ~_bits(array.buffers()[0], array.offset, len(array))


def flat_values(array: pa.Array, dtype: DTypeLike) -> HostArray:
    """Return the values of an array of fixed width, with anything under its nulls. Only bools are copied."""
    if np.dtype(dtype) == np.bool_:
        return _bits(array.buffers()[1], array.offset, len(array))
    return _numbers(array.buffers()[1], dtype, array.offset, len(array))


def stored_offsets(array: pa.Array) -> HostArray:
    """Return where in its values the rows of a text, or of a list that is no view, begin and end, nulls included."""
    if is_fixed_list(array.type):
        return np.arange(array.offset, array.offset + len(array) + 1, dtype=np.int64) * int(array.type.list_size)
    if len(array) == 0:
        return np.zeros(1, np.int64)
    return _numbers(array.buffers()[1], offset_dtype(array.type), array.offset, len(array) + 1)


def list_ranges(array: pa.Array) -> tuple[HostArray, HostArray]:
    """Return each row's start in `array.values`, and its length, which is 0 for a null row."""
    if is_list_view(array.type):
        dtype = offset_dtype(array.type)
        starts, lengths = (_numbers(buffer, dtype, array.offset, len(array)) for buffer in array.buffers()[1:3])
    else:
        offsets = stored_offsets(array)
        starts, lengths = offsets[:-1], np.diff(offsets)
    nulls = null_mask(array)
    return starts, lengths if nulls is None else np.where(nulls, 0, lengths)


def list_offsets(array: pa.Array) -> HostArray:
    """Return a list's int64 offsets from 0, in which a null row has no items."""
    if array.null_count or is_list_view(array.type):
        return offsets_of(list_ranges(array)[1])
    stored = stored_offsets(array)
    offsets: HostArray = np.subtract(stored, stored[0], dtype=np.int64)
    return offsets


def spanned_items(array: pa.Array) -> pa.Array:
    """Return the items from the first row to the last of a list that is no view, with any that null rows own."""
    if is_fixed_list(array.type):
        size = array.type.list_size
        return array.values.slice(array.offset * size, len(array) * size)
    stored = stored_offsets(array)
    return array.values.slice(int(stored[0]), int(stored[-1] - stored[0]))


def flat_array(kind: pa.DataType, values: HostArray, nulls: HostArray | None = None) -> pa.Array:
    """Return an array of fixed width that shares the memory of `values`, unless they are bools."""
    flat = np.ascontiguousarray(values).reshape(-1)
    data = np.packbits(flat, bitorder="little") if flat.dtype == np.bool_ else flat
    return pa.Array.from_buffers(kind, len(flat), [validity(nulls), pa.py_buffer(data)])


def text_array(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = offsets_of(np.array([len(text) for text in encoded], np.int64)).astype(np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


def list_array(kind: pa.DataType, offsets: HostArray, items: pa.Array, nulls: HostArray | None = None) -> pa.Array:
    if not is_large_list(kind) and offsets[-1] > MAX_SMALL_OFFSET:
        raise RunError(
            f"one chunk holds {offsets[-1]} cells, and an Arrow list at most {MAX_SMALL_OFFSET}",
            hint="Make the chunks smaller with --chunk-rows.",
        )
    buffers = [validity(nulls), pa.py_buffer(np.ascontiguousarray(offsets, offset_dtype(kind)))]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers, children=[items])


def fixed_list_array(size: int, rows: int, items: pa.Array, nulls: HostArray | None = None) -> pa.Array:
    return pa.Array.from_buffers(pa.list_(items.type, size), rows, [validity(nulls)], children=[items])


def struct_array(kind: pa.DataType, rows: int, fields: list[pa.Array], nulls: HostArray | None = None) -> pa.Array:
    return pa.Array.from_buffers(kind, rows, [validity(nulls)], children=fields)


def take(array: pa.Array, indices: HostArray, nulls: HostArray | None = None) -> pa.Array:
    """Return the items at `indices`, and a null, whatever the index, wherever `nulls` is set."""
    if indices.size == 0 or (nulls is not None and nulls.all()):
        return pa.nulls(indices.size, array.type)
    return safe_to_take(array).take(flat_array(pa.int64(), indices.astype(np.int64, copy=False), nulls))


def safe_to_take(array: pa.Array) -> pa.Array:
    """Copy an array of nested fixed-size lists, since pyarrow's `take` reads the wrong memory from a slice of one."""
    return pa.concat_arrays([array, array.slice(0, 0)]) if _nests_fixed_lists(array.type) else array


def _nests_fixed_lists(kind: pa.DataType) -> bool:
    return any((is_fixed_list(kind) and is_fixed_list(item)) or _nests_fixed_lists(item) for item in child_types(kind))


def offset_dtype(kind: pa.DataType) -> type[np.integer]:
    is_large = is_large_list(kind) or pa.types.is_large_string(kind) or pa.types.is_large_binary(kind)
    return np.int64 if is_large else np.int32


def validity(nulls: HostArray | None) -> pa.Buffer | None:
    if nulls is None or not nulls.any():
        return None
    return pa.py_buffer(np.packbits(~nulls.reshape(-1), bitorder="little"))


def _numbers(buffer: pa.Buffer | None, dtype: DTypeLike, start: int, count: int) -> HostArray:
    if buffer is None or count == 0:
        return np.zeros(count, dtype)
    numbers = np.frombuffer(buffer, dtype, count, start * np.dtype(dtype).itemsize)
    # The memory is shared with an array that others may hold.
    numbers.flags.writeable = False
    return numbers if numbers.flags.aligned else numbers.copy()


def _bits(buffer: pa.Buffer | None, start: int, count: int) -> HostArray:
    skipped = start % 8
    packed = _numbers(buffer, np.uint8, start // 8, (skipped + count + 7) // 8 if count else 0)
    return np.unpackbits(packed, bitorder="little")[skipped : skipped + count].view(np.bool_)
