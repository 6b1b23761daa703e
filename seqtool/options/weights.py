"""The kind of option that gives each of some names a weight."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from seqtool.options.kinds import INTEGER, Kind

NULL = "null"
_WEIGHT = r"(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][+-]?\d{1,2}|[kKMGBT%]|/\d{1,30})?"
# A value ends at the first `=` that a whole weight follows, so it may hold `=` and commas, as paths do.
_ENTRY = re.compile(rf"(.*?)=\s*([+-]?{_WEIGHT})\s*(?:,\s*|$)", re.ASCII | re.DOTALL)


def _entries(word: str) -> list[tuple[str, str]]:
    entries, at = [], 0
    while at < len(word):
        match = _ENTRY.match(word, at)
        if match is None:
            raise ValueError
        entries.append((match[1], match[2]))
        at = match.end()
    return entries


def _number(weight: str) -> Fraction:
    if not re.fullmatch(rf"\+?{_WEIGHT}", weight, re.ASCII):
        raise ValueError
    try:
        if weight[-1] in "kKMGBT":
            return Fraction(INTEGER.convert(weight))
        return Fraction(weight[:-1]) / 100 if weight.endswith("%") else Fraction(weight)
    except ZeroDivisionError:
        raise ValueError from None


def _weights(given: Any) -> dict[str, str]:
    if isinstance(given, Mapping):
        entries = [(NULL if value is None else str(value), str(weight)) for value, weight in given.items()]
    elif isinstance(given, str | tuple | list):
        entries = [entry for word in ([given] if isinstance(given, str) else given) for entry in _entries(str(word))]
    else:
        raise ValueError
    if len(dict(entries)) < len(entries) or not sum(_number(weight) for _, weight in entries):
        raise ValueError
    return dict(entries)


def weights(key: str) -> Kind:
    """Return the kind of an option whose help calls each weight's owner `key`."""

    def convert(given: Any) -> dict[str, str]:
        try:
            return _weights(given)
        except ValueError:
            raise ValueError(
                f"{key}=W,.. with each {key.lower()} once, and weights that are 0 or more and not all 0"
            ) from None

    return Kind(f"{key}=W,..", convert, repeats=True)


def shares_of(given: Mapping[str, str]) -> dict[str, Fraction]:
    """Return each weight's share of their sum."""
    total = sum(map(_number, given.values()))
    return {name: _number(weight) / total for name, weight in given.items()}
