"""The numbers that shape the GPU's launches. benchmarks/kernels measures their effect."""

MOVE_TILE_BYTES = 32 << 10
MOVE_RUNS = 2048
MOVE_ROWS = 512
MOVE_BATCH = 4
MOVE_BLOCKS = 4

MEASURE_ROWS_PER_THREAD = 8

DENSIFY_TILE_CELLS = 8192
DENSIFY_TILE_BYTES = 64 << 10

# From this size, a tile of a selection is too much for one block to copy.
WIDE_CELL_BYTES = 64

# For each thread, by the bytes of one load.
GATHER_LOADS_IN_FLIGHT = {1: 16, 2: 8, 4: 8, 8: 4, 16: 4}

REDUCE_STAGED_BYTES = 16 << 10
REDUCE_ROWS = 1024
REDUCE_WIDE_TILE_BYTES = 64 << 10
