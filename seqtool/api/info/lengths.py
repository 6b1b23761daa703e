"""How many rows have each length, and what follows from that."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from seqtool.data.column import HostArray

PERCENTILES = (1, 10, 25, 50, 75, 90, 95, 99)
MOST_BINS = 16
PADDING_LENGTHS = 9


def count_lengths(lengths: HostArray) -> Counter[int]:
    """Count the rows of each length. n cells make fewer than sqrt(2n) + 1 different lengths."""
    if lengths.max(initial=0) < 1 << 16:
        rows = np.bincount(lengths)
        distinct = np.flatnonzero(rows)
        rows = rows[distinct]
    else:
        distinct, rows = np.unique(lengths, return_counts=True)
    return Counter(dict(zip(distinct.tolist(), rows.tolist(), strict=True)))


class LengthStatistics:
    """Statistics of the lengths of at least one row."""

    def __init__(self, counts: Counter[int]) -> None:
        self._lengths, self._rows = np.array(sorted(counts.items()), np.int64).T
        self.rows, self.cells = int(self._rows.sum()), int(self._lengths @ self._rows)
        self.shortest, self.longest = int(self._lengths[0]), int(self._lengths[-1])

    def percentile(self, percent: int) -> int:
        """Return the least length that this share of the rows fits in."""
        return int(self._lengths[np.searchsorted(np.cumsum(self._rows), -(-self.rows * percent // 100))])

    def summary(self) -> dict[str, Any]:
        percentiles = {f"p{percent}": self.percentile(percent) for percent in PERCENTILES}
        return {"min": self.shortest, **percentiles, "max": self.longest, "mean": self.cells / self.rows}

    def histogram(self) -> list[dict[str, int]]:
        """Return bins that include both their ends. They double where equal ones would put most rows in a few."""
        width = -(-(self.longest - self.shortest + 1) // MOST_BINS)
        if width > 2 and self.percentile(75) < self.shortest + 3 * width:
            powers = [1 << power for power in range(self.longest.bit_length())]
            ends = [end for end in (0, *powers) if self.shortest <= end < self.longest][1 - MOST_BINS :]
        else:
            width = _round_up(width)
            ends = [*range(-(-self.shortest // width) * width, self.longest, width)]
        lows, highs = [self.shortest, *(end + 1 for end in ends)], [*ends, self.longest]
        before = np.append(0, np.cumsum(self._rows))[np.searchsorted(self._lengths, [*lows, self.longest + 1])]
        return [{"min": a, "max": b, "rows": n} for a, b, n in zip(lows, highs, np.diff(before).tolist(), strict=True)]

    def padding(self, wanted: Iterable[int]) -> list[dict[str, int]]:
        """Return what `pad --to N --overflow truncate` would do, by default for powers of two and the longest row."""
        powers = [1 << power for power in range(max(self.percentile(50), 1).bit_length() - 1, 31)]
        below = min(self.longest, 2 * self.percentile(99))
        usual = [*[length for length in powers if length < below][: PADDING_LENGTHS - 1], self.longest]
        return [self._padded_to(length) for length in sorted(set(wanted)) or usual if length]

    def _padded_to(self, length: int) -> dict[str, int]:
        kept = int(np.minimum(self._lengths, length) @ self._rows)
        return {
            "to": length,
            "rows_cut": int(self._rows[self._lengths > length].sum()),
            "cells_dropped": self.cells - kept,
            "cells_padded": length * self.rows - kept,
            "cells_out": length * self.rows,
        }


def _round_up(number: int) -> int:
    """Round up to 1, 2 or 5 times a power of ten."""
    round_numbers = (digit * int(10**power) for power in range(12) for digit in (1, 2, 5))
    return next(candidate for candidate in round_numbers if candidate >= number)
