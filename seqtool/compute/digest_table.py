"""A hash table in memory that tells which digests have come before."""

import numpy as np

from seqtool.data.column import HostArray
from seqtool.devices.cpu import HOST

# The share of the slots that may be taken.
MOST_LOAD = 0.75


class DigestTable:
    """A set of digests that grows up to `most_bytes`. With `keeps_numbers` it knows the number of each one's first."""

    def __init__(self, most_bytes: int, keeps_numbers: bool = False) -> None:
        self.slots: HostArray = np.zeros((1, 3 if keeps_numbers else 2), np.uint64)
        self._most_slots = most_bytes // self.slots.nbytes
        self._count = 0

    def make_room(self, count: int) -> bool:
        """Grow so as to take so many more digests, and return whether that was possible."""
        needed = int((self._count + count) / MOST_LOAD) + 1
        if needed <= len(self.slots):
            return True
        if needed > self._most_slots:
            return False
        size = max(needed, 2 * len(self.slots))
        # The old table and the new one exist together, so the last step starts from at most half of the limit.
        if self._count and 2 * size > self._most_slots:
            size = self._most_slots
        larger = np.zeros((size, self.slots.shape[1]), np.uint64)
        HOST.call("MoveDigests", self.slots, len(self.slots), larger, *larger.shape)
        self.slots = larger
        return True

    def insert(self, digests: HostArray, first_number: int = 0) -> HostArray:
        """Add digests for which there is room, and return the number of each one's first, or -1 for one not kept."""
        assert self._count + len(digests) < len(self.slots), "make room first"
        firsts = np.empty(len(digests), np.int64)
        HOST.call("InsertDigests", self.slots, *self.slots.shape, len(digests), digests, first_number, firsts)
        self._count += int(np.count_nonzero(firsts >= np.arange(first_number, first_number + len(digests))))
        return firsts

    def entries(self, start: int, stop: int) -> tuple[HostArray, HostArray]:
        """Return the digests in these slots, and their numbers or -1."""
        slots = self.slots[start:stop]
        slots = slots[slots[:, 0] | slots[:, 1] != 0]
        return slots[:, :2], slots[:, 2].astype(np.int64) if slots.shape[1] > 2 else np.full(len(slots), -1, np.int64)
