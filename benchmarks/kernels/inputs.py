"""Seeded inputs: a shape of rows, a kind of cell, and the columns that the cases need beside them."""

import functools
import math

import numpy as np

from benchmarks.kernels.arrays import Torch

UNIFORM_LENGTH = 512
# For each, the lengths of so many rows, and the width that they are padded to.
SHAPES = {
    "uniform": (lambda random, rows: np.full(rows, UNIFORM_LENGTH), 1024),
    "log-normal": (lambda random, rows: random.lognormal(math.log(545), 1, rows), 1024),
    "short": (lambda random, rows: random.poisson(8, rows), 16),
    "empty": (lambda random, rows: random.poisson(100, rows) * (random.random(rows) < 0.1), 16),
    "giants": (lambda random, rows: random.poisson(20, rows), 32),
}
LONG_ROWS = ("uniform", "log-normal")
CELLS = {"1": ("int8", ()), "2": ("int16", ()), "4": ("int32", ()), "8": ("int64", ()), "512": ("float32", (128,))}
PATTERN = 1_000_003  # what is random repeats after so many items
GIANTS = 8  # they hold half of the cells


class Input:
    def __init__(self, xp, shape, cell, size):
        """`size` is the bytes of the values, halved for one-byte cells since the peers' indices take eight each."""
        self.xp, self.shape, self.cell = xp, shape, cell
        self.dtype, self.cell_shape = CELLS[cell]
        self.cell_bytes, self.width = int(cell), SHAPES[shape][1]
        wanted = size // max(2, self.cell_bytes)
        random = np.random.default_rng(0)
        pattern = SHAPES[shape][0](random, PATTERN).astype(np.int32)
        self.rows = max(GIANTS, int(wanted / (1 + (shape == "giants")) / pattern.mean()))
        self.lengths = self.repeated(pattern, self.rows)
        if shape == "giants":
            self.lengths[self.rows // 16 :: self.rows // GIANTS] = wanted // 2 // GIANTS
        self.offsets = xp.offsets(self.lengths)
        self.cells = int(self.offsets[-1])
        self._numbers = random.integers(0, 100, PATTERN)
        self.values = self.of_cells(self._numbers)

    @property
    def has_dense_peers(self):
        """PyTorch's operators on plain tensors need rows of one length."""
        return isinstance(self.xp, Torch) and self.shape == "uniform"

    def repeated(self, pattern, count):
        return self.xp.tile(self.xp.put(pattern[:count]), -(-count // len(pattern)))[:count]

    def of_cells(self, pattern, cells=None):
        cells = self.cells if cells is None else cells
        flat = self.repeated(pattern.astype(self.dtype), cells * math.prod(self.cell_shape))
        return flat.reshape(cells, *self.cell_shape)

    @functools.cached_property
    def three_quarters(self):
        return self.lengths - self.lengths // 4

    @functools.cached_property
    def half_set(self):
        """A byte for each cell."""
        return self.repeated((self._numbers < 50).astype(np.int8), self.cells)

    @functools.cached_property
    def mostly_zero(self):
        """Nine cells in ten are all zeros."""
        kept = self.repeated((self._numbers[::-1] < 10).astype(self.dtype), self.cells)
        return (self.values + 1) * kept.reshape(-1, *[1] * len(self.cell_shape))
