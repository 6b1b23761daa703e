"""Cuts a JSON array, or a series of pretty-printed objects, into its objects, a block of text at a time."""

from collections.abc import Iterator

import numpy as np

from seqtool import _native
from seqtool.data.column import HostArray
from seqtool.errors import DataError
from seqtool.formats.jsonl.brackets import Brackets
from seqtool.formats.jsonl.lines import Lines, check_row_size
from seqtool.formats.text import WHITE_SPACE, Text
from seqtool.storage.source import cut_short


def object_blocks(text: Text, in_array: bool, block_bytes: int, memory: int) -> Iterator[Lines]:
    """Yield the objects' texts. Check only brackets and what lies between objects, as the parser checks the rest."""
    scanner = Brackets(depth=-int(in_array))
    between = _Punctuation(in_array)
    parts: list[bytes] | None = None  # of the object that is open
    line = first_line = 1
    row = 0
    for block in text.blocks(block_bytes):
        bounds, start = scanner.bounds(block), 0
        while len(bounds):
            part = block[start : bounds[0]]
            if parts is None:
                between.extend(part, line, row)
                line = first_line = line + part.count(b"\n")
                between.end_at_object(line, row)
                parts = []
            else:
                first = Lines.of([b"".join([*parts, part])], [first_line], row)
                objects, line = _with_following(first, line + part.count(b"\n"), block, bounds, in_array)
                yield objects
                parts, row, bounds = None, row + objects.rows, bounds[2 * (objects.rows - 1) :]
            start, bounds = int(bounds[0]), bounds[1:]
        rest = block[start:]
        if parts is None:
            between.extend(rest, line, row)
        else:
            parts.append(rest)
            check_row_size(f"the object on line {first_line}", sum(map(len, parts)), memory)
        line += rest.count(b"\n")
    if parts is not None:
        # The parser tells whether it is cut short, or has a stray quote or bracket.
        yield Lines.of([b"".join(parts)], [first_line], row)
    elif not between.is_closed:
        raise cut_short("the JSON array does not end")


def _with_following(first: Lines, line: int, block: bytes, bounds: HostArray, in_array: bool) -> tuple[Lines, int]:
    """Add to an object that has ended on this line, at the first bound, those that follow it without a fault.

    Also return the line on which the last has ended.
    """
    most, size = (len(bounds) - 1) // 2, len(first.text)
    text = np.empty(size + len(block) + most, np.uint8)
    offsets, numbers = np.empty(2 + most, np.int64), np.empty(1 + most, np.int64)
    text[:size], offsets[:2], numbers[:1] = first.text, first.offsets, first.numbers
    progress = np.array([0, line], np.int64)
    _native.call("JsonObjects", (block, bounds, most, int(in_array), text, offsets[1:], numbers[1:], progress))
    rows, line = 1 + int(progress[0]), int(progress[1])
    return Lines(text[: offsets[rows]], offsets[: rows + 1], numbers[:rows], first.first_row), line


class _Punctuation:
    """Checks the text before, between and after the objects."""

    def __init__(self, in_array: bool) -> None:
        self._in_array = in_array
        self._found = b""
        self._before_object, self._at_end = (b"[", b"[]") if in_array else (b"", b"")

    @property
    def is_closed(self) -> bool:
        return self._found == self._at_end

    def extend(self, text: bytes, line: int, row: int) -> None:
        """Take more text, which begins on that line."""
        if self._accepts(text.translate(None, WHITE_SPACE)):
            return
        for number, part in enumerate(text.split(b"\n"), line):
            for byte in part.translate(None, WHITE_SPACE):
                if not self._accepts(bytes([byte])):
                    raise self._fault(number, row, repr(part.strip()[:30].decode(errors="replace")))

    def end_at_object(self, line: int, row: int) -> None:
        if self._found != self._before_object:
            raise self._fault(line, row, "a bracket")
        self._found = b""
        if self._in_array:
            self._before_object, self._at_end = b",", b"]"

    def _accepts(self, marks: bytes) -> bool:
        found = self._found + marks
        if found not in (b"", self._before_object, self._at_end):
            return False
        self._found = found
        return True

    def _fault(self, line: int, row: int, what: str) -> DataError:
        if self._in_array and self.is_closed:
            hint = "Give each array as a file of its own. `jq -c '{values: .}'` makes a row of each."
            return DataError(f"the JSON array has ended, and line {line} has more", hint=hint, row=row)
        expected = "an object" if self._found == self._before_object else "a comma or the array's end"
        return DataError(f"line {line} has {what} where {expected} belongs", row=row)
