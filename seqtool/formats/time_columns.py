"""Columns of text that hold times: choosing one reading for a whole column, or saying why there is none."""

import shlex
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.arrow_buffers import flat_array, null_mask
from seqtool.data.column import HostArray
from seqtool.data.text_times import DATE, ORDERS, TimeFacts, Times, read_by_format, read_times, time_array
from seqtool.errors import DataError
from seqtool.formats.dtypes import TimeType


class TimeReading(NamedTuple):
    kind: pa.DataType
    spelling: str  # one of ORDERS, or a format for strptime

    def read(self, texts: pa.Array) -> tuple[pa.Array, HostArray]:
        """Return the times, and a mask of the texts that are none or that the type cannot hold."""
        order = self.spelling if self.spelling in ORDERS else ORDERS[0]
        return time_array(_times(texts, self.spelling), order, self.kind, null_mask(texts))


def survey_times(texts: pa.Array, declared: TimeType | None) -> tuple[TimeFacts | None, HostArray]:
    """Return what the times among texts without nulls have in common, and a mask of them."""
    spelling = declared.spelling if declared else None
    times = _times(texts, spelling)
    fits = times.is_valid[ORDERS.index(spelling)] if spelling in ORDERS else np.asarray(times.is_valid.any(axis=0))
    if not fits.any():
        return None, fits
    if not fits.all():
        texts, times = texts.filter(flat_array(pa.bool_(), fits)), Times(*(field[..., fits] for field in times))
    return TimeFacts.of(texts, times), fits


def settle_times(name: str, facts: TimeFacts | None, declared: TimeType | None) -> TimeReading:
    """Choose how to read a column, given the facts of all its times."""
    facts = facts or TimeFacts(frozenset(ORDERS), None, frozenset(["local"]))
    wants_dates = declared.name == "date" if declared else facts.kind == DATE

    def option(value: str) -> str:
        return f"--dtype {shlex.quote(f'{name}={value}')}"

    def refusal(cause: str) -> DataError:
        return DataError(cause, hint=f"Spell them alike, or keep them as text with {option('string')}.", column=name)

    if "clock" in facts.forms and facts.forms - {"clock", "nanos"}:
        raise refusal("some of its times have a date, and some have none")
    if "zoned" in facts.forms and facts.forms - {"zoned", "nanos"}:
        raise refusal("some of its times have a zone, and some have none")
    kind = DATE if wants_dates else pa.timestamp("us") if facts.kind == DATE else facts.kind
    if declared and declared.spelling:
        return TimeReading(kind, declared.spelling)
    orders = [order for order in ORDERS if order in facts.orders]
    if not orders:
        raise refusal("some of its dates begin with the day, and some with the month or the year")
    if len(orders) > 1 and facts.two_ways is not None:
        ways = [option(f"{'date' if wants_dates else 'timestamp'}:{order}") for order in orders]
        hint = f"Give the order of day, month and year: {' or '.join(ways)}"
        raise DataError(f"the date {facts.two_ways} reads two ways, and no other settles it", hint=hint, column=name)
    return TimeReading(kind, orders[0])


def _times(texts: pa.Array, spelling: str | None) -> Times:
    return read_times(texts) if spelling is None or spelling in ORDERS else read_by_format(texts, spelling)
