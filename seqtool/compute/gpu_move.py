"""Chooses and launches the GPU's cell pass: by vectors for short rows of one width, by rows, or by a table of runs."""

from collections.abc import Sequence

import numpy as np

from seqtool._native import FEW_ROWS, OP_CUTS, TILE_ALIGNMENT
from seqtool.compute import tuning
from seqtool.compute.layout import Rows, blocks_for, template, unit_of
from seqtool.compute.steps import COPY, CellMap, Move, chain_type, step_words
from seqtool.data.column import Array
from seqtool.devices.base import Argument
from seqtool.devices.gpu import THREADS, Gpu, Launcher

# About how many cuts kernels/cuda/pieces.cuh may spell out. Longer chains would compile slowly, and go by a table.
MOST_PIECE_STEPS = 100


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
        """Plan the pass for cells of `size` bytes. Give the values' `address` if it may be less aligned than they."""
        self._gpu = gpu
        moves = moves or [COPY]
        self._steps = step_words(gpu, moves)
        self.unit = unit_of(size if cell_map is None else size // len(cell_map.parts), address)
        runs_in_row = 1 + sum(OP_CUTS[move.op] for move in moves)
        piece_steps = len(moves) * runs_in_row * 2 ** sum(move.op == "Rotate" for move in moves)
        by_pieces = size == self.unit and cell_map is None and piece_steps <= MOST_PIECE_STEPS
        row_bytes = target.width * size
        if by_pieces and 0 < row_bytes <= tuning.EVEN_ROW_BYTES and row_bytes % 16 == 0:
            self._plan_vectors(target.rows, row_bytes // 16)
        elif by_pieces and cells * size < tuning.SHORT_ROW_BYTES * target.rows:
            tile = tuning.MOVE_SHORT_MANY_RUNS if runs_in_row > 4 else tuning.MOVE_SHORT
            runs = blocks_for(FEW_ROWS * runs_in_row, THREADS) * THREADS
            shape = (tile.tile_bytes, runs, tile.batch, tile.blocks)
            self._kernel = template("MoveShort", "{source}", target.kind, chain_type(self._steps), size, *shape)
            self._plan_tiles(target, cells, 1, tile, (None, None))
        else:
            tile, cell_units = tuning.MOVE_NARROW if size < 4 else tuning.MOVE, size // self.unit
            tile = tile._replace(rows=min(tile.rows, tuning.MOVE_RUNS // runs_in_row))
            shape = (tile.tile_bytes, tuning.MOVE_RUNS, tile.batch, tile.blocks)
            self._kernel = template(
                "Move", chain_type(self._steps), self.unit, cell_units, cell_map is not None, *shape
            )
            self._plan_tiles(target, cells, cell_units, tile, _on_gpu(gpu, cell_map, cell_units))
        self._rest = gpu.packed((*self._fields, *self._steps))

    def _plan_vectors(self, rows: int, row_vectors: int) -> None:
        each = tuning.EVEN_VECTORS_EACH
        block_rows = THREADS * each // row_vectors
        self._kernel = template("MoveEven", "{source}", chain_type(self._steps), self.unit, each, tuning.EVEN_BLOCKS)
        self._blocks = blocks_for(rows, block_rows)
        self._fields: tuple[Argument, ...] = (rows, row_vectors, block_rows, blocks_for(1 << 20, row_vectors))

    def _plan_tiles(
        self, target: Rows, cells: int, cell_units: int, tile: tuning.TileShape, mapping: tuple[Argument, Argument]
    ) -> None:
        gpu, tile_work = self._gpu, (tile.tile_bytes - 2 * TILE_ALIGNMENT) // self.unit
        row_work, alignment = blocks_for(tile_work, tile.rows - 2), TILE_ALIGNMENT // self.unit
        # The end of the last tile is rounded down like any other, and must still reach the last cell.
        self._blocks = blocks_for(cells * cell_units + target.rows * row_work + alignment - 1, tile_work)
        starts = gpu.empty((self._blocks + 1, 2), np.int64)
        work = (cell_units, row_work, tile_work, alignment)
        gpu.for_each("FindTile", len(starts), target.rows, *target.words(gpu), *work, starts)
        self._fields = (*target.words(gpu), *mapping, starts)

    def prepared(self) -> tuple[Launcher, int, bytes]:
        """Return what `__call__` launches for rows between offsets. Five words go before the fields that it returns."""
        kernel = self._kernel.replace("{source}", "OffsetRows")
        return self._gpu.launcher(kernel, 5 + len(self._rest) // 8), self._blocks, self._rest

    def __call__(self, source: Rows, values: Array | None, out: Array) -> None:
        gpu, kernel = self._gpu, self._kernel.replace("{source}", source.kind)
        gpu.launch(kernel, self._blocks, *source.words(gpu), values, out, rest=self._rest)


def _on_gpu(gpu: Gpu, cell_map: CellMap | None, cell_units: int) -> tuple[Array | None, Array | None]:
    """Put a cell map's parts and fill on the GPU, with an entry for each unit."""
    if cell_map is None:
        return None, None
    parts, units_in_part = cell_map.parts, cell_units // len(cell_map.parts)
    fill = None if cell_map.fill is None else gpu.constant(cell_map.fill)
    if units_in_part == 1:
        return gpu.constant(parts), fill
    units = parts[:, None] * units_in_part + np.arange(units_in_part, dtype=np.int32)
    return gpu.put(np.where(parts[:, None] < 0, np.int32(-1), units)), fill
