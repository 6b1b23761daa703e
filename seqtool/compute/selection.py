"""Choosing cells by a predicate, and copying the chosen ones together."""

from typing import NamedTuple

import numpy as np

from seqtool._native import CPU_SPAN
from seqtool.compute import tuning
from seqtool.compute.layout import Status, blocks_for, cell_bytes, template, unit_of
from seqtool.compute.row_index import make_row_index
from seqtool.data.cell import Cell
from seqtool.data.column import Array
from seqtool.devices.base import Argument, Device
from seqtool.devices.cpu import Cpu
from seqtool.devices.gpu import OPERATORS, THREADS, WARPS, Gpu

INFINITY_BITS = {2: 0x7C00, 4: 0x7F80_0000, 8: 0x7FF0 << 48}
_ZERO = Cell(np.zeros((), np.uint8))


class Predicate(NamedTuple):
    """A struct that says of each cell whether it is kept: its name, its fields, and on the GPU its source.

    `lanes` is how many cells it would take at once on a GPU, and 1 if its arrays are not aligned for more.
    """

    name: str
    arguments: tuple[Argument, ...]
    lanes: int
    source: str = OPERATORS


def differs(device: Device, values: Array, nulls: Array | None, value: Cell) -> Predicate:
    """Keep the cells that differ from `value`, where NaN equals NaN and a null equals only a null."""
    size, elements = values.dtype.itemsize, value.values.size
    has_nulls = nulls is not None or value.nulls is not None
    wanted = (device.constant(value.pattern), None if value.nulls is None else device.constant(value.null_pattern))
    arguments = (values, nulls, *wanted, elements, INFINITY_BITS[size] if values.dtype.kind == "f" else 0)
    if isinstance(device, Gpu) and cell_bytes(values) >= tuning.WIDE_CELL_BYTES:
        lanes = 1 if has_nulls else unit_of(cell_bytes(values), device.address(values)) // size
        flags = device.zeros(len(values), np.uint8)
        device.for_each(f"FlagDiffering<u{8 * size}, {lanes}, {elements}>", values.size // lanes, *arguments, flags)
        return is_set(device, flags)
    is_plain = elements == 1 and not has_nulls
    name = template("DiffersByLanes" if isinstance(device, Gpu) else "Differs", f"u{8 * size}", is_plain)
    return Predicate(name, arguments, 16 // size if device.address(values) % 16 == 0 and elements == 1 else 1)


def is_set(device: Device, flags: Array) -> Predicate:
    return differs(device, flags, None, _ZERO)


def _fits_vectors(device: Device, buffer: Array) -> bool:
    return cell_bytes(buffer) in (1, 2, 4, 8) and device.address(buffer) % 16 == 0


class Selection:
    """Which cells a predicate keeps. `likely` is a buffer to be compacted, which a GPU may do in the same pass.

    A GPU would have to wait for the number of kept cells, so its results have room for all. Cut them to `kept`.
    """

    def __init__(self, device: Device, cells: int, predicate: Predicate, likely: Array | None = None) -> None:
        self._device = device
        self._cells = cells
        # The kernel may not have run yet when the caller lets go of the predicate's arrays.
        self._predicate = predicate
        self._early: tuple[Array, Array] | None = None
        lanes, rounds = predicate.lanes, tuning.SELECT_ROUNDS
        if isinstance(device, Gpu) and lanes > 1 and likely is not None and _fits_vectors(device, likely):
            lanes, self._early = 16 // cell_bytes(likely), (likely, device.empty(likely.shape, likely.dtype))
        span = 32 * lanes * rounds if isinstance(device, Gpu) else CPU_SPAN
        blocks = cells // (span * WARPS) + 1
        self._status = Status(device, 1, scratch=blocks + 1)
        self.words = (
            device.empty(cells // 32 + 1, np.uint64),
            device.empty(blocks * WARPS, np.int64),
            span.bit_length() - 1,
        )
        shared = (cells, *self.words, self._status.address(0))
        if isinstance(device, Cpu):
            device.call(f"Select<{predicate.name}>", *shared, *predicate.arguments)
        elif isinstance(device, Gpu):
            kernel = template("Select", predicate.name, lanes, rounds, bool(self._early), tuning.SELECT_BLOCKS)
            compacted = self._early or (None, None)
            arguments = (*shared, self._status.address(1), *compacted, 16 // lanes, *predicate.arguments)
            device.launch(kernel, blocks, *arguments, source=predicate.source)
        self._capacity = self.kept if isinstance(device, Cpu) else cells

    @property
    def kept(self) -> int:
        """The number of kept cells. The first use waits for the device."""
        return self._status.words[0]

    def compact(self, buffer: Array) -> Array:
        """Return the kept cells of an array that has one for each."""
        if self._early is not None and buffer is self._early[0]:
            return self._early[1]
        device, size = self._device, cell_bytes(buffer)
        out = device.empty((self._capacity, *buffer.shape[1:]), buffer.dtype)
        arguments = (self._cells, *self.words, buffer, out, size)
        if isinstance(device, Cpu):
            device.call("Compact", *arguments)
        elif isinstance(device, Gpu) and size:
            unit = unit_of(size, device.address(buffer))
            words = max(1, 32 * unit // size)
            parts = blocks_for(size // unit, 32)
            blocks = blocks_for(blocks_for(self._cells, 32 * words) * parts, WARPS)
            device.launch(f"Compact<{unit}, {size // unit}, {words}, {parts}>", blocks, *arguments)
        return out

    def offsets(self, offsets: Array) -> Array:
        """Return the offsets of the rows once they hold only their kept cells."""
        out = self._device.empty(len(offsets), np.int64)
        self._device.for_each("SelectedOffsets", len(offsets), *self.words, offsets, out)
        return out

    def positions(self, offsets: Array) -> Array:
        """Return each kept cell's position in its row, as int64."""
        device, out = self._device, self._device.empty(self._capacity, np.int64)
        if out.size:
            arguments = (self._cells, *self.words, *make_row_index(device, offsets, self._cells), out)
            if isinstance(device, Cpu):
                device.call("Positions", *arguments)
            elif isinstance(device, Gpu):
                device.launch("Positions", blocks_for(self._cells, 32 * THREADS), *arguments)
        return out

    def stripped_lengths(self, offsets: Array, from_left: bool) -> Array:
        """Return each row's length without the run of unkept cells at one end."""
        out = self._device.empty(len(offsets) - 1, np.int64)
        self._device.for_each("StrippedLengths", len(out), *self.words, offsets, int(from_left), out)
        return out
