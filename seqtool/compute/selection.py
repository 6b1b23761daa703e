"""Choosing cells by a predicate, and copying the chosen ones together."""

from typing import NamedTuple

import numpy as np

from seqtool.compute import tuning
from seqtool.compute.finder import row_finder
from seqtool.compute.layout import Status, blocks_for, cell_bytes, unit_of
from seqtool.data.cell import Cell
from seqtool.data.column import Array
from seqtool.devices.base import Argument, Device
from seqtool.devices.cpu import Cpu
from seqtool.devices.gpu import OPERATORS, THREADS, Gpu

TILE = 8192  # cells, as in kernels/common/selection.h
INFINITY_BITS = {2: 0x7C00, 4: 0x7F80_0000, 8: 0x7FF0 << 48}


class Predicate(NamedTuple):
    """A struct that says of each cell whether it is kept: its name, its fields, and on the GPU its source."""

    name: str
    arguments: tuple[Argument, ...]
    source: str = OPERATORS


def differs(device: Device, values: Array, nulls: Array | None, value: Cell, null_differs: bool = True) -> Predicate:
    """Keeps the cells that differ from `value`, where NaN equals NaN and a null equals only a null."""
    size, elements = values.dtype.itemsize, value.values.size
    is_plain = elements == 1 and nulls is None and value.nulls is None
    wanted = (device.constant(value.pattern), None if value.nulls is None else device.constant(value.null_pattern))
    infinity = INFINITY_BITS[size] if values.dtype.kind == "f" else 0
    name = f"Differs<u{8 * size}, {str(is_plain).lower()}>"
    return Predicate(name, (values, nulls, *wanted, elements, infinity, int(null_differs)))


class Selection:
    """Which cells a predicate keeps. `likely` is a plane that will be compacted, which a GPU does in the same pass."""

    def __init__(self, device: Device, cells: int, predicate: Predicate, likely: Array | None = None) -> None:
        self._device = device
        self._cells = cells
        self._tiles = tiles = cells // TILE + 1
        self._status = Status(device, 1, scratch=tiles + 1)
        self.words = (device.empty(cells // 32 + 1, np.uint64), device.empty(tiles, np.int64))
        # The kernel may not have run yet when the caller lets go of the predicate's arrays.
        self._predicate = predicate
        self._early: tuple[Array, Array] | None = None
        shared = (cells, *self.words, self._status.address(0))
        if isinstance(device, Cpu):
            device.call(f"Select<{predicate.name}>", *shared, *predicate.arguments)
        elif isinstance(device, Gpu):
            shape, plane = "0, 0", (None, None, 0)
            if likely is not None and 0 < cell_bytes(likely) < tuning.WIDE_CELL_BYTES:
                self._early = likely, device.empty(likely.shape, likely.dtype)
                shape, plane = self._shape(likely), (*self._early, cell_bytes(likely))
            arguments = (*shared, self._status.address(1), *plane, *predicate.arguments)
            device.launch(f"Select<{predicate.name}, {shape}>", tiles, *arguments, source=predicate.source)

    @property
    def kept(self) -> int:
        """Waits for the device."""
        return self._status.words[0]

    def compact(self, plane: Array) -> Array:
        """The kept cells of an array that has one for each."""
        if self._early is not None and plane is self._early[0]:
            return self._early[1][: self.kept]
        device, size = self._device, cell_bytes(plane)
        out = device.empty((self.kept, *plane.shape[1:]), plane.dtype)
        arguments = (self._cells, *self.words, plane, out, size)
        if out.size == 0:
            return out
        if isinstance(device, Cpu):
            device.call("Compact", *arguments)
        elif isinstance(device, Gpu) and size < tuning.WIDE_CELL_BYTES:
            device.launch(f"Compact<{self._shape(plane)}>", self._tiles, *arguments)
        elif isinstance(device, Gpu):
            units = plane.nbytes // unit_of(size, device.address(plane))
            device.launch(f"CompactWide<{self._shape(plane)}>", blocks_for(units, 4 * THREADS), *arguments)
        return out

    def offsets(self, offsets: Array) -> Array:
        """The offsets of the rows once they hold only their kept cells."""
        out = self._device.empty(len(offsets), np.int64)
        self._device.for_each("SelectedOffsets", len(offsets), *self.words, offsets, out)
        return out

    def positions(self, offsets: Array) -> Array:
        """Each kept cell's position in its row, as int64."""
        device, out = self._device, self._device.empty(self.kept, np.int64)
        if out.size:
            arguments = (self._cells, *self.words, *row_finder(device, offsets, self._cells), out)
            if isinstance(device, Cpu):
                device.call("Positions", *arguments)
            elif isinstance(device, Gpu):
                device.launch("Positions", self._tiles, *arguments)
        return out

    def stripped_lengths(self, offsets: Array, from_left: bool) -> Array:
        """Each row's length without the run of unkept cells at one end."""
        out = self._device.empty(len(offsets) - 1, np.int64)
        self._device.for_each("StrippedLengths", len(out), *self.words, offsets, int(from_left), out)
        return out

    def _shape(self, plane: Array) -> str:
        unit = unit_of(cell_bytes(plane), self._device.address(plane))
        return f"{unit}, {cell_bytes(plane) // unit}"
