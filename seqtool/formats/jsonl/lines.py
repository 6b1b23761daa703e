"""A text file's lines, in blocks, whatever its compression, encoding and line ends."""

import bisect
import codecs
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seqtool.data.limits import check_held_whole
from seqtool.errors import DataError
from seqtool.formats.text import WHITE_SPACE, Text

# pyarrow parses less than 2 GiB at once.
MAX_LINE_BYTES = 1 << 30


class Place(NamedTuple):
    """The start of a line, as the counts of all that comes before it."""

    row: int = 0
    line: int = 0
    offset: int = 0  # in the UTF-8 text, after any byte order mark


class Lines(NamedTuple):
    """The text of each of a block's rows: a line that is not blank, or an object that may span lines."""

    texts: list[bytes]
    numbers: list[int]  # of the lines where they begin, counted from 1 as editors do
    first_row: int
    place: Place | None = None  # where a read can begin to get these rows first

    def slice(self, start: int, stop: int) -> "Lines":
        return Lines(self.texts[start:stop], self.numbers[start:stop], self.first_row + start)


def line_blocks(text: Text, block_bytes: int, memory: int, place: Place) -> Iterator[Lines]:
    """Yield the lines from `place` on that are not blank."""
    for block in _whole_lines(text.blocks(block_bytes, place.offset), memory):
        # Files that were joined with `cat` have a byte order mark each.
        texts = [line.removeprefix(codecs.BOM_UTF8).strip(WHITE_SPACE) for line in block.splitlines()]
        numbers = [number for number, line in enumerate(texts, place.line + 1) if line]
        if numbers:
            yield Lines([line for line in texts if line], numbers, place.row, place if text.is_seekable else None)
        place = Place(place.row + len(numbers), place.line + len(texts), place.offset + len(block))


def without_lines(blocks: Iterator[Lines], unwanted: Sequence[int]) -> Iterator[Lines]:
    """Leave out the lines with these sorted numbers, and number the rows without them."""
    dropped = 0
    for lines in blocks:
        start, stop = bisect.bisect_left(unwanted, lines.numbers[0]), bisect.bisect_right(unwanted, lines.numbers[-1])
        own = set(unwanted[start:stop])
        texts = [text for text, number in zip(lines.texts, lines.numbers, strict=True) if number not in own]
        if texts:
            yield Lines(texts, [number for number in lines.numbers if number not in own], lines.first_row - dropped)
        dropped += len(own)


def check_row_size(what: str, size: int, memory: int) -> None:
    if size > MAX_LINE_BYTES:
        raise DataError(f"{what} is longer than {MAX_LINE_BYTES >> 30} GiB")
    check_held_whole(what, size, memory)


def _whole_lines(blocks: Iterator[bytes], memory: int) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    size = 0
    for block in blocks:
        # A carriage return at the very end may be half of a line end.
        if end := block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1:
            yield b"".join([*unfinished, block[:end]])
            unfinished, size = [], 0
        unfinished.append(block[end:])
        size += len(block) - end
        check_row_size("a line", size, memory)
    yield b"".join(unfinished)
