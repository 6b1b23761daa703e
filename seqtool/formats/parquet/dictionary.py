"""One pass over a row group's values gives their bounds and, for integers of a small range, their dictionary."""

from typing import NamedTuple

import numpy as np

from seqtool._native import PRESENCE_SLOTS
from seqtool.data.column import HostArray
from seqtool.devices.base import WORD_MASK, Device
from seqtool.devices.cpu import Cpu
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.launching import for_table, unsigned
from seqtool.formats.parquet.nesting import NumberLists

SPAN_VALUES = 64 << 10
ORDERS = {"u": "UNSIGNED", "i": "SIGNED", "f": "FLOATING"}
# An index never straddles a byte by a part, or a compressor would find few of the repeats among them.
INDEX_BITS = (1, 2, 4, 8, 16, 24)

# A full dictionary has every number of the range, used or not, so that an index is a subtraction. On GPT-2 tokens
# that halves the CPU's scan and packing, and adds 2% to the file.
FULL_BITS = 16
# Its size must not matter: the indices have this many times its bytes, and a sample shows that they are varied.
FULL_INDICES_RATIO = 32
SAMPLED_SPANS = 4
VARIED_VALUES = 2048


class Dictionary(NamedTuple):
    values: HostArray  # as they are stored, in rising order
    least: int
    indices: HostArray | None  # of each number from the least to the greatest, unless all are in it
    bits: int


class ValueStatistics(NamedTuple):
    """A row group's bounds, as Parquet stores them, and its dictionary. No bounds means no values but NaN."""

    least: bytes | None
    greatest: bytes | None
    dictionary: Dictionary | None


class _KeyRange(NamedTuple):
    """A row group's least and greatest key, and a mark in each value's slot."""

    low: int
    high: int
    presence: HostArray


def value_statistics(
    device: Device, lists: NumberLists, pages: HostArray, groups: HostArray, favours_speed: bool
) -> list[ValueStatistics]:
    """Return each row group's statistics. The pages point at values on the device, and `groups` has their groups."""
    owners, starts, sizes = tables.cut_up(pages["values"], SPAN_VALUES)
    spans = tables.table(tables.SPAN, len(owners), count=sizes)
    spans["values"] = pages["at"][owners] + starts * lists.type.dtype.itemsize
    counts = np.bincount(groups, pages["values"]).astype(np.int64).tolist()
    may_be_full = favours_speed and isinstance(device, Cpu) and len(counts) == 1 and lists.type.is_integer
    full = _with_full_dictionary(device, lists, spans, counts[0]) if may_be_full else None
    if full is not None:
        return [full]
    found = _scan(device, lists, spans, groups[owners], len(counts), marks=lists.type.is_integer)
    return [_statistics(lists, own, count) for own, count in zip(found, counts, strict=True)]


def _scan(
    device: Device, lists: NumberLists, spans: HostArray, groups: HostArray | int, group_count: int, marks: bool
) -> list[_KeyRange]:
    dtype = lists.type.dtype
    slots = min(PRESENCE_SLOTS, 1 << 8 * dtype.itemsize) if marks else 0
    bounds, presence = device.zeros((group_count, 2), np.uint64), device.zeros((group_count, slots), np.uint8)
    spans["bounds"] = device.address(bounds) + 16 * groups
    spans["presence"] = device.address(presence) + slots * groups if marks else 0
    for_table(device, f"SurveyValues<{unsigned(dtype.itemsize)}, {ORDERS[dtype.kind]}>", spans)
    found = zip(device.get(bounds).tolist(), device.get(presence), strict=True)
    return [_KeyRange(~inverted_low & WORD_MASK, high, own) for (inverted_low, high), own in found]


def _with_full_dictionary(cpu: Device, lists: NumberLists, spans: HostArray, count: int) -> ValueStatistics | None:
    """Return statistics whose dictionary has every number of the range, or None where that would not pay."""
    most = min(1 << FULL_BITS, count * FULL_BITS // 8 // FULL_INDICES_RATIO // lists.width)
    if most < VARIED_VALUES:
        return None
    (sample,) = _scan(cpu, lists, spans[:: -(-len(spans) // SAMPLED_SPANS)].copy(), 0, 1, marks=True)
    if sample.high - sample.low >= most or np.count_nonzero(sample.presence) < VARIED_VALUES:
        return None
    (found,) = _scan(cpu, lists, spans, 0, 1, marks=False)
    size = found.high - found.low + 1
    if size > most:
        return None
    least = _integer(lists, found.low)
    return ValueStatistics(
        *_bounds(lists, found), Dictionary(_stored(lists, least, np.arange(size)), least, None, FULL_BITS)
    )


def _statistics(lists: NumberLists, found: _KeyRange, count: int) -> ValueStatistics:
    if found.low > found.high:
        return ValueStatistics(None, None, None)
    return ValueStatistics(*_bounds(lists, found), _dictionary(lists, found, count))


def _dictionary(lists: NumberLists, found: _KeyRange, count: int) -> Dictionary | None:
    """Return a dictionary of the numbers that occur, or None if plain values are no larger."""
    low, high, presence = found
    size = high - low + 1
    if size > len(presence):
        return None
    start = low % PRESENCE_SLOTS
    marks = np.concatenate([presence[start : start + size], presence[: max(0, start + size - PRESENCE_SLOTS)]])
    present = np.flatnonzero(marks.view(np.bool_))
    bits = next(bits for bits in INDEX_BITS if len(present) <= 1 << bits)
    if len(present) * lists.width + count * bits / 8 >= count * lists.width:
        return None
    indices, least = np.empty(size, np.uint32), _integer(lists, low)
    indices[present] = np.arange(len(present), dtype=np.uint32)
    return Dictionary(_stored(lists, least, present), least, indices, bits)


def _bounds(lists: NumberLists, found: _KeyRange) -> tuple[bytes, bytes]:
    if lists.type.is_integer:
        least, greatest = (_integer(lists, key) % (1 << 8 * lists.width) for key in (found.low, found.high))
    else:
        sign = _sign_bit(lists)
        least, greatest = (key ^ sign if key & sign else ~key % (2 * sign) for key in (found.low, found.high))
        # The format wants a bound of zero to take in both zeros.
        least, greatest = least or sign, 0 if greatest == sign else greatest
    return least.to_bytes(lists.width, "little"), greatest.to_bytes(lists.width, "little")


def _integer(lists: NumberLists, key: int) -> int:
    return key - _sign_bit(lists) if lists.type.dtype.kind == "i" else key


def _sign_bit(lists: NumberLists) -> int:
    return 1 << 8 * lists.type.dtype.itemsize - 1


def _stored(lists: NumberLists, least: int, distances: HostArray) -> HostArray:
    return (distances.astype(np.uint64) + np.uint64(least & WORD_MASK)).astype(f"u{lists.width}")
