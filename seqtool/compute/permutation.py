"""A random order as a function, which can be evaluated for any positions and holds no state."""

import hashlib
from typing import NamedTuple

import numpy as np

from seqtool.data.column import HostArray
from seqtool.devices.cpu import HOST


class Permutation(NamedTuple):
    """A uniformly random order of `rows` rows, which follows from a 64-bit key."""

    rows: int
    key: int

    @classmethod
    def seeded(cls, rows: int, *seeds: int | str) -> "Permutation":
        """Return the order for these seeds and salts. Orders that differ in any of them are independent."""
        text = "\0".join(map(str, seeds)).encode("utf-8", "surrogatepass")
        return cls(rows, int.from_bytes(hashlib.sha256(text).digest()[:8], "little"))

    def rows_at(self, positions: HostArray) -> HostArray:
        """Return the row that comes at each position."""
        return self._apply(positions, is_inverse=False)

    def positions_of(self, rows: HostArray) -> HostArray:
        """Return the position that each row goes to."""
        return self._apply(rows, is_inverse=True)

    def _apply(self, numbers: HostArray, is_inverse: bool) -> HostArray:
        numbers = np.ascontiguousarray(numbers, np.int64)
        if numbers.size and int(numbers.view(np.uint64).max()) >= self.rows:
            raise IndexError(f"a number is outside [0, {self.rows})")
        result = np.empty_like(numbers)
        HOST.call("KeyedOrder", self.rows, self.key, int(is_inverse), numbers.size, numbers, result)
        return result
