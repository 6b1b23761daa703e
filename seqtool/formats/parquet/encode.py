"""Encodes a column's row groups as pages. The CPU writes the levels, and either device the values.

The pages are of version 1, since fastparquet, Impala and older cuDF fail on some or all of version 2.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from seqtool.data.column import Array, Column, HostArray, offsets_of
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST, Cpu
from seqtool.errors import DataError
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.compress import compress_groups, compress_on_cpu, uses_nvcomp, varint_sizes
from seqtool.formats.parquet.encodings import Preferences, ValueStatistics, value_statistics
from seqtool.formats.parquet.metadata import ColumnChunk, statistics
from seqtool.formats.parquet.nesting import StoredNumbers

# Pages of up to 1 MiB of indices, as other writers make them. nvCOMP's zstd is fastest on far smaller ones.
PAGE_ELEMENTS = 512 << 10
NVCOMP_ZSTD_PAGE_ELEMENTS = 32 << 10
PAGE_ROWS = 64 << 10
LARGEST_PAGE = 2**31 - 1
LEVEL_SLACK = 72
RUN_BYTES = 24
# Differences take fewer bytes than plain values, but for their header and the padding of the last miniblock.
DELTA_SLACK = 320
MAX_HEADER_BYTES = 96
# Smaller parts are joined, since a page never spans two.
SMALL_PART_BYTES = 256 << 10
# Whoever chooses one of these wants the smallest file.
TIGHT_CODECS = ("zstd", "gzip")


def encode_groups(
    device: Device, cpu: Cpu, numbers: StoredNumbers, compression: str, allows_deltas: bool, groups: list[list[Column]]
) -> list[ColumnChunk]:
    """Return a column chunk for each row group, which is given in parts whose offsets are on the host."""
    page_elements = PAGE_ELEMENTS
    if uses_nvcomp(device, compression):
        page_elements = NVCOMP_ZSTD_PAGE_ELEMENTS
    if numbers.type.dtype.kind == "f" or numbers.width == 8:
        # These are often written as they are, so fewer of them fill a page.
        page_elements //= max(2, numbers.width // 2)
    # The buffers that the pages' addresses point into.
    held: list[Any] = []
    by_group = [[_paged(device, numbers, part, page_elements, held) for part in _coalesced(parts)] for parts in groups]
    pages = tables.joined([part for parts in by_group for part in parts])
    edges = offsets_of(np.array([sum(map(len, parts)) for parts in by_group]))
    owners = np.repeat(np.arange(len(groups)), np.diff(edges))
    preferences = Preferences(compression not in TIGHT_CODECS, allows_deltas)
    group_statistics = value_statistics(device, numbers, pages, owners, preferences)
    blocks = _blocks(device, numbers, pages, owners, group_statistics, held)
    stored = compress_groups(device, numbers, compression, blocks, pages, edges.tolist())
    return [
        _joined(cpu, compression, pages[start:stop], found)
        for _, start, stop, found in zip(stored, edges, edges[1:], group_statistics, strict=False)
    ]


def _coalesced(parts: list[Column]) -> Iterator[Column]:
    """Yield the parts, with runs of small ones joined."""
    runs = itertools.groupby(parts, lambda part: not part.is_on_device and part.nbytes < SMALL_PART_BYTES)
    for is_small, run in runs:
        yield from [_concatenated(list(run))] if is_small else run


def _concatenated(parts: list[Column]) -> Column:
    if len(parts) == 1:
        return parts[0]
    from seqtool.compute.join import stack_cells, stack_offsets
    from seqtool.data.rows import joined_null_rows

    offsets = None if parts[0].offsets is None else stack_offsets([np.asarray(part.offsets) for part in parts])
    return stack_cells(HOST, parts)._replace(offsets=offsets, null_rows=joined_null_rows(parts))


def _paged(device: Device, numbers: StoredNumbers, part: Column, page_elements: int, held: list[Any]) -> HostArray:
    """Cut a part into pages between rows, write their levels, and point them at their values on the device."""
    offsets = None if part.offsets is None else np.ascontiguousarray(part.offsets)
    null_rows = None if part.null_rows is None else np.ascontiguousarray(part.null_rows)
    edges = _page_edges(part, page_elements)
    pages = tables.table(tables.NEW_PAGE, len(edges) - 1, kind=tables.DATA_V1, first_row=edges[:-1])
    pages["rows"] = edges[1:] - edges[:-1]
    values: Array = part.values
    nulls = None if part.nulls is None else np.ascontiguousarray(device.get(part.nulls))
    if nulls is not None and nulls.any():
        values, nulls = device.get(values)[nulls == 0], _deepened(nulls)
    elif offsets is None and null_rows is not None and null_rows.any():
        values = device.get(values)[~null_rows]
    values = device.put(np.ascontiguousarray(values) if isinstance(values, np.ndarray) else values)
    levels = np.empty(_most_level_bytes(part) + LEVEL_SLACK * len(pages), np.uint8)
    verdict = np.zeros(1, np.int64)
    HOST.call("WriteLevels", numbers.nesting, offsets, null_rows, nulls, pages, len(pages), levels, verdict)
    if verdict[0]:
        raise DataError("it is declared to have no nulls, but has one")
    held += [values, levels]
    pages["at"] = device.address(values) + offsets_of(pages["values"])[:-1] * numbers.type.dtype.itemsize
    return pages


def _page_edges(part: Column, page_elements: int) -> HostArray:
    if part.offsets is None:
        return np.array([*range(0, part.rows, min(PAGE_ROWS, page_elements)), part.rows])
    page_cells = max(1, page_elements // part.type.cell_elements)
    by_size = np.searchsorted(part.offsets, np.arange(0, part.offsets[-1], page_cells))
    return np.array(sorted({*by_size.tolist(), *range(0, part.rows, PAGE_ROWS), part.rows}))


def _most_level_bytes(part: Column) -> int:
    """Levels take the smaller of two forms: a byte an entry at most, or a few runs for each row or line of a cell."""
    if part.offsets is None:
        return part.rows // 8
    size: int = part.values.size + part.rows
    shape = part.type.cell_shape
    lines = part.values.size // shape[-1] if shape else 0
    return size if part.nulls is not None else min(size, RUN_BYTES * (part.rows + lines))


def _blocks(
    device: Device,
    numbers: StoredNumbers,
    pages: HostArray,
    owners: HostArray,
    group_statistics: list[ValueStatistics],
    held: list[Any],
) -> HostArray:
    """Set the pages' encodings and sizes, and return the table of what to pack for each."""
    choices = np.zeros((len(group_statistics), 5), np.uint64)
    for group, (_, _, dictionary, _) in enumerate(group_statistics):
        if dictionary is not None:
            choices[group, :2] = dictionary.bits, dictionary.least % 2**64
            if dictionary.indices is not None:
                held.append(device.put(dictionary.indices))
                choices[group, 2] = device.address(held[-1])
            if dictionary.slots is not None:
                choices[group, 3:] = device.address(dictionary.slots), len(dictionary.slots).bit_length() - 1
    bits, least, indices, slots, slot_bits = choices.view(np.int64)[owners].T
    counts = pages["values"]
    eights = -(-counts // 8)
    index_bytes = 1 + varint_sizes(2 * eights + 1) * (counts > 0) + eights * bits
    pages["encoding"] = np.array([found.encoding for found in group_statistics])[owners]
    slack = DELTA_SLACK * (pages["encoding"] == tables.DELTA_BINARY_PACKED)
    pages["plain"] = np.where(bits, index_bytes, counts * numbers.width + slack)
    _check_page_sizes(np.maximum(pages["plain"] + pages["levels_size"], pages["entries"]))
    fields = {"values": pages["at"], "count": counts, "bits": bits, "indices": indices, "least": least}
    return tables.table(tables.BLOCK, len(pages), **fields, slots=slots, slot_bits=slot_bits, size=pages["plain"])


def _check_page_sizes(sizes: HostArray) -> None:
    if sizes.max() > LARGEST_PAGE:
        raise DataError("Parquet cannot hold a row of 2 GiB", hint="Write .arrow, or cut the rows with `window`.")


def _joined(cpu: Cpu, compression: str, pages: HostArray, found: ValueStatistics) -> ColumnChunk:
    """Join a row group's pages, behind their dictionary and with headers, into a column chunk."""
    entries, values = int(pages["entries"].sum()), int(pages["values"].sum())
    encodings, buffers = 1 << found.encoding | 1 << tables.RLE, []
    if found.dictionary is not None:
        encodings |= 1 << tables.PLAIN
        words = found.dictionary.values
        first = tables.table(tables.NEW_PAGE, 1, kind=tables.DICTIONARY_PAGE, entries=len(words), plain=words.nbytes)
        buffers = compress_on_cpu(compression, first, [words.view(np.uint8)])
        pages = tables.joined([first, pages])
    most_stored = pages["levels_size"] + pages["size"] + MAX_HEADER_BYTES
    _check_page_sizes(most_stored)
    data = cpu.empty(int(most_stored.sum()), np.uint8)
    sizes = np.zeros(3, np.int64)
    HOST.call("JoinPages", pages, len(pages), data, sizes)
    del buffers
    stored, plain, dictionary_size = sizes.tolist()
    bounds = statistics(entries - values, found.least, found.greatest)
    return ColumnChunk(data[:stored], tables.CODECS[compression], encodings, entries, plain, dictionary_size, bounds)


def _deepened(depths: HostArray) -> HostArray:
    """Move each null to the next level where a step has set a part of its tensor."""
    for depth in range(1, depths.ndim):
        is_hidden = depths == depth
        is_whole = is_hidden.all(axis=tuple(range(depth, depths.ndim)), keepdims=True)
        depths = depths + (is_hidden & ~is_whole)
    return depths
