"""Decompresses pages on the CPU."""

from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.data.column import HostArray
from seqtool.devices.cpu import HOST
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.faults import Verdict, require
from seqtool.formats.parquet.launching import bytes_at


def decompress(pages: HostArray, chosen: HostArray) -> list[Any]:
    """Point the chosen pages at their decompressed data. Return the buffers, which the caller must keep alive."""
    buffers, indices = [], np.flatnonzero(chosen)
    for address, size, codec, plain_size in pages[["at", "size", "codec", "plain"]][indices].tolist():
        decode = _snappy if codec == tables.SNAPPY else _zstd
        buffers.append(decode(bytes_at(address, size), plain_size))
    pages["at"][indices] = [HOST.address(buffer) for buffer in buffers]
    pages["size"][indices] = pages["plain"][indices]
    pages["codec"][indices] = tables.UNCOMPRESSED
    return buffers


def _snappy(stream: memoryview, size: int) -> HostArray:
    # On tokens cramjam takes 0.62 of the time of pyarrow, which calls memmove for each tag. It compresses no faster.
    import cramjam

    plain = np.empty(size, np.uint8)
    try:
        filled = cramjam.snappy.decompress_raw_into(stream, plain.data)
    except cramjam.DecompressionError:
        filled = None
    require(filled == size, Verdict.BAD_COMPRESSION)
    return plain


def _zstd(stream: memoryview, size: int) -> Any:
    # For a buffer of its own pyarrow lets go of the GIL twice as often, and many threads then queue for it.
    return pa.Codec("zstd").decompress(stream, size, asbytes=True)
