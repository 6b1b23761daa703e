"""The numbers that shape the GPU's launches, chosen on an H200 with benchmarks/kernels.

A comment's figures are shares of a copy's bandwidth: with this number, and with the next best that was tried.
"""

from typing import NamedTuple


class TileShape(NamedTuple):
    tile_bytes: int
    rows: int  # in a tile, at most
    batch: int  # loads that a thread has in flight
    blocks: int  # on a multiprocessor, at least, which caps the registers


class SortNetwork(NamedTuple):
    each: int  # a thread's items
    blocks: int  # on a multiprocessor, at least
    doublings: range  # a row may have 2 ** doublings threads, and in the largest network a whole block


# Five steps on log-normal rows of int32: 91%, and 84% with 4 blocks.
MOVE = TileShape(32 << 10, 512, 4, 6)
# One step on log-normal rows of bytes: 77%, and 72% with a batch of 4.
MOVE_NARROW = TileShape(32 << 10, 512, 2, 6)
MOVE_RUNS = 2048
# One step on rows of 8 int32: 62%, and 55% with the larger tile. Five: 52%, and 55% with it.
MOVE_SHORT = TileShape(12 << 10, 2048, 2, 6)
MOVE_SHORT_MANY_RUNS = TileShape(16 << 10, 2048, 2, 5)
SHORT_ROW_BYTES = 256
# Filling rows of 8 int64 to 16: 83%, and 73% with 6 blocks.
EVEN_ROW_BYTES = 256
EVEN_VECTORS_EACH = 2
EVEN_BLOCKS = 8

# Longer pieces go by a table of runs, which moves narrow cells 16 bytes at a time.
SHORT_PIECE_BYTES = 256
# By the bytes of a unit: a thread's units, and the blocks on a multiprocessor. On an H100, joining rows of 8 int32:
# 83%, and 80% with 8 units.
COPY_PIECES = {1: (12, 8), 2: (12, 8), 4: (12, 8), 8: (8, 8), 16: (4, 8)}
# On an H100, a batch of 8 is no faster, and compiles more slowly. Listing 33 M pieces takes 5% longer with 8 blocks.
SUM_PIECES_BATCH = 4
CUT_BLOCKS = 6

# Rows of 8 bytes: 44%, and 42% with 8 rows each. Fewer rows than MANY_ROWS get 2, which compiles faster.
MEASURE_ROWS_EACH = 16
MEASURE_BLOCKS = 5
MANY_ROWS = 1 << 19

# Bytes: 76%, and 65% with tiles of 32 KiB.
DENSIFY = TileShape(16 << 10, 1024, 4, 8)
DENSIFY_TENSOR_TILE_BYTES = 64 << 10

# Filtering int32: 64%, and 51% with 4 rounds.
SELECT_ROUNDS = 8
SELECT_BLOCKS = 5

# From this size, neighbouring threads share a cell.
WIDE_CELL_BYTES = 64

# For each thread, by the bytes of one load.
GATHER_LOADS_IN_FLIGHT = {1: 16, 2: 8, 4: 8, 8: 4, 16: 4}

# By the bytes of a value. Summing long rows of int64: 88%, and 72% with 16 KiB. Of bytes: 61%, and 57%.
REDUCE_STAGED_BYTES = {1: 24 << 10, 2: 32 << 10, 4: 24 << 10, 8: 40 << 10}
# Summing rows of 8 bytes: 61%, and 53% with 1024 rows.
REDUCE_ROWS = 2048
REDUCE_WIDE_TILE_BYTES = 128 << 10

# Folds and scans, on an H100. `std` of short rows of floats: 66%, and 65% with 24 KiB.
FOLD_TILE_BYTES = 32 << 10
# By the words of a state. Short rows of 128 floats: `sum` has 96%, and 95% with a batch of 12 in 3 blocks.
# `std` has 71%, and 64% with a batch of 8 in 3 blocks.
FOLD_TENSOR_BATCH = {1: 8, 2: 4, 4: 4}
FOLD_TENSOR_BLOCKS = 4
# `cumsum` of log-normal rows of floats: 70%, and 69% with 32 KiB in 5 blocks.
SCAN_TILE_BYTES = 28 << 10
JOIN_SEGMENTS_BLOCKS = 1056

# On an H100, the ends of 262,000 rows of int64 take 12.3 µs, and 14.1 with a batch of 4.
END_SUM_BLOCKS = 528
END_SUM_BATCH = 2
END_SUM_COLUMNS = 32

# By the words of an item. On an H100, 1 GiB of int32 in log-normal rows takes 2.2 ms, and 2.3 without the networks of
# 24 items or with a block more. Rows of 8 take 1.5 ms, and 2.2 without that of 16.
SORT_NETWORKS = {
    1: (SortNetwork(16, 6, range(1)), SortNetwork(32, 4, range(9)), SortNetwork(24, 5, range(4, 9))),
    2: (SortNetwork(16, 4, range(9)), SortNetwork(12, 5, range(4, 9))),
    3: (SortNetwork(8, 4, range(9)), SortNetwork(12, 4, range(4, 9))),
}
# Fewer cells are sorted in few classes of length. On an H100, 16 MiB of int32 in log-normal rows take 0.3 ms, and 0.5
# with all classes.
SORT_FEW_CELLS = 1 << 23
