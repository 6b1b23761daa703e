"""Rows made of pieces of other rows. The pieces are worked out on the host, and their cells move on the device."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqtool.compute.columns import move_planes
from seqtool.compute.layout import Rows
from seqtool.compute.move import move
from seqtool.data.column import Array, Column, HostArray, offsets_of
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.devices.cpu import Cpu


class Pieces:
    """Stretches of cells, each from an int64 start to its end, to be laid one after another."""

    def __init__(self, device: Device, starts: HostArray, ends: HostArray) -> None:
        self.offsets = offsets_of(ends - starts)
        self.cells = int(self.offsets[-1])
        self._device = device
        self._source = Rows(len(starts), starts=device.put(starts), ends=device.put(ends))
        self._target = Rows.between(device.put(self.offsets))

    def of(self, column: Column) -> Column:
        """The pieces of a column on the device, whose offsets and null rows are left for the caller to set."""
        return move_planes(self._device, column, self._source, self._target, [], self.cells)


def positions_in(device: Device, edges: HostArray) -> Array:
    """For each cell between the edges, its int32 position in its piece."""
    lengths = np.diff(edges)
    counting = device.put(np.arange(lengths.max(initial=0), dtype=np.int32))
    source = Rows(len(lengths), starts=device.zeros(len(lengths), np.int64), ends=device.put(lengths))
    return move(device, source, Rows.between(device.put(edges)), counting, [], int(edges[-1]))


def cut_up(starts: HostArray, ends: HostArray, counts: HostArray, size: int, step: int) -> tuple[HostArray, HostArray]:
    """The starts and ends of `counts` pieces of each stretch: `step` apart, and of `size` cells or up to its end."""
    before = offsets_of(counts)
    cut = np.repeat(starts - before[:-1] * step, counts) + np.arange(before[-1]) * step
    return cut, np.minimum(cut + size, np.repeat(ends, counts))


def cells_between(column: Column, start: int, stop: int) -> Column:
    """Cells [start, stop) of a column on the host, in what they leave of their rows."""
    offsets = column.offsets
    assert offsets is not None
    inside = offsets[np.searchsorted(offsets, start, "right") : np.searchsorted(offsets, stop, "left")]
    nulls = None if column.nulls is None else column.nulls[start:stop]
    edges = np.concatenate([[start], inside, [stop]]) - start
    return Column(column.type, column.values[start:stop], edges, None, nulls, column.pool)


def stack_offsets(parts: Sequence[HostArray]) -> HostArray:
    return parts[0] if len(parts) == 1 else offsets_of(np.concatenate([np.diff(part) for part in parts]))


def stack_cells(device: Device, columns: Sequence[Column]) -> Column:
    """The cells of one column on the device after those of another, with no offsets."""
    first = columns[0]
    if len(columns) == 1:
        return first._replace(offsets=None, null_rows=None)
    nulls = None
    if any(column.nulls is not None for column in columns):
        planes = [device.zeros(it.values.shape, np.uint8) if it.nulls is None else it.nulls for it in columns]
        nulls = _stack(device, planes)
    if not first.type.is_pooled:
        return Column(first.type, _stack(device, [column.values for column in columns]), nulls=nulls)
    pool = pa.concat_arrays([_elements(column.map_buffers(device.get)) for column in columns])
    shape = (sum(len(column.values) for column in columns), *first.type.cell_shape)
    return Column(first.type, device.put(np.arange(len(pool)).reshape(shape)), nulls=nulls, pool=pool)


def _elements(column: Column) -> pa.Array:
    nulls = None if column.nulls is None else column.nulls.reshape(-1) != 0
    return as_arrow(Column(ColumnType(column.type.element), column.values.reshape(-1), None, nulls, None, column.pool))


def _stack(device: Device, planes: Sequence[Array]) -> Array:
    out = device.empty((sum(map(len, planes)), *planes[0].shape[1:]), planes[0].dtype)
    if isinstance(device, Cpu):
        return np.concatenate(planes, out=out)
    address = device.address(out)
    for plane in planes:
        # By the element: with a wider unit, which kernel is compiled would depend on the data.
        device.for_each(f"CopyUnits<{plane.dtype.itemsize}>", plane.size, plane, address)
        address += plane.nbytes
    return out
