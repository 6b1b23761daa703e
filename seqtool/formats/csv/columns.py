"""A column's type: what each block's texts allow, the choice among what all of them allow, and the conversion."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqtool.data.arrow_buffers import flat_array, flat_values, null_mask, stored_offsets, validity
from seqtool.data.column import HostArray, offsets_of
from seqtool.data.text_times import ANY_SPELLING, TimeFacts, matching
from seqtool.errors import DataError
from seqtool.formats.csv.numbers import ANY_MARK, REAL, SHORT_INTEGER, WHOLE, NumberReading, read_numbers
from seqtool.formats.dtypes import TimeType
from seqtool.formats.time_columns import TimeReading, settle_times, survey_times

# Null among numbers, bools and times. In a column of text they are text.
NULL_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")
_NULL_WORDS = pa.Array.from_buffers(
    pa.string(),
    len(NULL_WORDS),
    [
        None,
        pa.py_buffer(offsets_of(np.array([len(word) for word in NULL_WORDS])).astype(np.int32)),
        pa.py_buffer("".join(NULL_WORDS).encode()),
    ],
)
# The type of a column that has nothing else. It is text by itself, and gives way to the type that another file shows.
ONLY_NULL_WORDS = pa.large_string()
BOOL, TIME = "bool", "time"
BOOLS, DECLARED_BOOLS = r"^(?:[tT]rue|TRUE|[fF]alse|FALSE)$", r"(?i)^(?:true|false|t|f|yes|no|1|0)$"
ANY_NUMBER = "|".join(reading.pattern(is_declared=True) for reading in REAL.values())
DIGITS = r"^-?\d+$"
# What may be a list of ids, and not a fraction or a number with its thousands grouped.
INTEGER_LIST = r"^(?:-?\d+|(?:0|-?[1-9]\d*)(?:,(?:0|[1-9]\d*))+)$"
LIST_OF_HUNDREDS = r"^(?:-?\d+|[1-9]\d\d(?:,[1-9]\d\d)+)$"
# A reading is tried on all texts only if it fits the first so many.
PROBED = 32

Declared: TypeAlias = pa.DataType | TimeType | None
Reading = NumberReading | TimeReading | str | None


class Evidence(NamedTuple):
    """What some of a column's fields allow."""

    readings: frozenset[NumberReading | str] | None = None  # None while there has been no value
    has_null_words: bool = False
    marked: str | None = None  # a number with a point or a comma, where either may be the decimal mark
    times: TimeFacts | None = None
    typed: int = 0  # the values that look like numbers or times
    others: int = 0
    first_other: tuple[int, str] | None = None  # a row and its text
    has_non_integers: bool = False  # among the typed values
    may_be_lists: bool = True  # whether each value could also be integers with commas between them
    may_be_hundreds: bool = True  # and those all of three digits

    def then(self, later: "Evidence", rows_before: int) -> "Evidence":
        """Add the evidence of later rows."""
        known = [readings for readings in (self.readings, later.readings) if readings is not None]
        return Evidence(
            frozenset.intersection(*known) if known else None,
            self.has_null_words or later.has_null_words,
            self.marked or later.marked,
            self.times.merged(later.times) if self.times and later.times else self.times or later.times,
            self.typed + later.typed,
            self.others + later.others,
            self.first_other or (later.first_other and (rows_before + later.first_other[0], later.first_other[1])),
            self.has_non_integers or later.has_non_integers,
            self.may_be_lists and later.may_be_lists,
            self.may_be_hundreds and later.may_be_hundreds,
        )

    @property
    def marks(self) -> set[str]:
        """The decimal marks that fit all its numbers."""
        return {reading.decimal_mark for reading in self.readings or () if isinstance(reading, NumberReading)}


class Column(NamedTuple):
    kind: pa.DataType
    reading: Reading = None  # None for text


def are_typed(texts: pa.Array) -> HostArray:
    """Return a mask of the texts that look like a number or a time."""
    found = matching(texts, ANY_NUMBER)
    return found if found.all() else found | matching(texts, ANY_SPELLING)


def without_null_words(texts: pa.Array) -> pa.Array:
    """Return the texts without the spaces around them, and with nulls for NULL_WORDS."""
    texts = pc.ascii_trim_whitespace(texts)
    nulls = flat_values(pc.is_in(texts, value_set=_NULL_WORDS), np.bool_)
    if not nulls.any():
        return texts
    if (earlier := null_mask(texts)) is not None:
        nulls = nulls | earlier
    return pa.Array.from_buffers(texts.type, len(texts), [validity(nulls), *texts.buffers()[1:]])


def survey(texts: pa.Array, declared: Declared, mark: str | None) -> tuple[Evidence, HostArray | None]:
    """Return what the texts allow, and a mask of those that do not fit a --dtype. `mark` is that of --decimal."""
    if declared == pa.string():
        return Evidence(frozenset()), None
    if declared is None and _begins_as_text(texts):
        return Evidence(frozenset(), others=len(texts), first_other=(0, texts[0].as_py())), None
    cleaned = without_null_words(texts)
    nulls = null_mask(cleaned)
    rows = np.arange(len(texts)) if nulls is None else np.flatnonzero(~nulls)
    values = cleaned.drop_null()
    if not len(values):
        return Evidence(has_null_words=bool(np.diff(stored_offsets(texts)).any())), None
    if declared is None:
        return _undeclared(values, rows, mark), None
    evidence, fits = _declared(values, declared, mark)
    misfits = np.zeros(len(texts), np.bool_)
    misfits[rows] = ~fits
    return evidence, misfits


def _begins_as_text(texts: pa.Array) -> bool:
    """Tell ordinary text by its first values, which spares the rest."""
    first = without_null_words(texts.slice(0, PROBED))
    return not first.null_count and not (are_typed(first) | matching(first, BOOLS)).any()


def _undeclared(values: pa.Array, rows: HostArray, mark: str | None) -> Evidence:
    def all_match(pattern: str) -> bool:
        return bool(matching(values.slice(0, PROBED), pattern).all() and matching(values, pattern).all())

    if all_match(SHORT_INTEGER):
        return Evidence(ANY_MARK, typed=len(values))
    allowed = [reading for reading in ANY_MARK if mark in (None, reading.decimal_mark)]
    readings = [reading for reading in allowed if all_match(reading.pattern(False)) and _in_range(values, reading)]
    if readings:
        return Evidence(
            frozenset(readings),
            marked=_first_marked(values, readings),
            typed=len(values),
            has_non_integers=not all_match(DIGITS),
            may_be_lists=all_match(INTEGER_LIST),
            may_be_hundreds=all_match(LIST_OF_HUNDREDS),
        )
    if all_match(BOOLS):
        return Evidence(frozenset([BOOL]))
    fits = None
    if matching(values.slice(0, 1), ANY_SPELLING).all():
        times, fits = survey_times(values, None)
        if fits.all():
            return Evidence(frozenset([TIME]), times=times, typed=len(values), has_non_integers=True)
    fits = are_typed(values) if fits is None else fits
    first = int(fits.argmin())
    first_other = None if fits.all() else (int(rows[first]), values[first].as_py())
    return Evidence(
        frozenset(),
        typed=int(fits.sum()),
        others=int((~fits).sum()),
        first_other=first_other,
        has_non_integers=bool(fits.any() and (fits & ~matching(values, DIGITS)).any()),
    )


def _declared(values: pa.Array, declared: pa.DataType | TimeType, mark: str | None) -> tuple[Evidence, HostArray]:
    if isinstance(declared, TimeType):
        times, fits = survey_times(values, declared)
        return Evidence(frozenset([TIME]), times=times), fits
    if declared == pa.bool_():
        return Evidence(frozenset([BOOL])), matching(values, DECLARED_BOOLS)
    matches = {REAL[own]: matching(values, REAL[own].pattern(True)) for own in ([mark] if mark else REAL)}
    readings = [reading for reading, found in matches.items() if found.all()]
    fits = np.logical_or.reduce(list(matches.values()))
    return Evidence(frozenset(readings), marked=_first_marked(values, readings)), fits


def _in_range(values: pa.Array, reading: NumberReading) -> bool:
    if not reading.is_whole:
        return not read_numbers(values, reading, pa.float64())[1].any()
    try:
        reading.bare(values).cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return True


def _first_marked(values: pa.Array, readings: Sequence[NumberReading]) -> str | None:
    if len({reading.decimal_mark for reading in readings}) < 2:
        return None
    is_marked = matching(values, "[.,]")
    return values[int(is_marked.argmax())].as_py() if is_marked.any() else None


def settle(name: str, evidence: Evidence, declared: Declared, mark: str | None) -> Column:
    """Choose how to read a whole column. `mark` is the decimal mark that the rest of the file shows, if any."""
    readings = evidence.readings
    if isinstance(declared, TimeType) or (declared is None and readings == frozenset([TIME])):
        reading = settle_times(name, evidence.times, declared)
        return Column(reading.kind, reading)
    if declared == pa.bool_() or (declared is None and readings == frozenset([BOOL])):
        return Column(pa.bool_(), BOOL)
    if declared is None and readings is None:
        return Column(ONLY_NULL_WORDS if evidence.has_null_words else pa.null())
    if declared == pa.string() or (declared is None and not readings):
        return Column(pa.string())
    marks = {"."} if readings is None else evidence.marks
    if not marks:
        hint = "Give --decimal point or --decimal comma, and mend the other numbers or add --bad-rows skip."
        raise DataError("some of its numbers have a decimal point, and some a decimal comma", hint=hint, column=name)
    if len(marks) == 1 or evidence.marked is None:
        mark = "." if "." in marks else ","
    elif mark is None:
        raise _two_ways(name, evidence.marked)
    if declared is not None:
        return Column(declared, REAL[mark])
    return Column(pa.int64(), WHOLE[mark]) if WHOLE[mark] in (readings or ()) else Column(pa.float64(), REAL[mark])


def numbers_or_lists(name: str, mark: str) -> DataError:
    """Return the error for a column that would be numbers with this decimal mark."""
    text, number, word = ("1,2", "1.2", "comma") if mark == "," else ("101,102", "101102", "point")
    cause = f"its values read two ways, as {text} may be the number {number} or a list of two"
    hint = f"For numbers add --decimal {word}, or keep them as text with --dtype {shlex.quote(f'{name}=string')}."
    return DataError(cause, hint=hint, column=name)


def _two_ways(name: str, text: str) -> DataError:
    cause = f"{text} reads two ways: as {text.replace(',', '.')} and as {text.replace(',', '').replace('.', '')}"
    as_text = shlex.quote(f"{name}=string")
    hint = f"Add --decimal point or --decimal comma, or keep it as text with --dtype {as_text}."
    return DataError(cause, hint=hint, column=name)


def convert(texts: pa.Array, column: Column) -> tuple[pa.Array, HostArray | None]:
    """Return the column's values, and a mask of those that its type cannot hold."""
    if column.reading is None:
        return texts if column.kind == pa.string() else pa.nulls(len(texts), column.kind), None
    texts = without_null_words(texts)
    if isinstance(column.reading, NumberReading):
        return read_numbers(texts, column.reading, column.kind)
    if isinstance(column.reading, TimeReading):
        return column.reading._replace(kind=column.kind).read(texts)
    return flat_array(pa.bool_(), matching(texts, "^[tTyY1]"), null_mask(texts)), None


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """Return the type that a column of two files would have if they were one, or None if that would be refused."""
    kinds = {first, second} - {pa.null(), ONLY_NULL_WORDS}
    if len(kinds) < 2:
        return kinds.pop() if kinds else second if first == pa.null() else first
    if kinds == {pa.int64(), pa.float64()}:
        return pa.float64()
    if not all(map(pa.types.is_temporal, kinds)):
        return pa.string()
    kinds = {pa.timestamp("us") if kind == pa.date32() else kind for kind in kinds}
    if len({(kind.id, getattr(kind, "tz", None)) for kind in kinds}) > 1:
        return None
    return max(kinds, key=lambda kind: kind.unit == "ns")
