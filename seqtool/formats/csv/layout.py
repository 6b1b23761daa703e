"""What a table's first lines show: its separator, any title, and its header. Where they leave doubt, it is refused."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.column import offsets_of
from seqtool.errors import DataError, UsageError
from seqtool.formats.csv.columns import NULL_WORDS, are_typed
from seqtool.formats.csv.records import Dialect, Record
from seqtool.formats.reader import TextOptions

SAMPLED_ROWS = 128
MAX_TITLE_ROWS = 32
# These hardly occur in text, so they need not split every row to win.
RARE_SEPARATORS = (b"\t", b"::")
COMMON_SEPARATORS = (b",", b";", b"|")
# Excel's way to state the separator.
SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n|\n|\r)')
# A row of text above other text is a header if a field has one of these words.
NAMING_WORDS = re.compile(
    r"^[a-z]$|[a-z]I[dD]$|(?i:(?:^|[ _.:-])(?:id|\w*name|text|label|title|user|item|key|value|type|class|category|"
    r"prompt|response|completion|question|answer|instruction|input|output|source|target|sentence|content|body|"
    r"query|document|doc|url|path|file|word|token|tag|code|description|comment|review|split|col|column|"
    r"date|time)(?:s|id|\d)?$)"
)
# Or if all the values below it have one of these traits, and it has not.
TRAITS = tuple(map(re.compile, (r"\d", r"\s", r"^[A-Z]", r"^[a-z]", r"[a-z]", r"[/@\[{]")))
_STEP_COLUMNS = "The columns that a step works on are given with -c."


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]  # empty for a column that has none
    header: bytes | None  # as the file spells it
    start: int  # the offset of the rows
    line: int  # where they begin
    title_lines: range = range(0)


class _Row(NamedTuple):
    record: Record
    fields: list[str]  # without the spaces around them

    @property
    def width(self) -> int:
        """The count of its fields, less the empty ones at the end."""
        return max((count for count, field in enumerate(self.fields, 1) if field), default=0)


class _Table:
    """The first rows, as one dialect splits them. Empty ones are left out."""

    def __init__(self, sample: bytes, is_whole: bool, line: int, dialect: Dialect) -> None:
        self.dialect = dialect
        if not is_whole:
            sample = sample[: dialect.whole_records(sample)[0] or sample.rfind(b"\n") + 1]
        rows = (_Row(record, self._fields(record)) for record in dialect.records(sample, line))
        self.rows = list(itertools.islice((row for row in rows if row.width), SAMPLED_ROWS))
        counts = Counter(len(row.fields) for row in self.rows if len(row.fields) > 1)
        self.columns, self.fitting = max(counts.items(), key=lambda item: item[::-1], default=(1, 0))
        lead = next((at for at, row in enumerate(self.rows) if len(row.fields) == self.columns), 0)
        is_even = 2 * self.fitting >= len(self.rows) - lead and lead <= MAX_TITLE_ROWS
        # A lone row that splits, below rows that do not, is a bad line of one column.
        if not is_even or (self.fitting == 1 and len(self.rows[0].fields) == 1):
            is_ragged = bool(self.rows) and len(self.rows[0].fields) > 1
            self.columns, self.fitting = (len(self.rows[0].fields), 1) if is_ragged else (1, 0)
        self._typed: set[str] | None = None

    def _fields(self, record: Record) -> list[str]:
        fields = self.dialect.fields(record.text) if record.is_sound else [record.text]
        return [field.decode(errors="replace").strip() for field in fields]

    def is_typed(self, field: str) -> bool:
        """Return whether one of its fields looks like a number or a time."""
        if self._typed is None:
            fields = list({field for row in self.rows for field in row.fields})
            self._typed = set(itertools.compress(fields, are_typed(_text_array(fields))))
        return field in self._typed

    @property
    def evenness(self) -> float:
        return self.fitting / max(1, len(self.rows))

    @property
    def is_spaced(self) -> bool:
        """Whether most rows have a space after each separator."""
        texts = [row.record.text.split(b'"')[0] for row in self.rows]
        counts = [(text.count(self.dialect.separator), text.count(self.dialect.separator + b" ")) for text in texts]
        return 2 * sum(0 < all_ == spaced for all_, spaced in counts) > len(counts)

    @property
    def typed_share(self) -> float:
        fields = [field for row in self.rows if len(row.fields) == self.columns for field in row.fields]
        return sum(map(self.is_typed, fields)) / max(1, len(fields))

    def below(self, index: int) -> list[list[str]]:
        """Return the values of each column below a row."""
        top = self.rows[index].fields
        rows = [row.fields for row in self.rows[index + 1 :] if len(row.fields) >= len(top) and row.fields != top]
        return [[row[column] for row in rows if row[column] not in NULL_WORDS] for column in range(len(top))]

    def names_above_numbers(self, index: int) -> list[int]:
        """Return the columns in which a row without numbers or times has text, and most rows below have none."""
        fields = self.rows[index].fields
        if any(map(self.is_typed, fields)):
            return []
        columns = enumerate(zip(fields, self.below(index), strict=True))
        return [at for at, (name, values) in columns if name not in NULL_WORDS and self._are_mostly_typed(values)]

    def is_header(self, index: int) -> bool:
        fields, below = self.rows[index].fields, self.below(index)
        if any(map(self.is_typed, fields)) or not self.rows[index].record.is_sound:
            return False
        if self.names_above_numbers(index) or not any(below):
            return True
        pairs = [(name, values) for name, values in zip(fields, below, strict=True) if name and values]
        if any(_is_among(name, values) or len(name) > 64 or name.count(" ") > 3 for name, values in pairs):
            return False
        return any(_names_text(name, values) for name, values in pairs)

    def _are_mostly_typed(self, values: Sequence[str]) -> bool:
        typed = sum(self.is_typed(value) or value.lower() in ("true", "false") for value in values)
        return 2 * typed >= len(values) > 0


def find_layout(
    sample: bytes, is_whole: bool, options: TextOptions, declared: Mapping[str, pa.DataType], usual: bytes | None
) -> Layout | None:
    """Return the layout of a text that begins with `sample`, or None if it is no table.

    `usual` is the separator that the file's name suggests, if that says that it is a table.
    """
    stated = SEPARATOR_LINE.match(sample)
    offset = stated.end() if stated else 0
    given = options.separator.encode() if options.separator else stated and stated[1]

    def table_of(separator: bytes) -> _Table:
        # The files that have `::` know no quotes.
        dialect = Dialect(separator, options.has_quotes and separator != b"::")
        return _Table(sample[offset:], is_whole, 1 + bool(stated), dialect)

    table = table_of(given) if given else _most_even([table_of(own) for own in RARE_SEPARATORS + COMMON_SEPARATORS])
    if table is None:
        table = table_of(b" ")
        lines = _Table(sample, is_whole, 1, Dialect(b"\t", False))
        if not table.fitting or table.typed_share < 0.5 or lines.typed_share >= 0.5:
            table = table_of(usual or b"\t")
    elif not given and table.dialect.separator in COMMON_SEPARATORS and table.is_spaced:
        table = table_of(table.dialect.separator + b" ")
    if not (usual or given or options.names or _is_plainly_table(table)):
        return None
    if not table.rows and not is_whole:
        raise DataError(f"no row ends in its first {len(sample):,} bytes")
    if not table.rows:
        return Layout(table.dialect, list(options.names), None, offset, 1 + bool(stated))
    layout = _with_names(table, list(options.names), declared) if options.names else _with_header(table)
    return layout._replace(start=offset + layout.start)


def _most_even(tables: list[_Table]) -> _Table | None:
    most = max(table.evenness for table in tables)
    if not most:
        return None
    for table in tables:
        is_close = table.evenness >= 0.9 * most and (most < 1 or len(table.rows[0].fields) > 1)
        if table.dialect.separator in RARE_SEPARATORS and is_close:
            return table
    best = [table for table in tables if table.evenness == most]
    best.sort(key=lambda table: -table.typed_share if len(best) > 1 else 0)
    if len(best) > 1 and best[0].typed_share == best[1].typed_share:
        first, second = (shlex.quote(table.dialect.separator.decode()) for table in best[:2])
        cause = f"its lines split evenly both at {first} and at {second}"
        raise DataError(cause, hint=f"Add --separator {first} or --separator {second}.")
    return best[0]


def _is_plainly_table(table: _Table) -> bool:
    """Tell a table from prose, where the file's name does not."""
    if not table.fitting:
        return False
    if len(table.rows) == 1:
        return not any(" " in field for field in table.rows[0].fields) and b" " not in table.dialect.separator
    if table.fitting < 2:
        return False
    is_tidy = table.evenness >= 0.9 and b" " not in table.dialect.separator
    return table.typed_share >= 0.5 / table.columns or is_tidy


def _first_row(table: _Table) -> int:
    """Return the index of the first row that is no title. A spreadsheet pads a title with empty fields."""
    full = [(index, row) for index, row in enumerate(table.rows) if len(row.fields) == table.columns]
    widest = max((row.width for _, row in full), default=0)
    for index, row in full:
        if row.width == widest or (row.width > 1 and not any(map(table.is_typed, row.fields))):
            return index
    return 0


def _with_header(table: _Table) -> Layout:
    index = _first_row(table)
    if _is_sentence(table, index):
        index += 1
    elif index and not table.is_header(index) and table.rows[index - 1].width > 1 and table.is_header(index - 1):
        # The rows have other fields than their header, which the first of them will show.
        index -= 1
    titles = table.rows[:index]
    if not table.is_header(index) or any(all(map(table.is_typed, row.fields[: row.width])) for row in titles):
        raise _no_header(table, table.rows[index])
    return _from_header(table, index)


def _is_sentence(table: _Table, index: int) -> bool:
    """Return whether this is a title such as "Ratings, March", which happens to split as the header below it does."""
    if index + 1 == len(table.rows) or len(table.rows[index + 1].fields) != table.columns:
        return False
    first, second = (table.dialect.separator + b" " in row.record.text for row in table.rows[index : index + 2])
    return first and not second and bool(table.names_above_numbers(index + 1))


def _from_header(table: _Table, index: int) -> Layout:
    header = table.rows[index]
    if fault := encoding_fault(header.record):
        raise fault
    names = header.fields
    rows = [row for row in table.rows[index + 1 :] if len(row.fields) == table.columns]
    if len(names) == table.columns - 1 and all(row.width < table.columns for row in rows):
        # Only the rows end with a separator.
        names = [*names, ""]
    record = header.record
    return Layout(table.dialect, names, record.text, record.stop, _line_after(record), _lines(table.rows[:index]))


def _with_names(table: _Table, names: list[str], declared: Mapping[str, pa.DataType]) -> Layout:
    for index, row in enumerate(table.rows[:MAX_TITLE_ROWS]):
        if [field for field in row.fields if field] == names:
            return _from_header(table, index)
        if len(row.fields) == table.columns and row.width >= len(names):
            break
    ends_empty = all(row.width < table.columns for row in table.rows if len(row.fields) == table.columns)
    if len(names) != table.columns and not (ends_empty and len(names) == table.columns - 1):
        cause = f"--columns has {len(names)} names, but the lines have {table.columns} fields"
        hint = f"Name every field, or give --separator if it is not {_shown(table.dialect)}. {_STEP_COLUMNS}"
        raise UsageError(cause, hint=hint)

    def is_comment(index: int) -> bool:
        row = table.rows[index]
        is_misfit = len(row.fields) != table.columns or bool(table.names_above_numbers(index))
        return row.record.text.startswith(b"#") and is_misfit

    index = next((at for at in range(len(table.rows)) if not is_comment(at)), 0)
    first = table.rows[index]
    suspects = table.names_above_numbers(index) if len(first.fields) == table.columns else []
    if suspects and not any(declared.get(names[column]) == pa.string() for column in suspects):
        cause = f"--columns is for a file without a header, but line {first.record.line} looks like one"
        as_text = shlex.quote(f"{names[suspects[0]]}=string")
        raise UsageError(cause, hint=f"Leave --columns out. {_STEP_COLUMNS} If the line is data, add --dtype {as_text}")
    names += [""] * (table.columns - len(names))
    return Layout(table.dialect, names, None, first.record.start, first.record.line, _lines(table.rows[:index]))


def _is_among(name: str, values: Sequence[str]) -> bool:
    """Return whether a value is the same but for its numbers, as user1 and user2 are."""
    return re.sub(r"\d+", "0", name) in {re.sub(r"\d+", "0", value) for value in values}


def _names_text(name: str, values: Sequence[str]) -> bool:
    """Return whether the top of a column of text is plainly its name."""
    if NAMING_WORDS.search(name) or ("_" in name and not any("_" in value for value in values)):
        return True
    if len(values) > 3 * len(set(values)) and min(Counter(values).values()) > 2:
        return True
    return len(values) > 1 and any(not trait.search(name) and all(map(trait.search, values)) for trait in TRAITS)


def _no_header(table: _Table, row: _Row) -> DataError:
    line, example = row.record.line, ",".join(f"c{number}" for number in range(1, len(row.fields) + 1))
    hint = f"Name its columns, as in --names {example}. --columns is the same, except where a step takes it for -c."
    if len(table.rows[0].fields) == 1 < len(row.fields):
        hint += "\nIf it has only one column, add --separator tab."
    if not all(map(table.is_typed, row.fields[:1])) and not any("," in field for field in row.fields):
        names = shlex.quote(",".join(filter(None, row.fields)))
        hint += f"\nIf line {line} is the header after all, repeat it: --names {names[:2000]}"
    return DataError(f"it seems to have no header: line {line} is {_excerpt(row.record.text)}", hint=hint)


def encoding_fault(record: Record) -> DataError | None:
    try:
        record.text.decode()
    except UnicodeDecodeError as error:
        cause = f"line {record.line} is not UTF-8: it has the byte {record.text[error.start]:#x}"
        return DataError(cause, hint="Give the file's encoding, as in --encoding latin-1 or --encoding cp1252.")
    return None


def _excerpt(text: bytes) -> str:
    return repr(text[:60].decode(errors="replace")) + "..." * (len(text) > 60)


def _shown(dialect: Dialect) -> str:
    return "a tab" if dialect.separator == b"\t" else repr(dialect.separator.decode())


def _line_after(record: Record) -> int:
    return record.line + max(1, len((record.text + b".").splitlines()))


def _lines(rows: Sequence[_Row]) -> range:
    return range(rows[0].record.line, _line_after(rows[-1].record)) if rows else range(0)


def _text_array(texts: Sequence[str]) -> pa.Array:
    parts = [text.encode() for text in texts]
    offsets = offsets_of(np.array([len(part) for part in parts], np.int64))
    return pa.Array.from_buffers(pa.large_string(), len(parts), [None, *map(pa.py_buffer, (offsets, b"".join(parts)))])
