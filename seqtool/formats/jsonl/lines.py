"""A text file's lines, in blocks, whatever its compression, encoding and line ends."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seqtool import _native
from seqtool.data.column import HostArray, offsets_of
from seqtool.data.limits import check_held_whole
from seqtool.errors import DataError
from seqtool.formats.text import Text

# pyarrow parses less than 2 GiB at once.
MAX_LINE_BYTES = 1 << 30


class Place(NamedTuple):
    """The start of a line, as the counts of all that comes before it."""

    row: int = 0
    line: int = 0
    offset: int = 0  # in the UTF-8 text, after any byte order mark


class Lines(NamedTuple):
    """The text of each of a block's rows: a line that is not blank, or an object that may span lines."""

    text: HostArray  # bytes, with a line feed after each row
    offsets: HostArray  # of the rows in the text, from 0, and one more
    numbers: HostArray  # of the lines where they begin, counted from 1 as editors do
    first_row: int
    place: Place | None = None  # where a read can begin to get these rows first

    @classmethod
    def of(cls, texts: Sequence[bytes], numbers: Sequence[int] | HostArray, first_row: int) -> "Lines":
        text, lengths = b"\n".join([*texts, b""]), np.fromiter(map(len, texts), np.int64)
        return cls(np.frombuffer(text, np.uint8), offsets_of(lengths + 1), np.array(numbers, np.int64), first_row)

    @property
    def rows(self) -> int:
        return len(self.numbers)

    def row_text(self, index: int) -> bytes:
        return self.text[self.offsets[index] : self.offsets[index + 1] - 1].tobytes()

    def texts(self) -> list[bytes]:
        text = self.text.tobytes()
        return [text[start : stop - 1] for start, stop in itertools.pairwise(self.offsets.tolist())]

    def slice(self, start: int, stop: int) -> "Lines":
        offsets = self.offsets[start : stop + 1]
        text = self.text[offsets[0] : offsets[-1]]
        return Lines(text, offsets - offsets[0], self.numbers[start:stop], self.first_row + start)

    def outlines(self) -> "Lines":
        """Return the rows' distinct outlines, which have their keys and types, but not their values."""
        text, count = np.empty_like(self.text), np.zeros(1, np.int64)
        offsets, firsts = np.empty_like(self.offsets), np.empty_like(self.numbers)
        _native.call("JsonOutlines", (self.text, self.offsets, self.rows, text, offsets, firsts, count))
        (kept,) = count
        return Lines(text[: offsets[kept]], offsets[: kept + 1], self.numbers[firsts[:kept]], self.first_row)

    def take_strings(self, key: str) -> tuple["Lines", HostArray, HostArray] | None:
        """Return the rows with this key's strings emptied, and those strings' bytes and offsets. None if one is bad."""
        rest, strings, done = np.empty_like(self.text), np.empty_like(self.text), np.zeros(1, np.int64)
        rest_offsets, offsets = np.empty_like(self.offsets), np.empty_like(self.offsets)
        spelled = json.dumps(key, ensure_ascii=False)[1:-1].encode()
        results = rest, rest_offsets, strings, offsets, done
        _native.call("JsonStrings", (self.text, self.offsets, self.rows, spelled, len(spelled), *results))
        if done[0] < self.rows:
            return None
        return self._replace(text=rest[: rest_offsets[-1]], offsets=rest_offsets), strings[: offsets[-1]], offsets


def line_blocks(text: Text, block_bytes: int, memory: int, place: Place) -> Iterator[Lines]:
    """Yield the lines from `place` on that are not blank."""
    for block in _whole_lines(text.blocks(block_bytes, place.offset), memory):
        lines, place = split_lines(block, place)
        if lines.rows:
            yield lines if text.is_seekable else lines._replace(place=None)


def split_lines(block: HostArray | bytes | memoryview, place: Place) -> tuple[Lines, Place]:
    """Return the lines that are not blank, of a block that begins at this place, and the place after it."""
    counts = np.zeros(2, np.int64)
    _native.call("JsonLines", (block, len(block), None, None, None, counts))
    rows, lines = counts.tolist()
    joined = np.empty(len(block) + 1, np.uint8)
    offsets, numbers = np.empty(rows + 1, np.int64), np.empty(rows, np.int64)
    _native.call("JsonLines", (block, len(block), joined, offsets, numbers, counts))
    after = Place(place.row + rows, place.line + lines, place.offset + len(block))
    return Lines(joined[: offsets[-1]], offsets, numbers + place.line, place.row, place), after


def without_lines(blocks: Iterator[Lines], unwanted: Sequence[int]) -> Iterator[Lines]:
    """Leave out the lines with these sorted numbers, and number the rows without them."""
    dropped, numbers = 0, np.asarray(unwanted)
    for lines in blocks:
        start, stop = numbers.searchsorted([lines.numbers[0], lines.numbers[-1] + 1]).tolist()
        if start == stop:
            yield lines._replace(first_row=lines.first_row - dropped)
        elif stop - start < lines.rows:
            is_kept = ~np.isin(lines.numbers, numbers[start:stop])
            texts = list(itertools.compress(lines.texts(), is_kept))
            yield Lines.of(texts, lines.numbers[is_kept], lines.first_row - dropped)
        dropped += stop - start


def check_row_size(what: str, size: int, memory: int) -> None:
    if size > MAX_LINE_BYTES:
        raise DataError(f"{what} is longer than {MAX_LINE_BYTES >> 30} GiB")
    check_held_whole(what, size, memory)


def _whole_lines(blocks: Iterator[bytes], memory: int) -> Iterator[HostArray]:
    unfinished = [np.zeros(0, np.uint8)]
    size = 0
    for block in blocks:
        data = np.frombuffer(block, np.uint8)
        # A carriage return at the very end may be half of a line end.
        if end := block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1:
            yield np.concatenate([*unfinished, data[:end]])
            unfinished, size = [], 0
        unfinished.append(data[end:])
        size += len(block) - end
        check_row_size("a line", size, memory)
    yield np.concatenate(unfinished)
