"""A text file's bytes as UTF-8, whatever its compression and encoding."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from seqtool.storage.source import HEAD_BYTES, Source

WHITE_SPACE = b" \t\r\n"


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
