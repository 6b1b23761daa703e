"""Decompresses pages on the CPU."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.data.column import HostArray
from seqtool.devices.cpu import HOST
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.faults import Verdict, check
from seqtool.formats.parquet.launching import bytes_at

LONGEST_VARINT = 5

# From a stream and its size once decompressed, to a buffer of that size.
Decoder = Callable[[memoryview, int], Any]


def decompress(pages: HostArray, chosen: HostArray) -> list[Any]:
    """Points the chosen pages at their decompressed data, which lasts as long as the result."""
    buffers, indices = [], np.flatnonzero(chosen)
    for at, size, codec, plain in pages[["at", "size", "codec", "plain"]][indices].tolist():
        stream = bytes_at(at, size)
        # pyarrow does not say when a snappy stream fills less than the buffer.
        if codec == tables.SNAPPY and _declared_size(stream) != plain:
            check(Verdict.BAD_COMPRESSION)
        buffers.append(_decoders()[codec](stream, plain))
    pages["at"][indices] = [HOST.address(buffer) for buffer in buffers]
    pages["size"][indices] = pages["plain"][indices]
    pages["codec"][indices] = tables.UNCOMPRESSED
    return buffers


@functools.cache
def _decoders() -> dict[int, Decoder]:
    return {tables.SNAPPY: _snappy_by_cramjam() or _by_pyarrow("snappy"), tables.ZSTD: _by_pyarrow("zstd")}


def _by_pyarrow(name: str) -> Decoder:
    # For a buffer of its own pyarrow lets go of the GIL twice as often, and many threads then queue for it.
    return lambda stream, size: pa.Codec(name).decompress(stream, size, asbytes=True)


def _snappy_by_cramjam() -> Decoder | None:
    """On tokens it takes 0.62 of the time of pyarrow's, which calls memmove for each tag. It compresses no faster."""
    try:
        # By name, because a thread that waited for a failing import is given the unfinished module.
        from cramjam import DecompressionError, snappy
    except ImportError:
        return None

    def decode(stream: memoryview, size: int) -> HostArray:
        plain = np.empty(size, np.uint8)
        try:
            snappy.decompress_raw_into(stream, plain.data)
        except DecompressionError:
            check(Verdict.BAD_COMPRESSION)
        return plain

    return decode


def _declared_size(stream: memoryview) -> int | None:
    size = 0
    for place, byte in enumerate(stream[:LONGEST_VARINT]):
        size |= (byte & 127) << 7 * place
        if byte < 128:
            return size
    return None
