"""Unpacks large batches into mapped temporary files, since pyarrow holds any other batch whole in memory."""

import mmap
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from seqtool.data.limits import ALWAYS_HELD_BYTES, check_held_whole
from seqtool.errors import DataError
from seqtool.formats.ipc.metadata import INT64, NOT_COMPRESSED, Message
from seqtool.runtime.descriptors import COPY_BYTES
from seqtool.runtime.resources import Resources
from seqtool.runtime.spill import SpillFile

# A few batches are in flight at once. Up to this size they fit in what the process has beside its budget.
SMALL_BYTES = 24 << 20
# A damaged stream may declare any size, so past this one room is made only as the bytes come.
TRUSTED_BYTES = 256 << 20
ALIGNMENT = 8


class Spill:
    """Reads one input's message bodies: into memory while they are small, and else into a mapped temporary file.

    Such a file's bytes cost no memory until they are used, and it lasts as long as any of its buffers. An input is
    never mapped: if it were cut, the next use of its pages would kill the process.
    """

    def __init__(self, name: str) -> None:
        self.held_bytes = SMALL_BYTES  # the most that a batch may take in memory
        self._memory = ALWAYS_HELD_BYTES
        self._name = name
        self._mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self._changing = threading.Lock()

    @property
    def has_mappings(self) -> bool:
        return bool(self._mappings)

    def fit(self, resources: Resources) -> "Spill":
        """Take the limits from a run's memory budget."""
        self.held_bytes, self._memory = max(SMALL_BYTES, resources.max_item_bytes), resources.memory
        return self

    def check_whole(self, what: str, nbytes: int) -> None:
        check_held_whole(what, nbytes, self._memory)

    def read(self, file: Any, size: int) -> pa.Buffer:
        """Return the next bytes of a file or pipe; fewer at its end."""
        if size <= min(self.held_bytes, TRUSTED_BYTES):
            return file.read_buffer(size)
        if size > self.held_bytes:
            return self.mapped(_blocks(file, size))
        data = bytearray()
        for block in _blocks(file, size):
            data += memoryview(block)
        return pa.py_buffer(data)

    def mapped(self, blocks: Iterable[Any], size: int = 0) -> pa.Buffer:
        """Copy blocks to a temporary file, and return it as a buffer. `size` is their total, where that is known."""
        file = SpillFile(copy_of=self._name)
        file.require_free(size)
        for block in blocks:
            file.append([block])
        if not file.size:
            return pa.py_buffer(b"")
        pages = mmap.mmap(file.descriptor, 0, access=mmap.ACCESS_READ)
        with self._changing:
            self._mappings.add(pages)
        return pa.py_buffer(pages)

    def evict(self) -> None:
        """Give back the mapped pages that were used so far."""
        with self._changing:
            live = list(self._mappings)
        for pages in live:
            pages.madvise(mmap.MADV_DONTNEED)

    def unpacked(self, message: Message, body: pa.Buffer) -> tuple[bytes, int, Iterator[Any]]:
        """Return the head, the body's size and the body's blocks of the message with no buffer compressed."""
        if message.codec is None:
            return message.head, body.size, self._evicting(_blocks(pa.BufferReader(body), body.size))
        stored = [_within(body, *buffer) for buffer in message.compressed_buffers()]
        buffers, end = [], 0
        for part in stored:
            size = INT64.size + plain_size(part, part.size) if part.size else 0
            buffers.append((end, size))
            end += size + -size % ALIGNMENT
        blocks = (block for part in stored if part.size for block in _unpacked(part, message.codec))
        return message.with_buffers(buffers, end), end, self._evicting(blocks)

    def _evicting(self, blocks: Iterable[Any]) -> Iterator[Any]:
        for block in blocks:
            yield block
            self.evict()


def plain_size(start: Any, stored_bytes: int) -> int:
    """Return the unpacked size of a buffer in a compressed batch, from its first bytes."""
    declared = INT64.unpack_from(start)[0] if len(start) >= INT64.size <= stored_bytes else 0
    return stored_bytes - INT64.size if declared == NOT_COMPRESSED else max(0, declared)


def _within(body: pa.Buffer, offset: int, size: int) -> pa.Buffer:
    if size and not (size >= INT64.size and 0 <= offset <= body.size - size):
        raise DataError("the data is damaged: a buffer lies outside its batch")
    return body.slice(offset if size else 0, size)


def _unpacked(stored: pa.Buffer, codec: str) -> Iterator[Any]:
    size, file = plain_size(stored, stored.size), pa.BufferReader(stored.slice(INT64.size))
    if INT64.unpack_from(stored)[0] != NOT_COMPRESSED:
        file = pa.CompressedInputStream(file, codec)
    yield INT64.pack(NOT_COMPRESSED)
    found = 0
    for block in _blocks(file, size):
        found += block.size
        yield block
    # Reading to the end also verifies a checksum.
    if found < size or file.read(1):
        raise DataError(f"the data is damaged: a buffer does not unpack to the {size:,} bytes that it declares")
    yield bytes(-size % ALIGNMENT)


def _blocks(file: Any, size: int) -> Iterator[pa.Buffer]:
    while size and (block := file.read_buffer(min(size, COPY_BYTES))).size:
        size -= block.size
        yield block
