"""Best-fit decreasing, on the host."""

import numpy as np

from seqtool.data.column import HostArray
from seqtool.devices.cpu import HOST


def best_fit(lengths: HostArray, groups: HostArray, capacity: int) -> tuple[HostArray, HostArray]:
    """Return the items bin after bin, and the offsets of the bins among them.

    Every length is from 1 to `capacity`. `groups` are the offsets of the items that are packed together. All are int64.
    """
    order, firsts, bins = np.empty(len(lengths), np.int64), np.empty(len(lengths) + 1, np.int64), np.empty(1, np.int64)
    HOST.call("BestFit", len(groups) - 1, groups, lengths, capacity, order, firsts, bins)
    return order, firsts[: bins[0] + 1].copy()
