"""Reductions along each row."""

import math

import numpy as np
from numpy.typing import DTypeLike

from seqtool.compute import tuning
from seqtool.compute.folds import fold_rows
from seqtool.compute.layout import Rows, Status, blocks_for, cell_bytes, template, type_name
from seqtool.data.column import Array
from seqtool.devices.base import Device
from seqtool.devices.cpu import Cpu
from seqtool.devices.gpu import THREADS, Gpu


def reduce_rows(
    device: Device, how: str, offsets: Array, values: Array, nulls: Array | None, dtype: DTypeLike, status: Status
) -> Array:
    """Reduce each row to one cell. `how` is Sum, CountSet, Min or Max, or a fold of compute/folds.py.

    Only a sum or a count means anything for an empty row.
    Values under `nulls` are skipped. The status gets the lowest row whose sum does not fit int64.
    """
    how = "OrderedSum" if how == "Sum" and values.dtype.kind == "f" else how
    if how not in ("Sum", "CountSet", "Min", "Max"):
        return fold_rows(device, how, offsets, values, nulls, dtype, status)
    rows = len(offsets) - 1
    out = device.empty((rows, *values.shape[1:]), dtype)
    if out.size == 0:
        return out
    element = type_name(values.dtype)
    reducer = {"Sum": f"Sum<{element}, {type_name(out.dtype)}>", "CountSet": how}.get(how, f"{how}<{element}>")
    arguments = (rows, offsets, math.prod(values.shape[1:]), values, nulls, out, status.address(0))
    if isinstance(device, Cpu):
        device.call(f"Reduce<{reducer}>", *arguments)
    elif isinstance(device, Gpu):
        _launch(device, reducer, arguments)
    return out


def _launch(gpu: Gpu, reducer: str, arguments: tuple[Array, ...]) -> None:
    rows, offsets, elements, values, nulls = arguments[:5]
    staged = tuning.REDUCE_STAGED_BYTES[values.dtype.itemsize] if cell_bytes(values) < tuning.WIDE_CELL_BYTES else 0
    if staged:
        tile_cells = (staged - 32) // cell_bytes(values) - 1
        row_work = blocks_for(tile_cells * elements, tuning.REDUCE_ROWS)
    else:
        tile_cells, row_work = max(16, tuning.REDUCE_WIDE_TILE_BYTES // cell_bytes(values)), 4
    tiles = blocks_for(len(values) + rows * row_work, tile_cells)
    starts = gpu.empty((tiles + 1, 2), np.int64)
    gpu.for_each("FindTile", tiles + 1, rows, *Rows.between(offsets).words(gpu), 1, row_work, tile_cells, 1, starts)
    # The largest state has 16 bytes.
    tiled = (*arguments, tiles, starts, *(gpu.empty((tiles, elements, 2), np.int64) for _ in ("heads", "tails")))
    gpu.launch(template("Reduce", reducer, elements, nulls is not None, staged), tiles, *tiled)
    lanes = 32 if staged else 1
    blocks = blocks_for(tiles * elements * lanes, THREADS)
    gpu.launch(f"JoinTiles<{reducer}, {elements}, {lanes}>", blocks, *tiled, row_work, tile_cells)
