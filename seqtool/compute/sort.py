"""A stable sort within rows."""

import numpy as np

from seqtool.compute.layout import cell_bytes, unit_of
from seqtool.compute.selection import INFINITY_BITS
from seqtool.data.column import Array
from seqtool.devices.base import Argument, Device
from seqtool.devices.cpu import Cpu

# The GPU ranks runs of this many cells by counting, and merges from there.
FIRST_RUN = 32
# For each cell, on the GPU, which needs more: two items of 16 bytes, its row's span, and its place in the order.
SCRATCH_BYTES = 44


def sorted_order(device: Device, offsets: Array, keys: Array, nulls: Array | None, descending: bool) -> Array:
    """For each place in the sorted rows, the cell that belongs there, as uint32. There must be under 2**31 cells."""
    order = device.empty(len(keys), np.uint32)
    if len(keys) == 0:
        return order
    size, kind = keys.dtype.itemsize, keys.dtype.kind
    sign = 1 << (8 * size - 1) if kind in "if" else 0
    rows = (len(offsets) - 1, offsets, keys, nulls, sign, INFINITY_BITS[size] if kind == "f" else 0, -int(descending))
    longest = int(np.diff(device.get(offsets)).max())
    if isinstance(device, Cpu):
        device.call(f"SortRows<u{8 * size}>", *rows, _items(device, 2 * longest, size), order)
    else:
        _merge_sort(device, rows, size, longest, order)
    return order


def permute(device: Device, plane: Array, order: Array) -> Array:
    out, size = device.empty(plane.shape, plane.dtype), cell_bytes(plane)
    if isinstance(device, Cpu):
        device.call("Permute", len(order), order, plane, out, size)
    elif out.size:
        unit = unit_of(size, device.address(plane))
        device.for_each(f"Permute<{unit}, {size // unit}>", out.nbytes // unit, order, plane, out)
    return out


def _items(device: Device, count: int, key_bytes: int) -> Array:
    return device.empty((count, 2 if key_bytes == 8 else 1), np.uint64)


def _merge_sort(gpu: Device, rows: tuple[Argument, ...], key_bytes: int, longest: int, order: Array) -> None:
    cells, kernel = len(order), f"SortPass<{'Wide' if key_bytes == 8 else 'Narrow'}Item>"
    items, spans = _items(gpu, cells, key_bytes), gpu.empty(cells, np.uint64)
    gpu.for_each(f"MakeItems<u{8 * key_bytes}>", cells, *rows, items, spans)
    width, spare = FIRST_RUN, _items(gpu, cells * (longest > FIRST_RUN), key_bytes)
    while width < longest:
        gpu.for_each(kernel, cells, items, spans, width, int(width > FIRST_RUN), spare, None)
        width, items, spare = 2 * width, spare, items
    gpu.for_each(kernel, cells, items, spans, width, int(width > FIRST_RUN), None, order)
