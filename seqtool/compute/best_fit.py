"""Best-fit decreasing, on the host."""

import numpy as np

from seqtool.compute.sort import sorted_order
from seqtool.data.column import HostArray, offsets_of
from seqtool.devices.cpu import HOST


def best_fit(lengths: HostArray, capacity: int) -> tuple[HostArray, HostArray]:
    """The items bin after bin, and the offsets of the bins among them. Every length is from 1 to `capacity`."""
    everything = np.array([0, len(lengths)], np.int64)
    lengths = lengths.astype(np.int32)
    longest_first = sorted_order(HOST, everything, lengths, None, descending=True)
    bins = np.empty(len(lengths), np.int32)
    HOST.call("BestFit", len(lengths), lengths[longest_first], capacity, bins)
    return longest_first[sorted_order(HOST, everything, bins, None, descending=False)], offsets_of(np.bincount(bins))
