"""The batches of an Arrow file, which its footer lists."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.ipc import MAGIC
from seqtool.formats.ipc.metadata import BLOCK, INT64, Footer, Message
from seqtool.formats.ipc.spill import Spill, plain_size
from seqtool.formats.source import Source

START = MAGIC + bytes(2)
# After the footer come its size and the magic again.
END_BYTES = 4 + len(MAGIC)


class File:
    def __init__(self, source: Source, spill: Spill) -> None:
        self._source = source
        self._spill = spill
        self._file = source.open_mapped(spill.mappings)
        self._opened = pa.ipc.open_file(self._file)
        self._end = self._file.read_at(END_BYTES, source.size - END_BYTES)
        size = int.from_bytes(self._end[:4], "little")
        self._footer = Footer(self._file.read_at(size, source.size - END_BYTES - size))

    def batches(self, names: list[str], chunk_bytes: int) -> Iterator[pa.RecordBatch]:
        """Each has at least the named columns."""
        opened, footer, spill = self._opened, self._footer, self._spill
        # Leaving fields out saves decompressing them, but makes pyarrow copy the rest of a batch at once.
        fields = sorted(map(opened.schema.get_field_index, names)) or [0]
        if len(fields) < len(opened.schema) and self._source.size <= len(footer.batches) * chunk_bytes:
            opened = pa.ipc.open_file(self._file, options=pa.ipc.IpcReadOptions(included_fields=fields))
        is_plain_free = opened is self._opened and isinstance(self._file, pa.BufferReader) and not footer.is_big_endian
        spill.check_whole("a dictionary", sum(self._cost(block, is_plain_free) for block in footer.dictionaries))
        for index, block in enumerate(footer.batches):
            cost = self._cost(block, is_plain_free)
            if footer.is_big_endian:
                spill.check_whole("a big-endian batch", cost)
            yield (opened if cost <= spill.held_bytes else self._plain_copy(block)).get_batch(index)

    def _cost(self, block: int, is_plain_free: bool) -> int:
        """The memory that pyarrow would take to read it."""
        message, start = self._message(block)
        if message.codec is None:
            return 0 if is_plain_free else message.body_bytes
        buffers = [(at, size) for at, size in message.compressed_buffers() if 0 <= at <= message.body_bytes - size]
        firsts = self._source.read_each([start + at for at, _ in buffers], INT64.size)
        return sum(plain_size(first, size) for first, (_, size) in zip(firsts, buffers, strict=True))

    def _message(self, block: int) -> tuple[Message, int]:
        """And where its body begins."""
        offset, head_bytes, _ = BLOCK.unpack_from(self._footer.data, block)
        if 0 <= offset <= offset + head_bytes <= self._source.size:
            message = Message(self._file.read_at(head_bytes, offset))
            if offset + head_bytes + message.body_bytes <= self._source.size:
                return message, offset + head_bytes
        raise DataError("the data is damaged: a batch lies outside the file")

    def _plain_copy(self, batch: int) -> pa.ipc.RecordBatchFileReader:
        """A mapped file with the same footer, that holds only this batch and the dictionaries."""
        footer, position = bytearray(self._footer.data), len(START)
        parts: list[Iterable[Any]] = [[START]]
        for block in (*self._footer.dictionaries, batch):
            message, start = self._message(block)
            self._file.seek(start)
            head, size, blocks = self._spill.unpacked(message, self._spill.read(self._file, message.body_bytes))
            BLOCK.pack_into(footer, block, position, len(head), size)
            parts += [[head], blocks]
            position += len(head) + size
        copy = self._spill.mapped(itertools.chain(*parts, [footer, self._end]), position)
        return pa.ipc.open_file(pa.BufferReader(copy))
