"""Packs the values of a batch of pages, and compresses them: by nvCOMP where it can, else on the CPU."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.column import Array, HostArray
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST
from seqtool.devices.gpu import Gpu
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.launching import for_table, gathered, laid_out
from seqtool.formats.parquet.pages import bytes_at

# Snappy works in blocks of this size anyway, so those of one page can be compressed side by side, and joined.
BLOCK_BYTES = 64 << 10
LARGEST_NVCOMP_PAGE = 16 << 20
ALIGNMENT = 16
# A page that shrinks to no less than this share is stored as it is, which saves every reader the work.
WORTHWHILE_SHARE = 0.98


class Packed(NamedTuple):
    """The values of some pages before compression, on the device."""

    buffer: Array
    starts: HostArray
    sizes: HostArray


def pack(device: Device, kernel: str, whole_pages: HostArray) -> Packed:
    """From a block for each page, which lacks only its place."""
    sizes = whole_pages["size"].copy()
    starts, total = laid_out(sizes, ALIGNMENT)
    buffer = device.empty(total, np.uint8)
    owners, firsts, block_sizes = tables.cut_up(sizes, BLOCK_BYTES if isinstance(device, Gpu) else 1 << 31)
    blocks = whole_pages[owners]
    blocks["first_byte"], blocks["size"] = firsts, block_sizes
    blocks["out"] = device.address(buffer) + starts[owners] + firsts
    for_table(device, kernel, blocks)
    return Packed(buffer, starts, sizes)


def uses_nvcomp(device: Device, compression: str) -> bool:
    return isinstance(device, Gpu) and device.codecs is not None and compression in ("snappy", "zstd")


def compress_groups(
    device: Device, compression: str, packed: Packed, pages: HostArray, edges: list[int]
) -> Iterator[list[Any]]:
    """Fills in the data of one row group's pages after another, on the host. That lasts as long as what is yielded."""
    buffer, starts, sizes = packed
    is_done = uses_nvcomp(device, compression) and 0 < sizes.max() <= LARGEST_NVCOMP_PAGE
    if is_done and isinstance(device, Gpu):
        buffer, starts, sizes = _by_nvcomp(device, compression, packed, pages)
    for first, stop in itertools.pairwise(edges):
        data = device.get(buffer[int(starts[first]) : int(starts[stop - 1] + sizes[stop - 1])])
        own = pages[first:stop]
        own["at"], own["size"] = starts[first:stop] - starts[first] + HOST.address(data), sizes[first:stop]
        yield [data, *([] if is_done else compress_on_cpu(compression, own))]


def compress_on_cpu(compression: str, pages: HostArray) -> list[bytes]:
    """Points the pages at their compressed data, which lasts as long as the result."""
    if compression == "none":
        return []
    codec, buffers = pa.Codec("lz4_raw" if compression == "lz4" else compression), []
    for page, (kind, at, size) in enumerate(pages[["kind", "at", "size"]].tolist()):
        buffer = codec.compress(bytes_at(at, size), asbytes=True) if size else None
        # A dictionary page has no way to say that it is not compressed.
        if buffer is not None and (len(buffer) < size * WORTHWHILE_SHARE or kind == tables.DICTIONARY_PAGE):
            pages["at"][page], pages["size"][page], pages["is_compressed"][page] = HOST.address(buffer), len(buffer), 1
            buffers.append(buffer)
    return buffers


def _by_nvcomp(gpu: Gpu, compression: str, packed: Packed, pages: HostArray) -> Packed:
    """Each page in its stored form, but for the size that a snappy stream begins with."""
    assert gpu.codecs is not None
    is_snappy = compression == "snappy"
    owners, firsts, sizes = tables.cut_up(packed.sizes, BLOCK_BYTES if is_snappy else LARGEST_NVCOMP_PAGE)
    sources = gpu.address(packed.buffer) + packed.starts[owners] + firsts
    slots, targets, made = gpu.codecs.compress(compression, sources, sizes)
    preambles = varint_sizes(sizes) * is_snappy
    shrinks = np.bincount(owners, made, len(pages)) < packed.sizes * WORTHWHILE_SHARE
    pages["is_compressed"], pages["needs_preamble"] = shrinks, shrinks & is_snappy
    kept = np.where(shrinks[owners], made - preambles, sizes)
    buffer, _ = gathered(gpu, np.where(shrinks[owners], targets + preambles, sources), kept)
    del slots
    page_sizes = np.bincount(owners, kept, len(pages)).astype(np.int64)
    return Packed(buffer, laid_out(page_sizes)[0], page_sizes)


def varint_sizes(numbers: HostArray) -> HostArray:
    sizes: HostArray = np.searchsorted([1 << bits for bits in range(7, 63, 7)], numbers, side="right") + 1
    return sizes
