"""The option --weights: a share for each value of a column."""

from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

import pyarrow as pa

from seqtool.compute.key_table import Keys
from seqtool.data.arrow_buffers import TEXTS, text_array
from seqtool.data.arrow_layouts import conform
from seqtool.data.column import Column
from seqtool.data.types import ColumnType
from seqtool.data.values import cell_of
from seqtool.errors import UsageError
from seqtool.options.weights import NULL, shares_of, weights

WEIGHTS = weights("VALUE")


class Source(NamedTuple):
    """The rows that have one value."""

    name: str  # as --weights spells it
    value: Keys | None  # None for the nulls of a column that is no text
    share: Fraction


def sources_of(given: Mapping[str, str], column: str, kind: ColumnType) -> list[Source]:
    """Return the sources by name, so that the order of the weights does not change the result."""
    return [Source(name, _value(name, column, kind), share) for name, share in sorted(shares_of(given).items())]


def _value(name: str, column: str, kind: ColumnType) -> Keys | None:
    try:
        if kind.element in TEXTS:
            return Keys(conform(text_array([name]), kind.element))
        if name == NULL:
            return None
        if kind.is_numeric:
            return Keys.of(Column(kind, cell_of(name, kind).values.reshape(1)))
        return Keys(text_array([name]).cast(kind.element))
    except (UsageError, pa.ArrowException, UnicodeError):
        raise UsageError(f"--weights names {name!r}, which is no value of the type {kind}", column=column) from None
