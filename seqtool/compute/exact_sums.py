"""Sums that lose nothing, as the words of kernels/common/exact_sums.h."""

from typing import Any

import numpy as np

from seqtool._native import F16_SUM_WORDS, F32_SUM_WORDS, F64_SUM_WORDS, INTEGER_SUM_WORDS
from seqtool.compute.layout import type_name
from seqtool.data.column import HostArray
from seqtool.devices.cpu import HOST

_FLOAT_SUM_WORDS = {2: F16_SUM_WORDS, 4: F32_SUM_WORDS, 8: F64_SUM_WORDS}


def sum_words(dtype: np.dtype[Any]) -> int:
    """Return how many uint64 a sum of this type's values takes."""
    words: int = _FLOAT_SUM_WORDS[dtype.itemsize] if dtype.kind == "f" else INTEGER_SUM_WORDS
    return words


def add_sums(sums: HostArray, others: HostArray, dtype: np.dtype[Any]) -> None:
    """Add the others to the sums, in place."""
    HOST.for_each(f"JoinSums<{type_name(dtype)}>", sums.size // sum_words(dtype), sums, others)


def numbers_of(sums: HostArray, dtype: np.dtype[Any]) -> HostArray:
    """Return the nearest floats of the type, or else Python's integers, which never overflow."""
    if dtype.kind == "f":
        numbers = np.empty(sums.size // sum_words(dtype), dtype)
        HOST.for_each(f"RoundSums<{type_name(dtype)}>", len(numbers), sums, numbers)
        return numbers
    integers: HostArray = sums[1::2].view(np.int64).astype(object) * 2**64 + sums[::2].astype(object)
    return integers
