"""An index from cells to their rows, for kernels that go through the cells."""

import numpy as np

from seqtool._native import ROW_INDEX_TILE
from seqtool.data.column import Array
from seqtool.devices.base import Device

NO_ROW_INDEX = (None, None)


def make_row_index(device: Device, offsets: Array, cells: int) -> tuple[Array, Array]:
    """Return the fields of a RowIndex. There is at least one row."""
    tile_rows = device.empty(cells // ROW_INDEX_TILE + 2, np.int64)
    device.for_each("FindTileRow", len(tile_rows), len(offsets) - 1, offsets, tile_rows)
    return offsets, tile_rows
