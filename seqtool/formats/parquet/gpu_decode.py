"""Takes pages to a GPU as they are stored, and decompresses them there.

nvCOMP, which takes zstd, is undefined on corrupt input. A page reaches it only with a checksum that matched, or with
--trust-input. The CPU decompresses the rest.
"""

from collections.abc import Sequence

import numpy as np

from seqtool.data.column import Array, HostArray
from seqtool.devices.cpu import HOST, Cpu
from seqtool.devices.gpu import Gpu
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.decode import Fragment, Undecoded, decompress, place_decompressed, unpacked
from seqtool.formats.parquet.faults import Verdict, require
from seqtool.formats.parquet.launching import ALIGNMENT, for_each, for_table, gathered, put_table
from seqtool.formats.parquet.pages import PageRun

# A GPU decompresses any one page more slowly than a core, so a batch would wait for a larger one.
LARGEST_PAGE = 4 << 20


def decode_on_gpu(gpu: Gpu, columns: Sequence[Undecoded], trusts: bool) -> list[Fragment]:
    """Decode columns in step, since small batches spend most of their time on round trips to the GPU.

    An error need not name the true damage, which the CPU then finds.
    """
    # The buffers that the pages' addresses point into.
    held: list[Array] = []
    uploaded, edges = [], [0]
    for column in columns:
        own = [_uploaded(gpu, run, trusts, held) for run in column.runs]
        require(own, Verdict.WRONG_ROWS)
        uploaded += own
        edges.append(edges[-1] + sum(map(len, own)))
    # Every kernel is safe on what an earlier one has refused, so a fault is looked for only at the end.
    pages, fault = tables.joined(uploaded), gpu.zeros(1, np.uint64)
    _decompress(gpu, pages, fault, held)
    old = np.flatnonzero((pages["kind"] == tables.DATA_V1) & (pages["level_kinds"] != tables.NO_LEVELS))
    if len(old):
        pages[old], levels = _split(gpu, pages[old], fault)
        held.append(levels)
    fragments = [
        unpacked(gpu, numbers, pages[start:stop], most_rows, fault)
        for (numbers, _, most_rows), start, stop in zip(columns, edges, edges[1:], strict=False)
    ]
    require(not gpu.get(fault)[0], Verdict.BAD_VALUES)
    return fragments


def _uploaded(gpu: Gpu, run: PageRun, trusts: bool, held: list[Array]) -> HostArray:
    """Copy the pages' data to the GPU, and return them. Version 2 levels stay on the host, in a new buffer."""
    pages = run.pages.copy()
    codecs = pages["codec"]
    if (pages["kind"] == tables.DATA_V2).any():
        held.append(_levels_to_host(HOST, pages))
    may_pass = codecs == tables.SNAPPY
    if (codecs == tables.ZSTD).any() and gpu.codecs is not None:
        may_pass |= (pages["has_checksum"] != 0) | trusts
    by_cpu = (codecs != tables.UNCOMPRESSED) & ~(may_pass & (pages["plain"] <= LARGEST_PAGE))
    if by_cpu.any() or (codecs == tables.ZSTD).any():
        buffers = decompress(pages, by_cpu)
        data, starts = gathered(Cpu(gpu.pinned), pages["at"], pages["size"], ALIGNMENT)
        del buffers
    else:
        first = int(pages["at"][0])
        starts = pages["at"] - first
        data = run.data[first - HOST.address(run.data) :][: starts[-1] + pages["size"][-1]]
    held.append(gpu.put(data))
    pages["at"] = starts + gpu.address(held[-1])
    return pages


def _decompress(gpu: Gpu, pages: HostArray, fault: Array, held: list[Array]) -> None:
    for codec in (tables.SNAPPY, tables.ZSTD):
        chosen = np.flatnonzero(pages["codec"] == codec)
        if not len(chosen):
            continue
        buffer, streams = place_decompressed(gpu, pages, chosen)
        held.append(buffer)
        if codec == tables.SNAPPY:
            for_table(gpu, "DecompressSnappy", streams, fault)
        else:
            assert gpu.codecs is not None
            is_sound = gpu.codecs.decompress(*(streams[name] for name in ("at", "size", "out", "plain")))
            require(is_sound, Verdict.BAD_COMPRESSION)


def _split(gpu: Gpu, pages: HostArray, fault: Array) -> tuple[HostArray, HostArray]:
    """Split the levels off version 1 pages. Return the pages, and their levels on the host."""
    on_gpu = put_table(gpu, pages)
    for_each(gpu, "SplitLevels", len(pages), on_gpu, fault)
    pages = gpu.get(on_gpu).view(tables.PAGE)
    return pages, _levels_to_host(gpu, pages)


def _levels_to_host(device: Cpu | Gpu, pages: HostArray) -> HostArray:
    sources = np.concatenate([pages["repetition"], pages["definition"]])
    buffer, starts = gathered(device, sources, np.concatenate([pages["repetition_size"], pages["definition_size"]]))
    levels = device.get(buffer)
    pages["repetition"], pages["definition"] = (starts + HOST.address(levels)).reshape(2, -1)
    return levels
