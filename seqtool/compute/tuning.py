"""The numbers that shape the GPU's launches. benchmarks/kernels measures their effect."""

MOVE_TILE_BYTES = 32 << 10
MOVE_RUNS = 2048
MOVE_ROWS = 512
MOVE_BATCH = 4

MEASURE_ROWS_PER_THREAD = 8

DENSIFY_TILE_CELLS = 8192
DENSIFY_TILE_BYTES = 64 << 10

# From this size, a tile of a selection is too much for one block to copy.
WIDE_CELL_BYTES = 64
