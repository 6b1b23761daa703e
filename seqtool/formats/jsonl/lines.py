"""A text file's lines, in blocks, whatever its compression, encoding and line ends."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from seqtool.data.limits import check_held_whole
from seqtool.errors import DataError
from seqtool.formats.source import Source

# pyarrow parses less than 2 GiB at once.
MAX_LINE_BYTES = 1 << 30
LINE_PADDING = b" \t\r\n"


class Lines(NamedTuple):
    """The lines of a block that are not blank."""

    texts: list[bytes]
    numbers: list[int]  # counted from 1, as editors do
    first_row: int

    def first(self, count: int) -> "Lines":
        return Lines(self.texts[:count], self.numbers[:count], self.first_row)


def line_blocks(
    source: Source, codec: str | None, encoding: str | None, block_bytes: int, memory: int
) -> Iterator[Lines]:
    line = row = 0
    for block in _whole_lines(_utf8_blocks(source, codec, encoding, block_bytes), memory):
        # Files that were joined with `cat` have a byte order mark each.
        texts = [text.removeprefix(codecs.BOM_UTF8).strip(LINE_PADDING) for text in block.splitlines()]
        if numbers := [number for number, text in enumerate(texts, line + 1) if text]:
            yield Lines([text for text in texts if text], numbers, row)
        line, row = line + len(texts), row + len(numbers)


def _utf8_blocks(source: Source, codec: str | None, encoding: str | None, block_bytes: int) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    with pa.CompressedInputStream(source.open(), codec) if codec else source.open() as file:
        while block := file.read(block_bytes):
            yield decoder.decode(block).encode() if decoder else block
    if decoder:
        decoder.decode(b"", final=True)


def _whole_lines(blocks: Iterator[bytes], memory: int) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    size = 0
    for block in blocks:
        # A carriage return at the very end may be half of a line end.
        if end := block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1:
            yield b"".join([*unfinished, block[:end]])
            unfinished, size = [], 0
        unfinished.append(block[end:])
        if (size := size + len(block) - end) > MAX_LINE_BYTES:
            raise DataError(f"a line is longer than {MAX_LINE_BYTES >> 30} GiB")
        check_held_whole("a line", size, memory)
    yield b"".join(unfinished)
