"""The batches of an Arrow file, which its footer lists."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.ipc import MAGIC
from seqtool.formats.ipc.metadata import BLOCK, INT64, IpcFooter, Message
from seqtool.formats.ipc.plain import PlainRows, plain_rows
from seqtool.formats.ipc.spill import Spill, plain_size
from seqtool.storage.source import Source, joined

START = MAGIC + bytes(2)
# After the footer come its size and the magic again.
END_BYTES = 4 + len(MAGIC)
# Between the last batch and the footer lie at most an end marker and padding.
MAX_GAP_BYTES = 128


class IpcFile:
    def __init__(self, source: Source, file: pa.NativeFile, spill: Spill) -> None:
        self._source = source
        self._spill = spill
        self._file = file
        self._opened = pa.ipc.open_file(file)
        self.schema = self._opened.schema
        self._end = file.read_at(END_BYTES, source.size - END_BYTES)
        size = int.from_bytes(self._end[:4], "little")
        self._footer = IpcFooter(file.read_at(size, source.size - END_BYTES - size))

    def check_is_one(self) -> None:
        """Refuse `cat a.arrow b.arrow`, in which b's footer would be applied to a's bytes."""
        start = self._source.size - END_BYTES - len(self._footer.data)
        if (end := self._footer.end_of_blocks()) is None:
            # A file without batches has little but its schema, twice.
            before = min(start, 2 * len(self._footer.data) + 2 * MAX_GAP_BYTES)
            is_joined = MAGIC + START in self._file.read_at(before, start - before)
        else:
            is_joined = start - end > MAX_GAP_BYTES
        if is_joined:
            raise joined("Arrow")

    def boundaries(self) -> list[int]:
        """Return each batch's first row, and then the row count."""
        return list(itertools.accumulate((self._message(block)[0].rows for block in self._footer.batches), initial=0))

    def batches(self, names: list[str], chunk_bytes: int, first: int) -> Iterator[pa.RecordBatch | PlainRows]:
        """Yield the batches from number `first` on, each with at least the named columns."""
        opened, footer, spill = self._opened, self._footer, self._spill
        # Leaving fields out saves reading and decompressing them, but makes pyarrow copy the rest of a batch at once.
        fields = sorted(map(opened.schema.get_field_index, names)) or [0]
        if len(fields) < len(opened.schema) and self._source.size <= len(footer.batches) * chunk_bytes:
            opened = pa.ipc.open_file(self._file, options=pa.ipc.IpcReadOptions(included_fields=fields))
        spill.check_whole("a dictionary", sum(self._cost(*self._message(block)) for block in footer.dictionaries))
        for index, block in enumerate(footer.batches[first:], first):
            message, start = self._message(block)
            cost = self._cost(message, start)
            if footer.is_big_endian:
                spill.check_whole("a big-endian batch", cost)
            elif (rows := plain_rows(self._source, self.schema, names, message, start)) is not None:
                yield rows
                continue
            yield (opened if cost <= spill.held_bytes else self._plain_copy(block)).get_batch(index)

    def _cost(self, message: Message, start: int) -> int:
        """Return the memory that pyarrow would take to read the message whose body begins there."""
        if message.codec is None:
            return message.body_bytes
        buffers = [(at, size) for at, size in message.compressed_buffers() if 0 <= at <= message.body_bytes - size]
        firsts = self._source.read_each([start + at for at, _ in buffers], INT64.size)
        return sum(plain_size(first, size) for first, (_, size) in zip(firsts, buffers, strict=True))

    def _message(self, block: int) -> tuple[Message, int]:
        """Read a block's message. Return it and the offset of its body."""
        offset, head_bytes, _ = BLOCK.unpack_from(self._footer.data, block)
        if 0 <= offset <= offset + head_bytes <= self._source.size:
            message = Message(self._file.read_at(head_bytes, offset))
            if offset + head_bytes + message.body_bytes <= self._source.size:
                return message, offset + head_bytes
        raise DataError("the data is damaged: a batch lies outside the file")

    def _plain_copy(self, batch: int) -> pa.ipc.RecordBatchFileReader:
        """Return a mapped file with the same footer, that holds only this batch and the dictionaries."""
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
