"""--dtype: the type of a file of bare values, or of a JSON column."""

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


class Dtypes(NamedTuple):
    bare: pa.DataType | None
    columns: Mapping[str, pa.DataType]


def parse_dtypes(words: Sequence[str]) -> Dtypes:
    """Parse each TYPE or COL=TYPE."""
    found: dict[str | None, pa.DataType] = {}
    for word in words:
        column, equals, name = word.rpartition("=")
        known = COLUMN_TYPES if equals else NUMBER_TYPES
        if name not in known:
            hint = f"{did_you_mean(name, known)}The types are: {', '.join(known)}."
            raise UsageError(f"--dtype {word}: the type {name!r} is not known", hint=hint)
        if found.setdefault(column if equals else None, known[name]) != known[name]:
            raise UsageError(f"--dtype {word} contradicts an earlier --dtype")
    return Dtypes(found.get(None), {column: kind for column, kind in found.items() if column is not None})


def check_dtypes_apply(words: Sequence[str], readers: Sequence[Reader]) -> None:
    """Refuse a --dtype that none of an input's files has a use for."""
    dtypes = parse_dtypes(words)
    if dtypes.bare is not None and not any(reader.kind in TOKEN_KINDS for reader in readers):
        hint = "For a JSON column, write --dtype COL=TYPE. To change any other type, add `then cast --to TYPE`."
        raise UsageError("--dtype TYPE is for a bare .bin file, and the input has none", hint=hint)
    for column in dtypes.columns:
        inferred = {name for reader in readers if reader.is_inferred for name in reader.schema.names}
        if column not in inferred:
            hint = f"{did_you_mean(column, inferred)}Other formats store their types: change one with `cast`."
            raise UsageError(f"--dtype names the column {column!r}, which no JSON input has", hint=hint)


def check_token_type(reader: Reader, declared: pa.DataType) -> None:
    """Refuse a --dtype that contradicts the header of a token file."""
    stored = reader.schema.field("values").type.value_type if reader.kind in TOKEN_KINDS else declared
    if declared != stored:
        cause = f"--dtype says {declared}, but this {reader.kind} file says that it holds {stored}"
        raise UsageError(cause, hint="Leave out --dtype. To change the type, add `then cast --to TYPE`.")
