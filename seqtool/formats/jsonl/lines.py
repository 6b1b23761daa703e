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


class Text(NamedTuple):
    source: Source
    codec: str | None
    encoding: str

    def blocks(self, block_bytes: int) -> Iterator[bytes]:
        """The text as UTF-8, without its byte order mark."""
        decoder = None if self.encoding.startswith("utf-8") else codecs.getincrementaldecoder(self.encoding)()
        with pa.CompressedInputStream(self.source.open(), self.codec) if self.codec else self.source.open() as file:
            if self.encoding == "utf-8-sig":
                file.read(len(codecs.BOM_UTF8))
            while block := file.read(block_bytes):
                yield decoder.decode(block).encode() if decoder else block
        if decoder:
            decoder.decode(b"", final=True)

    def start(self) -> bytes:
        """The first bytes after any white space."""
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

    def slice(self, start: int, stop: int) -> "Lines":
        return Lines(self.texts[start:stop], self.numbers[start:stop], self.first_row + start)


def line_blocks(text: Text, block_bytes: int, memory: int) -> Iterator[Lines]:
    line = row = 0
    for block in _whole_lines(text.blocks(block_bytes), memory):
        # Files that were joined with `cat` have a byte order mark each.
        texts = [text.removeprefix(codecs.BOM_UTF8).strip(WHITE_SPACE) for text in block.splitlines()]
        if numbers := [number for number, text in enumerate(texts, line + 1) if text]:
            yield Lines([text for text in texts if text], numbers, row)
        line, row = line + len(texts), row + len(numbers)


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
