"""A text file's bytes as UTF-8, whatever its compression and encoding."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from seqtool.storage.source import HEAD_BYTES, Source

WHITE_SPACE = b" \t\r\n"
# Most lines end within so many bytes, which `lines_at` reads on the chance.
LINE_BYTES = 64 << 10


class Text(NamedTuple):
    source: Source
    codec: str | None
    encoding: str

    @property
    def is_seekable(self) -> bool:
        return self.codec is None and self.encoding.startswith("utf-8")

    @property
    def mark_bytes(self) -> int:
        """The size of a UTF-8 byte order mark, after which the text's offsets count."""
        return len(codecs.BOM_UTF8) if self.encoding == "utf-8-sig" else 0

    @property
    def size(self) -> int:
        """The bytes of a seekable text."""
        return self.source.size - self.mark_bytes

    def read_at(self, offset: int, size: int) -> bytes:
        """Return a part of a seekable text."""
        return self.source.read_at(self.mark_bytes + offset, size)

    def lines_at(self, offset: int, size: int, is_line_start: bool) -> memoryview | None:
        """Return a part of a seekable text, with both its ends moved on to after the next line feed.

        So neighbouring parts still meet. Return None if that would move an end by more than the part's size.
        """
        found = self.read_at(offset, size + min(size, LINE_BYTES))
        if found.find(b"\n", size) < 0 and len(found) == size + LINE_BYTES:
            found += self.read_at(offset + len(found), 2 * size - len(found))

        def after_line(place: int) -> int | None:
            if (feed := found.find(b"\n", place, place + size)) >= 0:
                return feed + 1
            return len(found) if len(found) < place + size else None

        start, stop = 0 if is_line_start else after_line(0), after_line(size)
        return None if start is None or stop is None else memoryview(found)[start:stop]

    def blocks(self, block_bytes: int, offset: int = 0) -> Iterator[bytes]:
        """Yield the text as UTF-8, without its byte order mark. Only seekable text takes an `offset`."""
        decoder = None if self.encoding.startswith("utf-8") else codecs.getincrementaldecoder(self.encoding)()
        with pa.CompressedInputStream(self.source.open(), self.codec) if self.codec else self.source.open() as file:
            if self.mark_bytes:
                file.read(self.mark_bytes)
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
