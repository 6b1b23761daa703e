"""A fused chain of the operators in kernels/common/ops.h: a pass over the lengths, and a pass over the cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqtool._native import STEP_WORDS
from seqtool.compute import tuning
from seqtool.compute.gpu_move import GpuMove
from seqtool.compute.layout import Rows, Status, blocks_for, cell_bytes, template
from seqtool.compute.steps import COPY, CellMap, Move, chain_type, step_words
from seqtool.data.column import Array
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST, Cpu
from seqtool.devices.gpu import THREADS, Gpu


class Refusal(NamedTuple):
    row: int
    move: int
    too_long: bool


class Measurement(NamedTuple):
    """The result of a length pass. Asking for anything but the offsets waits for the device."""

    offsets: Array
    status: Status
    width: int | None = None  # where the offsets are its multiples

    @property
    def rows(self) -> Rows:
        return Rows.between(self.offsets) if self.width is None else Rows(len(self.offsets) - 1, width=self.width)

    @property
    def refusal(self) -> Refusal | None:
        """The lowest row that a move refuses, and of its moves the earliest."""
        code = self.status.fault()
        return None if code is None else Refusal(code >> 8, code >> 1 & 127, bool(code & 1))

    @property
    def cells(self) -> list[int]:
        """How many go into each move, and last how many come out."""
        return self.status.words[1:]


def measure(
    device: Device, source: Rows, null_rows: Array | None, moves: Sequence[Move], width: int | None = None
) -> Measurement:
    """Work out the offsets of the rows that the moves make.

    Null and refused rows get no cells. A `width` that all others will have saves a GPU the running sum.
    """
    reported = len(moves) + 2
    if source.rows == 0:
        return Measurement(device.zeros(1, np.int64), Status(device, reported))
    each = tuning.MEASURE_ROWS_EACH if source.rows > tuning.MANY_ROWS else 2
    blocks = blocks_for(source.rows + 1, THREADS * each)
    status = Status(device, reported, scratch=blocks + 1)
    offsets = device.empty(source.rows + 1, np.int64)
    shared = (source.rows, *source.words(device), null_rows, offsets, status.address(0), status.address(1))
    words = step_words(device, moves)
    if isinstance(device, Gpu):
        shape = (null_rows is not None, width is not None, each, tuning.MEASURE_BLOCKS)
        kernel = template("Measure", source.kind, chain_type(words), *shape)
        device.launch(kernel, blocks, *shared, width or 0, status.address(reported), *words)
        return Measurement(offsets, status, width)
    if isinstance(device, Cpu):
        device.call("Measure", *shared, np.array(words, np.int64), len(moves))
    return Measurement(offsets, status)


def length_after(length: int, moves: Sequence[Move]) -> int | None:
    """Return what moves with constant operands make of one row's length, or None if they refuse it."""
    measured = measure(HOST, Rows(1, width=length), None, moves)
    return None if measured.refusal else measured.cells[-1]


def move(
    device: Device,
    source: Rows,
    target: Rows,
    values: Array,
    moves: Sequence[Move],
    cells: int,
    cell_map: CellMap | None = None,
) -> Array:
    """Write the rows that `target` lays out. `cells` is at least their total, and the length of the result.

    A source with `starts` may reach past `values` into other arrays, as in join.py, so nothing there is read ahead.
    """
    out = device.empty((cells, *values.shape[1:]), values.dtype)
    if out.size == 0 or source.rows == 0:
        return out
    size = cell_bytes(values)
    if isinstance(device, Gpu):
        GpuMove(device, target, moves, size, cells, cell_map, device.address(values))(source, values, out)
    elif isinstance(device, Cpu):
        words = step_words(device, moves or [COPY])
        layout = (source.rows, *source.words(device), *target.words(device), values, len(values), out, size)
        mapping = (
            (None, None, 0, 0) if cell_map is None else (*cell_map, size // len(cell_map.parts), len(cell_map.parts))
        )
        device.call("Move", *layout, *mapping, np.array(words, np.int64), len(words) // STEP_WORDS)
    return out
