"""A text file's lines, in blocks, whatever its compression, encoding and line ends."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from seqtool.data.limits import check_held_whole
from seqtool.errors import DataError
from seqtool.storage.source import HEAD_BYTES, Source

# pyarrow parses less than 2 GiB at once.
MAX_LINE_BYTES = 1 << 30
WHITE_SPACE = b" \t\r\n"


class Place(NamedTuple):
    """The start of a line, as the counts of all that comes before it."""

    row: int = 0
    line: int = 0
    offset: int = 0  # in the UTF-8 text, after any byte order mark


class Text(NamedTuple):
    source: Source
    codec: str | None
    encoding: str

    @property
    def is_seekable(self) -> bool:
        return self.codec is None and self.encoding.startswith("utf-8")

    def blocks(self, block_bytes: int, offset: int = 0) -> Iterator[bytes]:
        """Yield the text as UTF-8, without its byte order mark. Only seekable text takes an `offset`."""
        decoder = None if self.encoding.startswith("utf-8") else codecs.getincrementaldecoder(self.encoding)()
        with pa.CompressedInputStream(self.source.open(), self.codec) if self.codec else self.source.open() as file:
            if self.encoding == "utf-8-sig":
                file.read(len(codecs.BOM_UTF8))
            if offset:
                file.seek(file.tell() + offset)
            while block := file.read(block_bytes):
                yield decoder.decode(block).encode() if decoder else block
        if decoder:
            decoder.decode(b"", final=True)

    def start(self) -> bytes:
        """Return the first bytes after any white space."""
        found = b""
        for block in self.blocks(HEAD_BYTES):
            found = (found + block).lstrip(WHITE_SPACE)
            if len(found) >= HEAD_BYTES:
                break
        return found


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
