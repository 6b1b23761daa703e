"""A fused chain of the operators in kernels/common/ops.h: a pass over the lengths, and a pass over the cells."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from seqtool import _native
from seqtool.compute import tuning
from seqtool.compute.layout import Rows, Status, blocks_for, cell_bytes, integer_kind, template, unit_of
from seqtool.data.column import Array, HostArray
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST, Cpu
from seqtool.devices.gpu import THREADS, Gpu

# The most runs that each operator adds to a row, in the order of their codes.
OP_CUTS: dict[str, int] = _native.OP_CUTS
_OP_CODES = {name: code for code, name in enumerate(OP_CUTS)}
TILE_ALIGNMENT = 128  # bytes, as in kernels/cuda/tiles.cuh
FEW_ROWS = 32  # as in kernels/cuda/move_short.cuh


class Counting(NamedTuple):
    """An operand that counts the rows: from `number`, or with `wraps` from 0 and modulo `number`."""

    number: int
    wraps: bool = False


# A constant, a count, or an integer array on the device with a number for each row.
Operand: TypeAlias = int | Counting | Array


class Move(NamedTuple):
    """One operator with its operands. `fill` is a Cell's pattern."""

    op: str
    a: Operand = 0
    b: Operand = 0
    fill: HostArray | None = None


COPY = Move("Trim")


class CellMap(NamedTuple):
    """Rearranges each cell. It is cut into equal parts, and `parts` names the source of each, or -1 for `fill`'s."""

    parts: HostArray  # int32
    fill: HostArray | None = None


class Refusal(NamedTuple):
    row: int
    move: int
    too_long: bool


class Measurement(NamedTuple):
    """The output's offsets, at once. Asking for anything else waits for the device."""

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
    """Null and refused rows get no cells. A `width` that all others will have saves a GPU the running sum."""
    reported = len(moves) + 2
    if source.rows == 0:
        return Measurement(device.zeros(1, np.int64), Status(device, reported))
    # The kernel has a copy of the chain for each row that a thread takes, so a long chain gets fewer.
    rounds = max(1, tuning.MEASURE_ROUNDS >> len(moves) // 4) if source.rows > tuning.MANY_ROWS else 1
    blocks = blocks_for(source.rows + 1, THREADS * 4 * rounds)
    status = Status(device, reported, scratch=blocks + 1)
    offsets = device.empty(source.rows + 1, np.int64)
    shared = (source.rows, *source.words(device), null_rows, offsets, status.address(0), status.address(1))
    words = _words(device, moves)
    if isinstance(device, Gpu):
        kernel = template("Measure", _chain(words), width is not None, rounds, tuning.MEASURE_BLOCKS)
        device.launch(kernel, blocks, *shared, width or 0, status.address(reported), *words)
        return Measurement(offsets, status, width)
    if isinstance(device, Cpu):
        device.call("Measure", *shared, np.array(words, np.int64), len(moves))
    return Measurement(offsets, status)


def length_after(length: int, moves: Sequence[Move]) -> int | None:
    """What moves with constant operands make of one row's length, or None if they refuse it."""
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
    """Writes the rows that `target` lays out. `cells` is at least their total, and the length of the result."""
    out = device.empty((cells, *values.shape[1:]), values.dtype)
    if out.size == 0 or source.rows == 0:
        return out
    size = cell_bytes(values)
    if isinstance(device, Gpu):
        GpuMove(device, target, moves, size, cells, cell_map, device.address(values))(source, values, out)
    elif isinstance(device, Cpu):
        words = _words(device, moves or [COPY])
        layout = (source.rows, *source.words(device), *target.words(device), values, out, size)
        mapping = (
            (None, None, 0, 0) if cell_map is None else (*cell_map, size // len(cell_map.parts), len(cell_map.parts))
        )
        device.call("Move", *layout, *mapping, np.array(words, np.int64), len(words) // 6)
    return out


class GpuMove:
    """The cell pass for one target, cut into tiles. It serves any source whose values are aligned to `unit`."""

    def __init__(
        self,
        gpu: Gpu,
        target: Rows,
        moves: Sequence[Move],
        size: int,
        cells: int,
        cell_map: CellMap | None = None,
        address: int = 0,
    ) -> None:
        """A cell has `size` bytes. `address` is that of the values, where they may be less aligned than their cells."""
        self._gpu = gpu
        self._target = target.words(gpu)
        moves = moves or [COPY]
        part_bytes = size if cell_map is None else size // len(cell_map.parts)
        self.unit = unit = unit_of(part_bytes, address)
        mapping = [None, None]
        if cell_map is not None:
            mapping = [_unit_map(gpu, cell_map.parts, part_bytes // unit), None]
            mapping[1] = None if cell_map.fill is None else gpu.constant(cell_map.fill)

        words, cell_units, runs_in_row = _words(gpu, moves), size // unit, 1 + sum(OP_CUTS[it.op] for it in moves)
        short_row_bytes = tuning.SHORT_EVEN_ROW_BYTES if target.width else tuning.SHORT_ROW_BYTES
        if cell_units == 1 and cell_map is None and cells * size < short_row_bytes * target.rows:
            tile_bytes, most_rows, batch, blocks = tuning.MOVE_SHORT_MANY_RUNS if runs_in_row > 4 else tuning.MOVE_SHORT
            runs = blocks_for(FEW_ROWS * runs_in_row, THREADS) * THREADS
            self._kernel = template("MoveShort", _chain(words), unit, tile_bytes, runs, batch, blocks)
        else:
            tile_bytes, most_rows, batch, blocks = tuning.MOVE_NARROW if size < 4 else tuning.MOVE
            most_rows = min(most_rows, tuning.MOVE_RUNS // runs_in_row)
            shape = (unit, cell_units, cell_map is not None, tile_bytes, tuning.MOVE_RUNS, batch, blocks)
            self._kernel = template("Move", _chain(words), *shape)
        tile_work = (tile_bytes - 2 * TILE_ALIGNMENT) // unit
        row_work = blocks_for(tile_work, most_rows - 2)
        self._tiles = blocks_for(cells * cell_units + target.rows * row_work, tile_work)
        starts = gpu.empty((self._tiles + 1, 2), np.int64)
        work = (cell_units, row_work, tile_work, TILE_ALIGNMENT // unit)
        gpu.for_each("FindTile", len(starts), target.rows, *self._target, *work, starts)
        self._fields = (*mapping, starts, *words)

    def __call__(self, source: Rows, values: Array | None, out: Array) -> None:
        self._gpu.launch(self._kernel, self._tiles, *source.words(self._gpu), *self._target, values, out, *self._fields)


def _unit_map(gpu: Gpu, parts: HostArray, units_in_part: int) -> Array:
    if units_in_part == 1:
        return gpu.constant(parts)
    units = parts[:, None] * units_in_part + np.arange(units_in_part, dtype=np.int32)
    return gpu.put(np.where(parts[:, None] < 0, np.int32(-1), units))


def largest_parts(sources: HostArray) -> HostArray:
    """A CellMap's parts, as large as can be, for a cell whose elements come from `sources`, or -1 for the fill."""
    flat = sources.reshape(-1)
    follows = np.where(flat[1:] < 0, flat[:-1] < 0, (flat[1:] == flat[:-1] + 1) & (flat[:-1] >= 0))
    run_starts = np.append(0, np.flatnonzero(~follows) + 1)
    part = math.gcd(len(flat), *run_starts.tolist(), *np.maximum(flat[run_starts], 0).tolist())
    return np.ascontiguousarray(flat[::part] // part, np.int32)


def _words(device: Device, moves: Sequence[Move]) -> list[int]:
    """The Step structs of kernels/common/chain.h, six words each."""
    words: list[int] = []
    for op, a, b, fill in moves:
        words += _OP_CODES[op], *_operand(device, a), *_operand(device, b)
        words.append(0 if fill is None else device.address(device.constant(fill)))
    return words


def _operand(device: Device, operand: Operand) -> tuple[int, int]:
    if isinstance(operand, int):
        return 0, operand
    if isinstance(operand, Counting):
        return 16 + operand.wraps, operand.number
    return integer_kind(operand.dtype), device.address(operand)


def _chain(words: list[int]) -> str:
    names = list(OP_CUTS)
    bound = (f"Bound<{names[words[at]]}, {words[at + 1]}, {words[at + 3]}>" for at in range(0, len(words), 6))
    return f"Chain<{', '.join(bound)}>"
