"""--dtype: the type of a file of bare values, of a CSV or JSON column, or of the times in a column of text."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from seqtool.data.types import DTYPES
from seqtool.errors import UsageError, did_you_mean
from seqtool.formats.reader import Reader

BARE = "bare values"
# The kinds of reader that a type without a column applies to. The last two only have to agree with it.
TOKEN_KINDS = (BARE, "llm.c", "Megatron")
NUMBER_TYPES = {dtype.name: kind for kind, dtype in DTYPES.items()}
COLUMN_TYPES = {**NUMBER_TYPES, "string": pa.string()}
TIME_TYPES = ("date", "timestamp")
TIME_HINT = "A time may have an order or a format: date:dmy, timestamp:mdy or 'timestamp:%d.%m.%Y %H:%M'."


class TimeType(NamedTuple):
    name: str  # of TIME_TYPES
    spelling: str | None  # the order of day, month and year, or a format for strptime

    def __str__(self) -> str:
        return f"{self.name}:{self.spelling}" if self.spelling else self.name


class Dtypes(NamedTuple):
    bare: pa.DataType | None
    columns: Mapping[str, pa.DataType]
    times: Mapping[str, TimeType]


def parse_dtypes(words: Sequence[str]) -> Dtypes:
    """Parse each TYPE or COL=TYPE."""
    found: dict[str | None, pa.DataType | TimeType] = {}
    for word in words:
        column, equals, name = word.rpartition("=")
        known = [*COLUMN_TYPES, *TIME_TYPES] if equals else NUMBER_TYPES
        if equals and name.partition(":")[0] in TIME_TYPES:
            kind = _time_type(word, name)
        elif name in known:
            kind = COLUMN_TYPES[name]
        else:
            hint = f"{did_you_mean(name, known)}The types are: {', '.join(known)}. {TIME_HINT if equals else ''}"
            raise UsageError(f"--dtype {word}: the type {name!r} is not known", hint=hint.strip())
        if str(found.setdefault(column if equals else None, kind)) != str(kind):
            raise UsageError(f"--dtype {word} contradicts an earlier --dtype")
    named = {column: kind for column, kind in found.items() if column is not None}
    times = {column: kind for column, kind in named.items() if isinstance(kind, TimeType)}
    return Dtypes(found.get(None), {column: kind for column, kind in named.items() if column not in times}, times)


def _time_type(word: str, name: str) -> TimeType:
    name, _, spelling = name.partition(":")
    if spelling not in ("", "dmy", "mdy", "ymd") and not _is_time_format(spelling):
        raise UsageError(f"--dtype {word}: {spelling!r} is no order, and no format with a year", hint=TIME_HINT)
    return TimeType(name, spelling or None)


def _is_time_format(spelling: str) -> bool:
    """Return whether strptime reads a year back by this format."""
    import datetime
    import re

    example = datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC)
    try:
        return datetime.datetime.strptime(example.strftime(spelling), spelling).year == example.year
    except (ValueError, re.error):
        return False


def check_dtypes_apply(words: Sequence[str], readers: Sequence[Reader]) -> None:
    """Refuse a --dtype that none of an input's files has a use for."""
    dtypes = parse_dtypes(words)
    if dtypes.bare is not None and not any(reader.kind in TOKEN_KINDS for reader in readers):
        hint = "For a CSV or JSON column, write --dtype COL=TYPE. To change any other type, add `then cast --to TYPE`."
        raise UsageError("--dtype TYPE is for a bare .bin file, and the input has none", hint=hint)
    for column in dtypes.columns:
        inferred = {name for reader in readers if reader.is_inferred for name in reader.schema.names}
        if column not in inferred:
            hint = f"{did_you_mean(column, inferred)}Other formats store their types: change one with `cast`."
            raise UsageError(f"--dtype names the column {column!r}, which no CSV or JSON input has", hint=hint)


def check_token_type(reader: Reader, declared: pa.DataType) -> None:
    """Refuse a --dtype that contradicts the header of a token file."""
    stored = reader.schema.field("values").type.value_type if reader.kind in TOKEN_KINDS else declared
    if declared != stored:
        cause = f"--dtype says {declared}, but this {reader.kind} file says that it holds {stored}"
        raise UsageError(cause, hint="Leave out --dtype. To change the type, add `then cast --to TYPE`.")
