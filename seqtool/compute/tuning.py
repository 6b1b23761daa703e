"""The numbers that shape the GPU's launches. benchmarks/kernels measures their effect."""

from typing import NamedTuple


class MoveShape(NamedTuple):
    tile_bytes: int
    rows: int  # in a tile, at most
    batch: int  # vectors that a thread has in flight
    blocks: int  # on a multiprocessor, at least


MOVE = MoveShape(32 << 10, 512, 4, 6)
MOVE_NARROW = MoveShape(32 << 10, 512, 2, 6)
MOVE_SHORT = MoveShape(12 << 10, 2048, 2, 8)
MOVE_RUNS = 2048
SHORT_ROW_BYTES = 256

MEASURE_ROUNDS = 4
MEASURE_BLOCKS = 3
MANY_ROWS = 1 << 19
LOOK_BACK_WINDOWS = 4

DENSIFY_TILE_BYTES = 32 << 10
DENSIFY_ROWS = 1024
DENSIFY_BATCH = 4
DENSIFY_BLOCKS = 5
DENSIFY_TENSOR_TILE_BYTES = 64 << 10

SELECT_ROUNDS = 8
SELECT_BLOCKS = 4

# From this size, neighbouring threads share a cell.
WIDE_CELL_BYTES = 64

# For each thread, by the bytes of one load.
GATHER_LOADS_IN_FLIGHT = {1: 16, 2: 8, 4: 8, 8: 4, 16: 4}

REDUCE_STAGED_BYTES = 16 << 10
REDUCE_ROWS = 2048
REDUCE_WIDE_TILE_BYTES = 128 << 10
