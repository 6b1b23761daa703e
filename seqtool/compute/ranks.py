"""Counts items off within their groups, from one chunk to the next."""

from collections.abc import Iterator

import numpy as np

from seqtool.data.column import HostArray, offsets_of


class GroupCounter:
    """Gives each item the next number of its group."""

    def __init__(self, firsts: HostArray) -> None:
        """`firsts` has the first number of each group."""
        self._next = firsts.astype(np.int64)

    def number(self, groups: HostArray) -> HostArray:
        order, bounds = _sorted(groups, len(self._next))
        sizes, numbers = np.diff(bounds), np.empty(len(groups), np.int64)
        numbers[order] = np.arange(len(groups)) + np.repeat(self._next - bounds[:-1], sizes)
        self._next += sizes
        return numbers


def members(groups: HostArray, count: int) -> Iterator[tuple[int, HostArray]]:
    """Yield each of the `count` groups that has items, with their places in order."""
    order, bounds = _sorted(groups, count)
    for group in np.flatnonzero(np.diff(bounds)).tolist():
        yield group, order[bounds[group] : bounds[group + 1]]


def _sorted(groups: HostArray, count: int) -> tuple[HostArray, HostArray]:
    # NumPy sorts integers of up to 16 bits by radix.
    order = np.argsort(groups.astype(np.min_scalar_type(count)), kind="stable")
    return order, offsets_of(np.bincount(groups, minlength=count))
