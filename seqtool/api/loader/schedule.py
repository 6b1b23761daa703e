"""Which rows are in which batch: a function of the seed, the epoch and the step. Saved states depend on its values."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from seqtool.compute.permutation import Permutation
from seqtool.data.column import HostArray, offsets_of
from seqtool.errors import DataError


class Sampling(NamedTuple):
    """What the order depends on, besides the data and the batches' size."""

    shuffle: bool
    seed: int
    drop_last: bool
    rank: int
    world_size: int

    def permuted(self, positions: HostArray, count: int, *salts: int | str) -> HostArray:
        if not self.shuffle:
            return positions
        return Permutation.seeded(count, "loader", self.seed, *salts).rows_at(positions)


class Draw(NamedTuple):
    """A rank's rows for some steps."""

    rows: HostArray
    bounds: list[int]  # of each batch among them
    starts: list[int]  # each batch's first place in the global batch of its step


class Schedule(Protocol):
    steps: int
    batches: int  # of all ranks
    numbers_globally: bool  # whether the ranks' batches are stretches of one global batch

    def draw(self, epoch: int, steps: Sequence[int]) -> Draw: ...


def spans(starts: HostArray, sizes: HostArray) -> tuple[HostArray, list[int]]:
    """Return the numbers in these ranges, and the ranges' bounds among them."""
    bounds = offsets_of(sizes)
    return np.repeat(starts - bounds[:-1], sizes) + np.arange(bounds[-1]), bounds.tolist()


class ByRows:
    """Cuts the epoch's order into global batches, and each of those into a stretch for each rank."""

    numbers_globally = True

    def __init__(self, count: int, rows: int, sampling: Sampling) -> None:
        self._count, self._sampling = count, sampling
        self._size = size = rows * sampling.world_size
        self.steps, left = divmod(count, size)
        self._last_start, self._end = (self.steps - 1) * size, self.steps * size
        if left and not sampling.drop_last:
            # The last step takes rows from the one before, so that it has one for each rank of any world size.
            last = max(left, _largest_divisor(size)) if self.steps else left
            self.steps, self._last_start, self._end = self.steps + 1, count - last, count
            _require_a_row_each(count, last, rows, sampling.world_size)
        self.batches = self.steps * sampling.world_size
        if count and not self.steps:
            cause = f"drop_last=True leaves no batch: a step takes {size} rows, and there are {count}"
            raise DataError(cause, hint="Give fewer rows, or drop_last=False.")

    def draw(self, epoch: int, steps: Sequence[int]) -> Draw:
        sampling, numbers = self._sampling, np.array(steps, np.int64)
        firsts = np.minimum(numbers * self._size, self._last_start)
        ends = np.where(numbers == self.steps - 1, self._end, np.minimum(firsts + self._size, self._last_start))
        starts, stops = ((ends - firsts) * rank // sampling.world_size for rank in (sampling.rank, sampling.rank + 1))
        positions, bounds = spans(firsts + starts, stops - starts)
        return Draw(sampling.permuted(positions, self._count, epoch), bounds, starts.tolist())


def _largest_divisor(number: int) -> int:
    """Return the largest divisor below the number itself, or 1."""
    return next((number // factor for factor in range(2, math.isqrt(number) + 1) if number % factor == 0), 1)


def _require_a_row_each(count: int, last: int, rows: int, world_size: int) -> None:
    if count < world_size:
        raise DataError(f"{world_size} ranks need a row each, and there are only {count}", hint="Use fewer ranks.")
    if last < world_size:
        cause = f"{count} rows do not give {world_size} ranks the same number of batches of {rows} row"
        raise DataError(cause, hint="Give rows=2 or more, or drop_last=True.")
