"""Chooses a row group's encoding, and makes its dictionary and its bounds."""

import functools
from typing import NamedTuple

import numpy as np

from seqtool._native import PRESENCE_SLOTS
from seqtool.data.column import Array, HostArray
from seqtool.devices.base import WORD_MASK, Device
from seqtool.devices.cpu import Cpu
from seqtool.formats.parquet import survey, tables
from seqtool.formats.parquet.nesting import StoredNumbers

# Where values have repeats, an index never straddles a byte by a part, or a compressor would find few of them.
WHOLE_BITS = (1, 2, 4, 8, 16, 24)
# A compressor gains from so many indices that recur together.
REPEATED_INDICES = 3

# A full dictionary has every number of the range, used or not, so that an index is a subtraction. On GPT-2 tokens
# that halves the CPU's scan and packing, and adds 2% to the file.
FULL_BITS = 16
# Its size must not matter: the indices have this many times its bytes, and a sample shows that they are varied.
FULL_INDICES_RATIO = 32
SAMPLED_SPANS = 4
VARIED_VALUES = 2048

# Of each byte of a value, the most bits that a difference may need.
DELTA_BITS = 7
# Differences are slower to read, so at their widest they must take less than this share of the other encoding's bytes.
DELTA_SHARE = 0.9


class Preferences(NamedTuple):
    """What the output's options say about the choice of an encoding."""

    favours_speed: bool
    # Never by default: fastparquet gives wrong values for differences, and Spark before 3.3 refuses them.
    allows_deltas: bool


class Dictionary(NamedTuple):
    values: HostArray  # as they are stored
    least: int
    indices: HostArray | None  # by slot, or of each number from the least to the greatest unless all are in it
    bits: int
    slots: Array | None = None  # of a ValueSet, on the device


class ValueStatistics(NamedTuple):
    """A row group's bounds, as Parquet stores them, and its dictionary. No bounds means no values but NaN."""

    least: bytes | None
    greatest: bytes | None
    dictionary: Dictionary | None
    suits_deltas: bool = False

    @property
    def encoding(self) -> int:
        if self.dictionary is not None:
            return tables.RLE_DICTIONARY
        return tables.DELTA_BINARY_PACKED if self.suits_deltas else tables.PLAIN


def value_statistics(
    device: Device, numbers: StoredNumbers, pages: HostArray, groups: HostArray, preferences: Preferences
) -> list[ValueStatistics]:
    """Return each row group's statistics. The pages point at values on the device, and `groups` has their groups."""
    spans, owners = survey.spans_of(numbers, pages)
    counts = np.bincount(groups, pages["values"]).astype(np.int64).tolist()
    is_integer = numbers.type.dtype.kind != "f"
    is_alone_on_cpu = isinstance(device, Cpu) and len(counts) == 1
    may_be_full = preferences.favours_speed and is_alone_on_cpu and is_integer and numbers.type.is_sequence
    full = _with_full_dictionary(device, numbers, spans, counts[0]) if may_be_full else None
    if full is not None:
        return [full]
    span_groups = groups[owners]
    ranges = survey.key_ranges(device, numbers, spans, span_groups, len(counts), marks=is_integer)
    return [
        _statistics(device, numbers, spans[span_groups == group], found, count, preferences)
        for group, (found, count) in enumerate(zip(ranges, counts, strict=True))
    ]


def _statistics(
    device: Device,
    numbers: StoredNumbers,
    spans: HostArray,
    found: survey.KeyRange,
    count: int,
    preferences: Preferences,
) -> ValueStatistics:
    if found.low > found.high:
        return ValueStatistics(None, None, None)
    dtype, spread, bounds = numbers.type.dtype, found.high - found.low, _bounds(numbers, found)
    slots, distinct = None, int(np.count_nonzero(found.presence))
    if spread >= len(found.presence):
        slots, distinct = survey.distinct_values(device, numbers, spans, count)
    sample = functools.cache(lambda: survey.Stretches.of(device, numbers, spans))
    is_long, is_sequence = count >= survey.STRETCHED_VALUES, numbers.type.is_sequence

    bits = max(1, (distinct - 1).bit_length())
    if bits not in WHOLE_BITS and distinct < count:
        if is_sequence:
            has_repeats = not (preferences.favours_speed and is_long and sample().rarely_repeat(REPEATED_INDICES))
        else:
            has_repeats = is_long and sample().have_runs()
        bits = next(whole for whole in WHOLE_BITS if whole > bits) if has_repeats else bits
    plain_size, dictionary_size = count * numbers.width, distinct * numbers.width + count * bits // 8

    are_near = (
        dtype.kind != "f" and dtype.itemsize == numbers.width and spread.bit_length() < DELTA_BITS * numbers.width
    )
    if preferences.allows_deltas and are_near and is_long:
        are_smaller = count * (spread.bit_length() + 1) / 8 < min(plain_size, dictionary_size) * DELTA_SHARE
        # Differences hide repeated values from a compressor, but for neighbours.
        if (are_smaller and sample().rarely_repeat(1)) or (not is_sequence and sample().are_sorted()):
            return ValueStatistics(*bounds, None, suits_deltas=True)
    if dictionary_size >= plain_size:
        return ValueStatistics(*bounds, None)
    return ValueStatistics(
        *bounds, _of_range(numbers, found, bits) if slots is None else _of_set(device, numbers, slots, bits)
    )


def _with_full_dictionary(cpu: Device, numbers: StoredNumbers, spans: HostArray, count: int) -> ValueStatistics | None:
    """Return statistics whose dictionary has every number of the range, or None where that would not pay."""
    most = min(1 << FULL_BITS, count * FULL_BITS // 8 // FULL_INDICES_RATIO // numbers.width)
    if most < VARIED_VALUES:
        return None
    (sample,) = survey.key_ranges(cpu, numbers, spans[:: -(-len(spans) // SAMPLED_SPANS)].copy(), 0, 1, marks=True)
    if sample.high - sample.low >= most or np.count_nonzero(sample.presence) < VARIED_VALUES:
        return None
    (found,) = survey.key_ranges(cpu, numbers, spans, 0, 1, marks=False)
    size = found.high - found.low + 1
    if size > most:
        return None
    return ValueStatistics(*_bounds(numbers, found), _full(_integer(numbers, found.low), size, numbers.width))


@functools.lru_cache(maxsize=8)
def _full(least: int, size: int, width: int) -> Dictionary:
    return Dictionary(_stored(width, least, np.arange(size)), least, None, FULL_BITS)


def _of_range(numbers: StoredNumbers, found: survey.KeyRange, bits: int) -> Dictionary:
    """Return a dictionary of the numbers that are marked."""
    low, high, presence = found
    size, start = high - low + 1, low % PRESENCE_SLOTS
    marks = np.concatenate([presence[start : start + size], presence[: max(0, start + size - PRESENCE_SLOTS)]])
    present = np.flatnonzero(marks.view(np.bool_))
    indices, least = np.empty(size, np.uint32), _integer(numbers, low)
    indices[present] = np.arange(len(present), dtype=np.uint32)
    return Dictionary(_stored(numbers.width, least, present), least, indices, bits)


def _of_set(device: Device, numbers: StoredNumbers, on_device: Array, bits: int) -> Dictionary:
    slots = device.get(on_device)
    taken = np.flatnonzero(slots != 0)
    values = np.where(taken == len(slots) - 1, 0, slots[taken]).astype(f"u{numbers.width}")
    # Which value gets which slot depends on a GPU's timing, and the file should not.
    order = np.argsort(values)
    indices = np.empty(len(slots), np.uint32)
    indices[taken[order]] = np.arange(len(taken), dtype=np.uint32)
    return Dictionary(values[order], 0, indices, bits, on_device)


def _bounds(numbers: StoredNumbers, found: survey.KeyRange) -> tuple[bytes, bytes]:
    if numbers.type.dtype.kind != "f":
        least, greatest = (_integer(numbers, key) % (1 << 8 * numbers.width) for key in (found.low, found.high))
    else:
        sign = _sign_bit(numbers)
        least, greatest = (key ^ sign if key & sign else ~key % (2 * sign) for key in (found.low, found.high))
        # The format wants a bound of zero to take in both zeros.
        least, greatest = least or sign, 0 if greatest == sign else greatest
    return least.to_bytes(numbers.width, "little"), greatest.to_bytes(numbers.width, "little")


def _integer(numbers: StoredNumbers, key: int) -> int:
    return key - _sign_bit(numbers) if numbers.type.dtype.kind == "i" else key


def _sign_bit(numbers: StoredNumbers) -> int:
    return 1 << 8 * numbers.type.dtype.itemsize - 1


def _stored(width: int, least: int, distances: HostArray) -> HostArray:
    return (distances.astype(np.uint64) + np.uint64(least & WORD_MASK)).astype(f"u{width}")
