"""A fused chain of the operators in kernels/common/ops.h: a pass over the lengths, and a pass over the cells."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from seqtool import _native
from seqtool.compute import tuning
from seqtool.compute.layout import Rows, Status, blocks_for, cell_bytes, integer_kind, template, unit_of
from seqtool.data.column import Array, HostArray
from seqtool.devices.base import Argument, Device
from seqtool.devices.cpu import HOST, Cpu
from seqtool.devices.gpu import THREADS, Gpu

# The most runs that each operator adds to a row, in the order of their codes.
OP_CUTS: dict[str, int] = _native.OP_CUTS
_OP_CODES = {name: code for code, name in enumerate(OP_CUTS)}
TILE_ALIGNMENT = 128  # bytes, as in kernels/cuda/tiles.cuh
FEW_ROWS = 32  # as in kernels/cuda/move_short.cuh
# About how many cuts kernels/cuda/pieces.cuh may spell out. Longer chains would compile slowly, and go by a table.
MOST_PIECE_STEPS = 100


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
    each = tuning.MEASURE_ROWS_EACH if source.rows > tuning.MANY_ROWS else 2
    blocks = blocks_for(source.rows + 1, THREADS * each)
    status = Status(device, reported, scratch=blocks + 1)
    offsets = device.empty(source.rows + 1, np.int64)
    shared = (source.rows, *source.words(device), null_rows, offsets, status.address(0), status.address(1))
    words = _words(device, moves)
    if isinstance(device, Gpu):
        shape = (null_rows is not None, width is not None, each, tuning.MEASURE_BLOCKS)
        kernel = template("Measure", source.kind, _chain(words), *shape)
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
    """Writes the rows that `target` lays out. `cells` is at least their total, and the length of the result.

    A source with `starts` may reach past `values` into other arrays, as in join.py, so nothing there is read ahead.
    """
    out = device.empty((cells, *values.shape[1:]), values.dtype)
    if out.size == 0 or source.rows == 0:
        return out
    size = cell_bytes(values)
    if isinstance(device, Gpu):
        GpuMove(device, target, moves, size, cells, cell_map, device.address(values))(source, values, out)
    elif isinstance(device, Cpu):
        words = _words(device, moves or [COPY])
        layout = (source.rows, *source.words(device), *target.words(device), values, len(values), out, size)
        mapping = (
            (None, None, 0, 0) if cell_map is None else (*cell_map, size // len(cell_map.parts), len(cell_map.parts))
        )
        device.call("Move", *layout, *mapping, np.array(words, np.int64), len(words) // 6)
    return out


class GpuMove:
    """The cell pass for one target. It serves any source whose values are aligned to `unit`."""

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
        moves = moves or [COPY]
        self._steps = _words(gpu, moves)
        self.unit = unit_of(size if cell_map is None else size // len(cell_map.parts), address)
        runs_in_row = 1 + sum(OP_CUTS[it.op] for it in moves)
        wraps = sum(it.op == "Rotate" for it in moves)
        by_pieces = size == self.unit and cell_map is None and len(moves) * runs_in_row << wraps <= MOST_PIECE_STEPS
        row_bytes = target.width * size
        if by_pieces and 0 < row_bytes <= tuning.EVEN_ROW_BYTES and row_bytes % 16 == 0:
            self._plan_vectors(target.rows, row_bytes // 16)
        elif by_pieces and cells * size < tuning.SHORT_ROW_BYTES * target.rows:
            tile = tuning.MOVE_SHORT_MANY_RUNS if runs_in_row > 4 else tuning.MOVE_SHORT
            runs = blocks_for(FEW_ROWS * runs_in_row, THREADS) * THREADS
            shape = (tile.tile_bytes, runs, tile.batch, tile.blocks)
            self._kernel = template("MoveShort", "{source}", target.kind, _chain(self._steps), size, *shape)
            self._plan_tiles(target, cells, 1, tile, (None, None))
        else:
            tile, cell_units = tuning.MOVE_NARROW if size < 4 else tuning.MOVE, size // self.unit
            tile = tile._replace(rows=min(tile.rows, tuning.MOVE_RUNS // runs_in_row))
            shape = (tile.tile_bytes, tuning.MOVE_RUNS, tile.batch, tile.blocks)
            self._kernel = template("Move", _chain(self._steps), self.unit, cell_units, cell_map is not None, *shape)
            self._plan_tiles(target, cells, cell_units, tile, _on_gpu(gpu, cell_map, cell_units))
        self._rest = gpu.packed((*self._fields, *self._steps))

    def _plan_vectors(self, rows: int, row_vectors: int) -> None:
        each = tuning.EVEN_VECTORS_EACH
        block_rows = THREADS * each // row_vectors
        self._kernel = template("MoveEven", "{source}", _chain(self._steps), self.unit, each, tuning.EVEN_BLOCKS)
        self._blocks = blocks_for(rows, block_rows)
        self._fields: tuple[Argument, ...] = (rows, row_vectors, block_rows, blocks_for(1 << 20, row_vectors))

    def _plan_tiles(
        self, target: Rows, cells: int, cell_units: int, tile: tuning.TileShape, mapping: tuple[Argument, Argument]
    ) -> None:
        gpu, tile_work = self._gpu, (tile.tile_bytes - 2 * TILE_ALIGNMENT) // self.unit
        row_work = blocks_for(tile_work, tile.rows - 2)
        self._blocks = blocks_for(cells * cell_units + target.rows * row_work, tile_work)
        starts = gpu.empty((self._blocks + 1, 2), np.int64)
        work = (cell_units, row_work, tile_work, TILE_ALIGNMENT // self.unit)
        gpu.for_each("FindTile", len(starts), target.rows, *target.words(gpu), *work, starts)
        self._fields = (*target.words(gpu), *mapping, starts)

    def __call__(self, source: Rows, values: Array | None, out: Array) -> None:
        gpu, kernel = self._gpu, self._kernel.replace("{source}", source.kind)
        gpu.launch(kernel, self._blocks, *source.words(gpu), values, out, rest=self._rest)


def _on_gpu(gpu: Gpu, cell_map: CellMap | None, cell_units: int) -> tuple[Array | None, Array | None]:
    """With an entry for each unit."""
    if cell_map is None:
        return None, None
    parts, units_in_part = cell_map.parts, cell_units // len(cell_map.parts)
    fill = None if cell_map.fill is None else gpu.constant(cell_map.fill)
    if units_in_part == 1:
        return gpu.constant(parts), fill
    units = parts[:, None] * units_in_part + np.arange(units_in_part, dtype=np.int32)
    return gpu.put(np.where(parts[:, None] < 0, np.int32(-1), units)), fill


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
