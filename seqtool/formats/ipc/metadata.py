"""What pyarrow does not tell of Arrow's metadata: where a batch's buffers lie, and how they are compressed.

The metadata is FlatBuffers, with the field numbers of Message.fbs, Schema.fbs and File.fbs in the Arrow format.
"""

import struct
from typing import NamedTuple

from seqtool.formats.ipc import CONTINUATION

SCHEMA, DICTIONARY_BATCH, RECORD_BATCH = 1, 2, 3
CODECS = ("lz4", "zstd")
INT64 = struct.Struct("<q")
# A compressed buffer begins with its plain size, or with this if it is stored as it is.
NOT_COMPRESSED = -1
# A buffer's offset and size; and a message's offset in a file, with the sizes of its metadata and its body.
BUFFER, BLOCK = struct.Struct("<qq"), struct.Struct("<qi4xq")


class _Table(NamedTuple):
    data: memoryview
    start: int

    def place(self, field: int) -> int | None:
        """Return where a field lies, or None if it has its default."""
        index = self.start - self._read("<i", self.start)
        offset = self._read("<H", index + 4 + 2 * field) if 4 + 2 * field < self._read("<H", index) else 0
        return self.start + offset if offset else None

    def number(self, field: int, form: str) -> int:
        return 0 if (place := self.place(field)) is None else self._read(form, place)

    def table(self, field: int) -> "_Table | None":
        return None if (place := self.place(field)) is None else _pointed_at(self.data, place)

    def structs(self, field: int, form: struct.Struct) -> range:
        """Return the places of a vector's items."""
        if (vector := self.table(field)) is None:
            return range(0)
        first = vector.start + 4
        if (stop := first + self._read("<I", vector.start) * form.size) > len(self.data):
            raise struct.error("the vector ends past the metadata")
        return range(first, stop, form.size)

    def _read(self, form: str, place: int) -> int:
        return int(struct.unpack_from(form, self.data, place)[0])


def _pointed_at(data: memoryview, place: int) -> _Table:
    return _Table(data, place + struct.unpack_from("<I", data, place)[0])


def _is_big_endian(schema: _Table | None) -> bool:
    return schema is not None and schema.number(0, "<h") == 1


class Layout(NamedTuple):
    """A batch's arrays and buffers, in the order of a depth-first walk over its schema."""

    rows: int
    arrays: list[tuple[int, int]]  # each one's length and count of nulls
    buffers: list[tuple[int, int]]  # each one's offset in the body, and its size
    view_buffers: list[int]  # how many more buffers each array of string views has


class Message:
    """A message's metadata with its prefix. If that is damaged it declares nothing, and pyarrow will say why."""

    codec: str | None

    def __init__(self, head: bytes) -> None:
        self.head = head
        self._plain_batch: _Table | None = None
        try:
            self._parse(_pointed_at(memoryview(head), 8 if head.startswith(CONTINUATION) else 4))
        except struct.error:
            self.body_bytes, self.rows, self.codec, self.is_big_endian = 0, 0, None, False

    def _parse(self, root: _Table) -> None:
        kind, header = root.number(1, "<B"), root.table(2)
        self.body_bytes, self._body_bytes_place = max(0, root.number(3, "<q")), root.place(3)
        self.is_big_endian = kind == SCHEMA and _is_big_endian(header)
        batch = header if kind == RECORD_BATCH else None
        if header and kind == DICTIONARY_BATCH:
            batch = header.table(1)
        self.rows = max(0, batch.number(0, "<q")) if batch else 0
        self.codec = None
        compression = batch.table(3) if batch else None
        if batch and compression and compression.number(0, "<B") < len(CODECS):
            self.codec, self._buffer_places = CODECS[compression.number(0, "<B")], batch.structs(2, BUFFER)
        if batch and kind == RECORD_BATCH and batch.place(3) is None:
            self._plain_batch = batch

    def plain_layout(self) -> Layout | None:
        """Return the layout of an uncompressed record batch, or None for any other message."""
        if (batch := self._plain_batch) is None:
            return None
        try:
            arrays, buffers = ([BUFFER.unpack_from(self.head, at) for at in batch.structs(n, BUFFER)] for n in (1, 2))
            view_buffers = [INT64.unpack_from(self.head, at)[0] for at in batch.structs(4, INT64)]
            return Layout(batch.number(0, "<q"), arrays, buffers, view_buffers)
        except struct.error:
            return None

    def compressed_buffers(self) -> list[tuple[int, int]]:
        """Return the offset and size of each compressed buffer in the body."""
        return [BUFFER.unpack_from(self.head, place) for place in self._buffer_places] if self.codec else []

    def with_buffers(self, buffers: list[tuple[int, int]], body_bytes: int) -> bytes:
        assert self._body_bytes_place is not None, "a body that is worth moving has a size"
        head = bytearray(self.head)
        for place, buffer in zip(self._buffer_places, buffers, strict=True):
            BUFFER.pack_into(head, place, *buffer)
        INT64.pack_into(head, self._body_bytes_place, body_bytes)
        return bytes(head)


class IpcFooter:
    """Of a file that pyarrow has opened, and so verified. A block is known by its place in the footer."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        root = _pointed_at(memoryview(data), 0)
        self.is_big_endian = _is_big_endian(root.table(1))
        self.dictionaries, self.batches = root.structs(2, BLOCK), root.structs(3, BLOCK)

    def end_of_blocks(self) -> int | None:
        """Return the offset after the last message that it lists, if it lists any."""
        blocks = (*self.dictionaries, *self.batches)
        return max((sum(BLOCK.unpack_from(self.data, block)) for block in blocks), default=None)
