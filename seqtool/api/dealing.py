"""Deals a stream's rows out to ranks, so that all of them get the same number of batches."""

from typing import NamedTuple

import numpy as np

from seqtool.data.column import HostArray
from seqtool.errors import DataError, UsageError


class Deal(NamedTuple):
    """A rank gets every `world_size`-th row. `total` is always a count of all ranks' rows together."""

    rows: int
    rank: int = 0
    world_size: int = 1

    def check(self) -> None:
        is_whole = all(isinstance(number, int | np.integer) for number in self)
        if not is_whole or self.rows < 1 or not 0 <= self.rank < self.world_size:
            given = f"{self.rows!r}, {self.rank!r} and {self.world_size!r}"
            raise UsageError(f"batches needs whole numbers with rows >= 1 and 0 <= rank < world_size, not {given}")

    def own_rows(self, start: int, count: int) -> HostArray:
        """Return the positions of this rank's rows among `count` rows that follow `start` others."""
        return np.arange((self.rank - start) % self.world_size, count, self.world_size, dtype=np.int64)

    def full_batches(self, total: int) -> int:
        """Return how many batches are sure to be full on every rank, once that many rows have come."""
        # A rank without a further row may have to halve its last batch, to keep up with one that has it.
        held_back = self.world_size if self.world_size > 1 else 0
        return max(0, total - held_back) // (self.rows * self.world_size)

    def last_sizes(self, total: int) -> list[int]:
        """Return the sizes of the batches that follow the full ones, in a stream of that many rows."""
        self.require_equal_batches(total)
        done = self.full_batches(total)
        rows_left = len(range(self.rank, total, self.world_size)) - done * self.rows
        batches_left = -(-total // (self.rows * self.world_size)) - done
        if batches_left < 2:
            return [rows_left] * batches_left
        first = self.rows if rows_left > self.rows else (rows_left + 1) // 2
        return [first, rows_left - first]

    def require_equal_batches(self, total: int) -> None:
        """Raise where the ranks cannot all get the same number of batches, none of them empty."""
        if 0 < total < self.world_size:
            cause = f"{self.world_size} ranks need a row each, and the result has only {total}"
            raise DataError(cause, hint="Use fewer ranks, or more rows.")
        spare = total % self.world_size
        if self.rows == 1 and spare:
            cause = f"{total} rows do not give {self.world_size} ranks the same number of batches of one row"
            raise DataError(cause, hint=f"Give rows=2 or more, or end the chain with head -n {total - spare}.")
