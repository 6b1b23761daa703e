"""Numbers as people spell them. A reading is one way to understand all of a column's texts."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.data.arrow_buffers import flat_array, flat_values, null_mask
from seqtool.data.column import HostArray
from seqtool.data.text_times import matching
from seqtool.data.types import DTYPES

# Besides the mark that is not the decimal one. A plain space more often stands between the items of a list.
GROUPING = r"'\x{2019}\x{a0}\x{202f}"
MINUS, SIGN = r"[-\x{2212}]", r"[-+\x{2212}]"
OTHER_MARK = {".": ",", ",": "."}


class NumberReading(NamedTuple):
    is_whole: bool
    decimal_mark: str

    def pattern(self, is_declared: bool) -> str:
        """Match what the reading does not change. With --dtype, that includes leading zeros and long numbers."""
        mark, group = f"[{self.decimal_mark}]", f"[{OTHER_MARK[self.decimal_mark]}{GROUPING}]"
        grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}}){{1,{5 if self.is_whole or is_declared else 4}}}"
        if self.is_whole and not is_declared:
            return rf"^{MINUS}?(?:0|[1-9]\d{{0,18}}|{grouped})$"
        whole = rf"(?:\d+|{grouped})" if is_declared else rf"(?:0|[1-9]\d*|{grouped})"
        exponent = r"(?:[eE][-+]?\d{1,3})"
        fraction = rf"(?:{whole}{mark}\d*|{mark}\d+){exponent}?|{whole}{exponent}|nan|NaN|[iI]nf(?:inity)?"
        # A plus makes a telephone number of an integer, and float64 is exact to 15 digits.
        integer = f"{SIGN}?{whole}" if is_declared else rf"{MINUS}?(?:0|[1-9]\d{{0,14}}|{grouped})"
        return rf"^(?:{integer}|{SIGN}?(?:{fraction}))$"

    def bare(self, texts: pa.Array) -> pa.Array:
        """Return texts that match the pattern as pyarrow spells numbers."""
        data = texts.buffers()[2]
        found = b"" if data is None else data.to_pybytes()
        if not found.isascii() or any(mark.encode() in found for mark in ("'", "+", OTHER_MARK[self.decimal_mark])):
            texts = pc.replace_substring_regex(texts, rf"^\+|[{OTHER_MARK[self.decimal_mark]}{GROUPING}]", "")
            texts = pc.replace_substring(texts, "\u2212", "-")
        return pc.replace_substring(texts, ",", ".") if self.decimal_mark == "," else texts


WHOLE = {mark: NumberReading(True, mark) for mark in OTHER_MARK}
REAL = {mark: NumberReading(False, mark) for mark in OTHER_MARK}
ANY_MARK = frozenset([*WHOLE.values(), *REAL.values()])
# What every reading takes alike.
SHORT_INTEGER = r"^-?(?:0|[1-9]\d{0,14})$"


def read_numbers(texts: pa.Array, reading: NumberReading, kind: pa.DataType) -> tuple[pa.Array, HostArray]:
    """Convert texts that match the reading's pattern. Also return a mask of those that do not fit the type."""
    texts = reading.bare(texts)
    if pa.types.is_floating(kind):
        wide = texts.cast(pa.float64())
        values, misfits = narrowed(flat_values(wide, np.float64), kind)
        if (is_infinite := np.isinf(values)).any():
            misfits |= is_infinite & matching(texts, r"\d")
        nulls = null_mask(wide)
        return flat_array(kind, values, nulls), misfits if nulls is None else misfits & ~nulls
    try:
        return texts.cast(kind), np.zeros(len(texts), np.bool_)
    except pa.ArrowInvalid:
        return _integers_one_by_one(texts, kind)


def narrowed(numbers: HostArray, kind: pa.DataType) -> tuple[HostArray, HostArray]:
    """Convert int64 to an integer type or float64 to a float type. Also return a mask of those outside its range."""
    if numbers.dtype == DTYPES[kind]:
        return numbers, np.zeros(len(numbers), np.bool_)
    with np.errstate(over="ignore"):
        result = numbers.astype(DTYPES[kind])
    return result, np.isinf(result) & np.isfinite(numbers) if pa.types.is_floating(kind) else result != numbers


def _integers_one_by_one(texts: pa.Array, kind: pa.DataType) -> tuple[pa.Array, HostArray]:
    """Convert texts such as 12.0 and 1e3 too."""
    from decimal import Decimal

    limits = np.iinfo(DTYPES[kind])
    values, misfits = np.zeros(len(texts), DTYPES[kind]), np.zeros(len(texts), np.bool_)
    for index, text in enumerate(texts.to_pylist()):
        number = Decimal(text or 0)
        if number.is_finite() and limits.min <= number <= limits.max and number == int(number):
            values[index] = int(number)
        else:
            misfits[index] = True
    return flat_array(kind, values, null_mask(texts)), misfits
