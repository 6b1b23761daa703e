"""Where records begin and end. pyarrow splits them into fields, but it forgives bad quotes and counts no lines."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from seqtool.errors import DataError

BOM = codecs.BOM_UTF8
# Stands for a separator of several bytes, since pyarrow takes only one.
UNIT_SEPARATOR = b"\x1f"
# pyarrow parses less than 2 GiB at once.
MAX_RECORD_BYTES = 1 << 30
QUOTE_HINT = "Inside quotes, write a quote twice. If the file's quotes are plain text, add --no-quotes."
_INSIDE_QUOTES = rb'(?:[^"]++|"")*+'
_LINE_END = rb"(?:\r\n|\n|\r)"
_LINE = re.compile(rb"([^\r\n]*+)" + _LINE_END + b"?")


class Record(NamedTuple):
    text: bytes  # without its line end
    start: int
    stop: int  # after its line end
    line: int  # where it begins
    is_sound: bool  # if not, it is one line with a quote that does not close at the end of a field


class Dialect:
    """A separator, and whether fields may stand in quotes. A quote in the middle of a bare field is plain text.

    A separator such as ", " stands for its first byte, and any spaces after that.
    """

    def __init__(self, separator: bytes, has_quotes: bool) -> None:
        self.separator, self.has_quotes = separator, has_quotes
        self.byte = separator if len(separator) == 1 else UNIT_SEPARATOR
        self._is_spaced = separator[1:] == b" " and separator != b"  "
        self._mark = mark = re.escape(separator) + b"*+" * self._is_spaced
        bare = rb"[^\r\n%b]*+" % mark if len(separator) == 1 else rb"(?:(?!%b)[^\r\n])*+" % mark
        self._field = rb'(?:"%b"|(?!")%b)' % (_INSIDE_QUOTES, bare) if has_quotes else bare
        self._fields = rb"(?:%b%b)*+" % (self._field, mark)

    def records(self, text: bytes, line: int) -> Iterator[Record]:
        """Yield each record of a text that begins on that line, blank ones too."""
        start = 0
        while start < len(text):
            start += len(BOM) * text.startswith(BOM, start)
            match = self._record.match(text, start) or _LINE.match(text, start)
            assert match is not None, "any text begins with a line"
            yield Record(match[1], start, match.end(), line, match.re is not _LINE)
            start, line = match.end(), line + 1 + line_count(match[1])

    def fields(self, record: bytes) -> list[bytes]:
        """Split a sound record, and remove its quotes."""
        if not self.is_quoted(record):
            return self._separators.split(record) if self._is_spaced else record.split(self.separator)
        fields = self._each_field.findall(record + self.separator)
        return [field[1:-1].replace(b'""', b'"') if field.startswith(b'"') else field for field in fields]

    def is_quoted(self, text: bytes) -> bool:
        return self.has_quotes and b'"' in text

    def whole_records(self, text: bytes) -> tuple[int, bool]:
        """Return where the records end that no later text can change, and whether their quotes are surely sound."""
        # A carriage return at the very end may be half of a line end.
        end = text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1
        if not self.is_quoted(text):
            return end, True
        if len(self.separator) == 1:
            data = np.frombuffer(text, np.uint8, end)
            quotes = np.flatnonzero(data == ord('"'))
            # If every other quote opens a field, and the rest close one, their count tells what is inside. The byte
            # before the first wraps around to the last, which is a line end.
            neighbours = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
            if not neighbours.tobytes().translate(None, b'"\r\n' + self.separator):
                while (count := int(np.searchsorted(quotes, end))) % 2:
                    end = max(text.rfind(line_end, 0, quotes[count - 1]) for line_end in (b"\n", b"\r")) + 1
                return end, True
        match = self._settled.match(text, 0, end)
        return match.end() if match else 0, False

    def with_one_byte(self, text: bytes) -> bytes:
        """Return sound records with `byte` as their separator."""
        if self.byte == self.separator:
            return text
        if not self.is_quoted(text):
            return self._separators.sub(self.byte, text) if self._is_spaced else text.replace(self.separator, self.byte)
        return self._field_and_end.sub(lambda match: match[1] + (match[2] or self.byte), text)

    def texts(self, text: bytes, columns: int, wanted: Sequence[int]) -> dict[int, pa.Array]:
        """Split records that are `with_one_byte`. An empty field without quotes is null. Raise ArrowInvalid if bad."""
        if not wanted:
            return {}
        names = [str(column) for column in wanted]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(text) + 1, column_names=list(map(str, range(columns)))
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.byte.decode(), quote_char='"' if self.has_quotes else False, newlines_in_values=True
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=names,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        parts = (column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns)
        return dict(zip(wanted, parts, strict=True))

    @cached_property
    def _separators(self) -> re.Pattern[bytes]:
        return re.compile(self._mark)

    @cached_property
    def _record(self) -> re.Pattern[bytes]:
        return re.compile(rb"(%b%b)(?:%b|\Z)" % (self._fields, self._field, _LINE_END))

    @cached_property
    def _each_field(self) -> re.Pattern[bytes]:
        return re.compile(rb"(%b)%b" % (self._field, self._mark))

    @cached_property
    def _field_and_end(self) -> re.Pattern[bytes]:
        return re.compile(rb"(%b)(?:%b|(%b))" % (self._field, self._mark, _LINE_END))

    @cached_property
    def _settled(self) -> re.Pattern[bytes]:
        """Sound records and unsound lines, up to a record whose last quote is still open."""
        still_open = rb'%b"%b\Z' % (self._fields, _INSIDE_QUOTES)
        sound = self._fields + self._field
        return re.compile(rb"(?:%b%b|(?!%b)[^\r\n]*+%b)*+" % (sound, _LINE_END, still_open, _LINE_END))


class Block(NamedTuple):
    """Whole records."""

    text: bytes  # it ends with a line end, which the file may lack
    has_sound_quotes: bool  # surely


def blocks_of_records(parts: Iterable[bytes], dialect: Dialect, memory: int) -> Iterator[Block]:
    """Cut a text anew, between its records. Raise `Endless` for one that outgrows the memory."""
    waiting: list[bytes] = []
    size = tried = 0
    for part in parts:
        waiting.append(part)
        size += len(part)
        # A long record is looked at again only when it has doubled.
        if size < 2 * tried:
            continue
        text = b"".join(waiting)
        end, is_sound = dialect.whole_records(text)
        if end:
            yield Block(text[:end], is_sound)
        waiting = [text[end:]]
        size = tried = len(text) - end
        if size > min(memory, MAX_RECORD_BYTES // 2):
            raise Endless(size)
    if text := b"".join(waiting):
        yield Block(text + b"\n", not dialect.is_quoted(text))


class Endless(Exception):
    """A record has grown to this many bytes, and still has not ended."""

    def on(self, line: int) -> DataError:
        cause = f"the row that begins on line {line} has not ended after {self.args[0]:,} bytes"
        return DataError(cause, hint=f"A quote may be left open. {QUOTE_HINT} If the row is so long, raise --memory.")


def line_count(text: bytes) -> int:
    """Count the line ends, of any system."""
    count = text.count(b"\n")
    return count + text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else count
