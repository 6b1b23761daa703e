"""Sparse rows to dense ones."""

import math

import numpy as np

from seqtool.compute import tuning
from seqtool.compute.layout import Status, blocks_for, cell_bytes, integer_kind, template, type_name, unit_of
from seqtool.compute.rows import even_offsets
from seqtool.data.column import Array, HostArray
from seqtool.devices.base import Device
from seqtool.devices.cpu import Cpu
from seqtool.devices.gpu import Gpu

# The words of a Status, each the lowest row with that fault.
OUT_OF_RANGE, DUPLICATED, OVERFLOWED = range(3)
_NO_ENTRY = np.zeros(16, np.uint8)


def densify(
    device: Device,
    offsets: Array,
    indices: Array,
    values: Array,
    fill: HostArray,
    width: int,
    status: Status,
    *,
    one_value: bool = False,
    find_duplicates: bool = False,
) -> Array:
    """Return `width` cells for each row. The last entry for an index wins. With `one_value`, all share one."""
    rows, size = len(offsets) - 1, cell_bytes(values)
    out = device.empty((rows * width, *values.shape[1:]), values.dtype)
    cells = (None, values) if one_value else (values, None)
    faults = (status.address(OUT_OF_RANGE), status.address(DUPLICATED) if find_duplicates else None)
    kind = integer_kind(indices.dtype)
    arguments = (rows, width, offsets, indices, kind, *cells, device.constant(fill), size, out, *faults)
    if isinstance(device, Cpu):
        device.call("Densify", *arguments)
    elif isinstance(device, Gpu):
        unit = unit_of(size, device.address(values))
        if unit == size:
            tile = min(tuning.DENSIFY.tile_bytes // size, (tuning.DENSIFY.rows - 2) * width // 16 * 16)
            kernel = template("Densify", kind, unit, not one_value, *tuning.DENSIFY)
            device.launch(kernel, blocks_for(len(out), tile), *arguments, tile)
        else:
            tile = max(16, min(4096, tuning.DENSIFY_TENSOR_TILE_BYTES // size // 16 * 16))
            device.launch(
                f"DensifyTensors<{kind}, {unit}, {size // unit}, {tile}>", blocks_for(len(out), tile), *arguments
            )
    return out


def sum_duplicates(device: Device, offsets: Array, indices: Array, values: Array, width: int, status: Status) -> Array:
    """Return the values, where the last entry for each index holds the total. All indices must be in range."""
    entry_numbers = even_offsets(device, len(indices), 1)
    last_entry = densify(device, offsets, indices, entry_numbers, _NO_ENTRY, width, status)
    elements = math.prod(values.shape[1:])
    totals = device.empty((values.size, 1 if values.dtype.kind == "f" else 2), np.int64)
    out = device.empty(values.shape, values.dtype)
    entries = (offsets, indices, integer_kind(indices.dtype), last_entry, values, totals, out)
    functor = f"SumDuplicates<{type_name(values.dtype)}>"
    device.for_each(functor, (len(offsets) - 1) * elements, width, elements, *entries, status.address(OVERFLOWED))
    return out
