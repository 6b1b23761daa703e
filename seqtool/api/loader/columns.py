"""A column as flat buffers, from which any rows can be read. This is a stored format: see `cache.VERSION`.

Each level of the Arrow type has a path: the column's number, and then that of the child at each level. Its buffers are

    PATH.offsets   little-endian int64 from 0, for a list, a map or text
    PATH.values    the items of a fixed width, with a byte for each bool; or the bytes of text
    PATH.nulls     a byte for each item, only if any is null
"""

import zlib
from collections.abc import Callable, Mapping
from typing import IO

import numpy as np
import pyarrow as pa

from seqtool.api.loader.buffers import Buffer
from seqtool.data import arrow_buffers
from seqtool.data.arrow_buffers import TEXTS, is_any_list, is_fixed_list, item_type
from seqtool.data.arrow_layouts import split_list
from seqtool.data.column import AnyColumn, ArrowColumn, Column, HostArray, offsets_of
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError
from seqtool.runtime.buffers import BufferPool


class BufferWriter:
    """Appends columns to their buffers. What it writes does not depend on how the rows are cut into chunks."""

    def __init__(self, create: Callable[[str], IO[bytes]]) -> None:
        self._create = create
        self.files: dict[str, IO[bytes]] = {}
        self.checksums: dict[str, int] = {}
        self._items: dict[str, int] = {}  # so far, by path
        self._ends: dict[str, int] = {}  # the last offset, by path

    def append(self, name: str, array: HostArray) -> None:
        if name not in self.files:
            self.files[name] = self._create(name)
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        self.files[name].write(data)
        self.checksums[name] = zlib.crc32(data, self.checksums.get(name, 0))

    def append_offsets(self, path: str, offsets: HostArray) -> None:
        self.append(f"{path}.offsets", offsets[int(path in self._ends) :] + self._ends.get(path, 0))
        self._ends[path] = self._ends.get(path, 0) + int(offsets[-1])

    def append_array(self, path: str, array: pa.Array) -> None:
        kind, nulls = array.type, arrow_buffers.null_mask(array)
        self._append_nulls(path, len(array), nulls)
        if pa.types.is_struct(kind):
            for number, field in enumerate(arrow_buffers.struct_fields(array)):
                self.append_array(f"{path}.{number}", field)
        elif is_fixed_list(kind):
            self.append_array(f"{path}.0", arrow_buffers.spanned_items(array))
        elif is_any_list(kind):
            offsets, items = split_list(array, item_type(kind))
            self.append_offsets(path, offsets)
            self.append_array(f"{path}.0", items)
        elif kind in TEXTS or pa.types.is_map(kind):
            offsets = arrow_buffers.stored_offsets(array).astype(np.int64)
            self.append_offsets(path, offsets - offsets[0])
            if kind in TEXTS:
                text = np.frombuffer(array.buffers()[2] or b"", np.uint8)
                self.append(f"{path}.values", text[offsets[0] : offsets[-1]])
            else:
                self.append_array(f"{path}.0", arrow_buffers.spanned_items(array))
        elif not pa.types.is_null(kind):
            values = arrow_buffers.flat_values(array, _item_dtype(kind))
            if nulls is not None:
                values = values.copy()
                values[nulls] = np.zeros((), values.dtype)
            self.append(f"{path}.values", values)

    def _append_nulls(self, path: str, count: int, nulls: HostArray | None) -> None:
        name, before = f"{path}.nulls", self._items.get(path, 0)
        self._items[path] = before + count
        if nulls is not None and name not in self.files:
            for done in range(0, before, 1 << 24):
                self.append(name, np.zeros(min(1 << 24, before - done), np.bool_))
        if nulls is not None or name in self.files:
            self.append(name, np.zeros(count, np.bool_) if nulls is None else nulls)


def check_storable(name: str, kind: pa.DataType) -> None:
    if pa.types.is_union(kind):
        raise UsageError("a loader cannot hold a union", hint="Leave the column out with drop= or keep=.", column=name)
    for child in arrow_buffers.child_types(kind):
        check_storable(name, child)


def values_name(number: int, kind: ColumnType) -> str:
    """Return the name of the buffer with a numeric column's values."""
    return f"{number}{'.0' * (kind.ndim - 1)}.values"


class ColumnReader:
    def __init__(self, number: int, kind: ColumnType, buffers: Mapping[str, Buffer]) -> None:
        self._path, self._kind, self._buffers = str(number), kind, buffers
        has_nulls = any(name.startswith(f"{number}.") and name.endswith(".nulls") for name in buffers)
        self._values = buffers.get(values_name(number, kind)) if kind.is_numeric and not has_nulls else None

    def take(self, rows: HostArray, pool: BufferPool) -> AnyColumn:
        """Return these rows. Numbers without nulls are read straight into a buffer of the pool."""
        kind = self._kind
        if self._values is None:
            return ArrowColumn(kind, self._array(self._path, kind.arrow, rows, np.ones_like(rows)))
        if kind.is_sequence and kind.length is None:
            starts, ends = self._buffers[f"{self._path}.offsets"].numbers(rows, 2).reshape(-1, 2).T
            lengths = ends - starts
        else:
            width = 1 if kind.length is None else kind.length
            starts, lengths = rows * width, np.full(len(rows), width, np.int64)
        offsets, size = offsets_of(lengths), kind.cell_bytes
        values = self._values.read(starts * size, lengths * size, pool).view(kind.dtype)
        return Column(kind, values.reshape(int(offsets[-1]), *kind.cell_shape), offsets if kind.is_sequence else None)

    def _array(self, path: str, kind: pa.DataType, starts: HostArray, counts: HostArray) -> pa.Array:
        """Return the items in these ranges of one level."""
        total = int(counts.sum())
        if total == 0 or pa.types.is_null(kind):
            return pa.nulls(total, kind)
        stored_nulls = self._buffers.get(f"{path}.nulls")
        nulls = None if stored_nulls is None else stored_nulls.read(starts, counts).view(np.bool_)
        if pa.types.is_struct(kind):
            fields = [self._array(f"{path}.{number}", field.type, starts, counts) for number, field in enumerate(kind)]
            return arrow_buffers.struct_array(kind, total, fields, nulls)
        if is_fixed_list(kind):
            items = self._array(f"{path}.0", item_type(kind), starts * kind.list_size, counts * kind.list_size)
            return arrow_buffers.fixed_list_array(kind.list_size, total, items, nulls)
        if f"{path}.offsets" not in self._buffers:
            dtype = _item_dtype(kind)
            values = self._buffers[f"{path}.values"].read(starts * dtype.itemsize, counts * dtype.itemsize)
            values = values.view(np.bool_ if dtype == np.bool_ else np.uint8)
            data = np.packbits(values, bitorder="little") if dtype == np.bool_ else values
            return pa.Array.from_buffers(kind, total, [arrow_buffers.validity(nulls), pa.py_buffer(data)])
        # A range has one more offset than items.
        stored = self._buffers[f"{path}.offsets"].read(starts * 8, (counts + 1) * 8).view(np.int64)
        lasts = np.cumsum(counts + 1) - 1
        offsets = offsets_of(np.delete(np.diff(stored), lasts[:-1]))
        starts, counts = stored[lasts - counts], stored[lasts] - stored[lasts - counts]
        if kind not in TEXTS:
            items = self._array(f"{path}.0", item_type(kind), starts, counts)
            return arrow_buffers.list_array(kind, offsets, items, nulls)
        bounds = offsets.astype(arrow_buffers.offset_dtype(kind), casting="same_kind")
        parts = [bounds, self._buffers[f"{path}.values"].read(starts, counts)]
        return pa.Array.from_buffers(kind, total, [arrow_buffers.validity(nulls), *map(pa.py_buffer, parts)])


def _item_dtype(kind: pa.DataType) -> np.dtype[np.generic]:
    return np.dtype(np.bool_ if pa.types.is_boolean(kind) else f"V{kind.byte_width}")
