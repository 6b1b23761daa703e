"""The option --weights: from its words to a weight for each value of a column."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.compute.key_table import Keys
from seqtool.data.arrow_buffers import TEXTS
from seqtool.data.arrow_layouts import conform
from seqtool.data.column import Column
from seqtool.data.types import ColumnType
from seqtool.data.values import cell_of
from seqtool.errors import UsageError
from seqtool.options.kinds import INTEGER, Kind

NULL = "null"
_WEIGHT = r"(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][+-]?\d{1,2}|[kKMGBT%]|/\d{1,30})?"
# A value ends at the first `=` that a whole weight follows, so it may hold `=` and commas, as paths do.
_ENTRY = re.compile(rf"(.*?)=\s*([+-]?{_WEIGHT})\s*(?:,\s*|$)", re.ASCII | re.DOTALL)
_WANTED = "VALUE=W,.. with each value once, and weights that are 0 or more and not all 0"


def _entries(word: str) -> list[tuple[str, str]]:
    entries, at = [], 0
    while at < len(word):
        match = _ENTRY.match(word, at)
        if match is None:
            raise ValueError(_WANTED)
        entries.append((match[1], match[2]))
        at = match.end()
    return entries


def _number(weight: str) -> Fraction:
    if not re.fullmatch(rf"\+?{_WEIGHT}", weight, re.ASCII):
        raise ValueError(_WANTED)
    try:
        if weight[-1] in "kKMGBT":
            return Fraction(INTEGER.convert(weight))
        return Fraction(weight[:-1]) / 100 if weight.endswith("%") else Fraction(weight)
    except (ValueError, ZeroDivisionError):
        raise ValueError(_WANTED) from None


def _weights(given: Any) -> dict[str, str]:
    if isinstance(given, Mapping):
        entries = [(NULL if value is None else str(value), str(weight)) for value, weight in given.items()]
    elif isinstance(given, str | tuple | list):
        entries = [entry for word in ([given] if isinstance(given, str) else given) for entry in _entries(str(word))]
    else:
        raise ValueError(_WANTED)
    if len(dict(entries)) < len(entries) or not sum(_number(weight) for _, weight in entries):
        raise ValueError(_WANTED)
    return dict(entries)


WEIGHTS = Kind("VALUE=W,..", _weights, repeats=True)


class Source(NamedTuple):
    """The rows that have one value."""

    name: str  # as --weights spells it
    value: Keys | None  # None for the nulls of a column that is no text
    share: Fraction


def sources_of(weights: Mapping[str, str], column: str, kind: ColumnType) -> list[Source]:
    """Return the sources by name, so that the order of the weights does not change the result."""
    numbers = {name: _number(weight) for name, weight in sorted(weights.items())}
    total = sum(numbers.values())
    return [Source(name, _value(name, column, kind), number / total) for name, number in numbers.items()]


def _value(name: str, column: str, kind: ColumnType) -> Keys | None:
    try:
        if kind.element in TEXTS:
            return Keys(conform(_text(name), kind.element))
        if name == NULL:
            return None
        if kind.is_numeric:
            return Keys.of(Column(kind, cell_of(name, kind).values.reshape(1)))
        return Keys(_text(name).cast(kind.element))
    except (UsageError, pa.ArrowException, UnicodeError):
        raise UsageError(f"--weights names {name!r}, which is no value of the type {kind}", column=column) from None


def _text(text: str) -> pa.Array:
    # Not `pa.array`, which imports pandas.
    data = text.encode()
    offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
    return pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(data)])
