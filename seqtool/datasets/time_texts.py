"""--dtype COL=timestamp for text in Parquet, Arrow or JSON. A CSV reader converts its own."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.arrow_buffers import null_mask
from seqtool.data.column import AnyColumn
from seqtool.data.from_arrow import arrow_column
from seqtool.data.text_times import TimeFacts
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType, Schema
from seqtool.datasets.inputs import Input
from seqtool.datasets.merging import undescribed
from seqtool.errors import DataError, UsageError, unknown_column
from seqtool.formats.csv.columns import without_null_words
from seqtool.formats.dtypes import TimeType
from seqtool.formats.time_columns import TimeReading, settle_times, survey_times
from seqtool.runtime.resources import Resources


class TimeText(NamedTuple):
    name: str
    stored: ColumnType
    reading: TimeReading

    def convert(self, column: AnyColumn) -> AnyColumn:
        texts = _texts(column)
        times, misfits = self.reading.read(texts)
        if misfits.any():
            cause = f"{texts[int(misfits.argmax())].as_py()!r} does not fit {self.reading.kind}"
            raise DataError(cause, hint="For a date with a time of day, give the type timestamp.", column=self.name)
        return arrow_column(times)


def with_times(
    source: Input, declared: Mapping[str, TimeType], resources: Resources | None
) -> tuple[Schema, dict[str, TimeText]]:
    """Read the columns once, to find their types. Return the schema with those, and how to convert each column."""
    schema, found = source.schema, {}
    for name, own in declared.items():
        if name not in schema.types:
            raise unknown_column(name, schema.types)
        stored = schema.types[name]
        if source.is_untyped:
            continue
        if stored.arrow not in (pa.string(), pa.large_string(), pa.null()):
            raise UsageError(f"--dtype {own} reads text, and this is {stored}", hint="Leave it out.", column=name)
        with contextlib.nullcontext(resources) if resources else Resources() as at_hand:
            found[name] = TimeText(name, stored, settle_times(name, _facts(source, name, own, at_hand), own))
    types = {**schema.types, **{name: ColumnType(text.reading.kind) for name, text in found.items()}}
    untouched = {name: field for name, field in schema.untouched.items() if name not in found}
    return undescribed(schema._replace(types=types, untouched=untouched), list(found)), found


def _facts(source: Input, name: str, declared: TimeType, resources: Resources) -> TimeFacts | None:
    facts = None
    with contextlib.closing(source.chunks([name], resources)) as chunks:
        for chunk in chunks:
            texts = _texts(chunk.columns[name])
            values, nulls = texts.drop_null(), null_mask(texts)
            own, fits = survey_times(values, declared)
            if not fits.all():
                first = int(fits.argmin())
                row = first if nulls is None else int(np.flatnonzero(~nulls)[first])
                hint = f"Correct it, or give the column's format, as in {declared.name}:%Y%m%d."
                cause = f"{values[first].as_py()[:60]!r} is no {declared}"
                raise DataError(cause, hint=hint, column=name, **chunk.origin.place(row))
            facts = facts.merged(own) if facts and own else facts or own
    return facts


def _texts(column: AnyColumn) -> pa.Array:
    return without_null_words(as_arrow(column).cast(pa.string()))
