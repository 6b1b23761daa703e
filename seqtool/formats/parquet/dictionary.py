"""One pass over a row group's values gives their bounds and, for integers of a small range, their dictionary."""

from typing import NamedTuple

import numpy as np

from seqtool.data.column import HostArray
from seqtool.devices.base import WORD_MASK, Device
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.launching import for_table, unsigned
from seqtool.formats.parquet.nesting import NumberLists

PRESENCE_SLOTS = 1 << 19  # as in kernels/common/parquet/values.h
SPAN_VALUES = 64 << 10
ORDERS = {"u": "UNSIGNED", "i": "SIGNED", "f": "FLOATING"}
# An index never straddles a byte by a part, or a compressor would find few of the repeats among them.
INDEX_BITS = (1, 2, 4, 8, 16, 24)


class Dictionary(NamedTuple):
    values: HostArray  # as they are stored, in rising order
    least: int
    indices: HostArray  # of each number from the least to the greatest
    bits: int


class Survey(NamedTuple):
    """The bounds are as statistics hold them, and None if there are no values but NaN."""

    least: bytes | None
    greatest: bytes | None
    dictionary: Dictionary | None


def survey(device: Device, lists: NumberLists, at: HostArray, counts: HostArray, groups: HostArray) -> list[Survey]:
    """For each row group, from each page's address on the device, number of values and row group."""
    dtype, group_count = lists.type.dtype, int(groups[-1]) + 1
    slots = 0 if dtype.kind == "f" else min(PRESENCE_SLOTS, 1 << 8 * dtype.itemsize)
    bounds, presence = device.zeros((group_count, 2), np.uint64), device.zeros((group_count, slots), np.uint8)
    pages, starts, sizes = tables.cut_up(counts, SPAN_VALUES)
    spans = tables.table(tables.SPAN, len(pages), values=at[pages] + starts * dtype.itemsize, count=sizes)
    spans["bounds"] = device.address(bounds) + 16 * groups[pages]
    spans["presence"] = device.address(presence) + slots * groups[pages]
    for_table(device, f"SurveyValues<{unsigned(dtype.itemsize)}, {ORDERS[dtype.kind]}>", spans)
    totals = np.bincount(groups, counts, group_count).tolist()
    found = zip(device.get(bounds).tolist(), device.get(presence), totals, strict=True)
    return [_survey(lists, ~least & WORD_MASK, greatest, marks, total) for (least, greatest), marks, total in found]


def _survey(lists: NumberLists, low_key: int, high_key: int, presence: HostArray, count: float) -> Survey:
    if low_key > high_key:
        return Survey(None, None, None)
    dtype, width = lists.type.dtype, lists.width
    sign = 1 << 8 * dtype.itemsize - 1
    if dtype.kind == "f":
        least, greatest = (key ^ sign if key & sign else ~key % (2 * sign) for key in (low_key, high_key))
        # The format wants a bound of zero to take in both zeros.
        least, greatest = least or sign, 0 if greatest == sign else greatest
        return Survey(least.to_bytes(width, "little"), greatest.to_bytes(width, "little"), None)
    least, greatest = (key - sign * (dtype.kind == "i") for key in (low_key, high_key))
    low, high = (number.to_bytes(width, "little", signed=number < 0) for number in (least, greatest))
    if (size := greatest - least + 1) > len(presence):
        return Survey(low, high, None)
    start = low_key % PRESENCE_SLOTS
    marks = np.concatenate([presence[start : start + size], presence[: max(0, start + size - PRESENCE_SLOTS)]])
    present = np.flatnonzero(marks.view(np.bool_))
    bits = next(bits for bits in INDEX_BITS if len(present) <= 1 << bits)
    if len(present) * width + count * bits / 8 >= count * width:
        return Survey(low, high, None)
    indices = np.empty(size, np.uint32)
    indices[present] = np.arange(len(present), dtype=np.uint32)
    values = (present.astype(np.uint64) + np.uint64(least & WORD_MASK)).astype(f"u{width}")
    return Survey(low, high, Dictionary(values, least, indices, bits))
