"""Rearranges the rows of many chunks in memory: into buckets on the host, or into any order on a GPU."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from seqtool.compute.join import copy_into
from seqtool.compute.sort import permuted
from seqtool.compute.take import RowTaker
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, Array, Column, HostArray, offsets_of
from seqtool.data.from_arrow import as_column
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST, Cpu
from seqtool.devices.gpu import Gpu
from seqtool.errors import RunError
from seqtool.runtime.resources import Resources
from seqtool.stages.base import Run
from seqtool.stages.retry import MemoryRetry
from seqtool.stages.spill import Spilled, held_bytes, on_one_side

# For each row in memory: its bucket; and with text or sequences also its number, its size, and where its cells lie.
BUCKET_BYTES, INDEX_BYTES = 2, 32
# Smaller batches would save no memory that counts, and the number of pieces grows with the inverse square of this.
MIN_BATCH_BYTES = 16 << 20
GPU_PIECE_BYTES = 128 << 20
_ROW = "\0row"


def batch_bytes(resources: Resources) -> int:
    """Return how much is ordered at once."""
    return max(MIN_BATCH_BYTES, resources.window_bytes)


def piece_bytes(resources: Resources) -> int:
    """Return a chunk's size, for work that would only get slower with very small ones."""
    return max(resources.chunk_bytes, MIN_BATCH_BYTES // 8)


def gpu_piece_bytes(resources: Resources) -> int:
    """Return the size of a chunk that a GPU makes, for which Python's work counts more than the copy."""
    offload = resources.offload
    return max(resources.chunk_bytes, 0 if offload is None else min(2 * offload.batch_bytes, GPU_PIECE_BYTES))


def cost_of(rows: Chunk | Spilled) -> int:
    """Return the memory that it takes to reorder these rows."""
    if isinstance(rows, Chunk):
        nbytes, types = held_bytes(rows), [column.type for column in rows.columns.values()]
    else:
        nbytes, types = rows.nbytes, list(rows.types.values())
    return nbytes + rows.rows * (BUCKET_BYTES if all(kind.is_scalar for kind in types) else INDEX_BYTES)


def short_of_memory(cause: str, _row: int) -> RunError:
    return RunError(cause, hint="Raise --memory or --device-memory, or use --device cpu.")


class Payload:
    """The text and sequences of some chunks. They stay where they lie until the rows' order is known.

    What is left of a chunk is narrow: one number a row in each column, among them the row's number here.
    """

    def __init__(self, chunks: list[Chunk], run: Run) -> None:
        """Replace each chunk of the list by its narrow one."""
        self._resources = run.resources
        self._names = list(chunks[0].columns)
        self._taker: RowTaker | None = None
        self._wide = [name for name, column in chunks[0].columns.items() if not column.type.is_scalar]
        if not self._wide:
            return
        wide = [chunk.only(self._wide) for chunk in chunks]
        start = 0
        for index, chunk in enumerate(chunks):
            numbers = Column(ColumnType(pa.int64()), np.arange(start, start + chunk.rows))
            scalars = {name: column for name, column in chunk.columns.items() if name not in self._wide}
            chunks[index] = Chunk(scalars | {_ROW: numbers}, chunk.rows)
            start += chunk.rows
        del chunk
        wide = on_one_side(wide, run)
        device = run.get_device() if wide[0].is_on_device else HOST
        with device.working():
            self._taker = RowTaker(wide, device, self._resources.max_item_bytes // 2)

    def joined(self, narrow: Chunk, names: Collection[str] | None = None, host: Cpu = HOST) -> Chunk:
        """Return the whole rows of a narrow chunk, or these columns of them."""
        names = self._names if names is None else names
        if self._taker is not None:
            rows = as_column(narrow.columns[_ROW]).values
            narrow = narrow.with_columns(self._taker.take(rows, host, set(names) & set(self._wide)))
        return narrow.only(list(names))

    def _pieces(self, narrow: Chunk, most_bytes: int, most_rows: int | None) -> Iterator[tuple[Chunk, int]]:
        """Yield slices whose whole rows are within both limits, or single rows, each with those rows' bytes."""
        if not narrow.rows:
            return
        own_bytes = narrow.nbytes // narrow.rows
        most_rows = min(most_rows or narrow.rows, max(1, most_bytes // max(1, own_bytes)))
        before = None
        if self._taker is not None:
            before = offsets_of(self._taker.row_bytes.take(as_column(narrow.columns[_ROW]).values) + own_bytes)
        start = 0
        while start < narrow.rows:
            stop = min(start + most_rows, narrow.rows)
            size = own_bytes * (stop - start)
            if before is not None:
                stop = min(stop, max(start + 1, int(np.searchsorted(before, before[start] + most_bytes, "right")) - 1))
                size = int(before[stop] - before[start])
            yield narrow.slice(start, stop), size
            start = stop

    def stream(self, narrow_chunks: Iterable[Chunk], left_out: Collection[str] = ()) -> Iterator[Chunk]:
        """Yield the rows with all their other columns, in chunks of the usual size."""
        names = [name for name in self._names if name not in left_out]
        resources, taker, retry = self._resources, self._taker, MemoryRetry()
        has_cells_on_gpu = taker is not None and isinstance(taker.device, Gpu)

        def cut(narrow: Chunk) -> Iterator[tuple[Chunk, int]]:
            size = gpu_piece_bytes(resources) if has_cells_on_gpu or narrow.is_on_device else resources.chunk_bytes
            return self._pieces(narrow, size, resources.chunk_rows)

        pieces = (piece for narrow in narrow_chunks for piece in cut(narrow))
        if taker is None:
            return (self.joined(narrow, names) for narrow, _ in pieces)

        def join(narrow: Chunk, nbytes: int) -> list[Chunk]:
            def part(device: Device, start: int, stop: int) -> Chunk:
                chunk = self.joined(narrow.slice(start, stop), names, Cpu(resources.buffers))
                return chunk.fetched(device.get) if retry.is_short else chunk

            with resources.metered(taker.device, nbytes):
                return list(retry.in_parts(taker.device, part, 0, narrow.rows, short_of_memory))

        return (chunk for parts in resources.map(lambda it: join(*it), pieces, lambda it: it[1]) for chunk in parts)


class Bucketed(NamedTuple):
    """Each row's bucket in one chunk, as uint16, and how many rows each bucket gets."""

    buckets: HostArray
    counts: HostArray

    @classmethod
    def of(cls, buckets: HostArray, count: int) -> "Bucketed":
        bucketed = cls(buckets.astype(np.uint16, copy=False), np.zeros(count, np.int64))
        HOST.call("CountBuckets<u16>", len(buckets), *bucketed)
        return bucketed


def into_buckets(narrow: list[Chunk], bucketed: Sequence[Bucketed], resources: Resources) -> tuple[Chunk, HostArray]:
    """Consume narrow chunks. Return their rows by bucket and then in their order, and where each bucket begins."""
    counts = np.array([each.counts for each in bucketed])
    bounds = offsets_of(counts.sum(axis=0))
    firsts = bounds[:-1] + np.cumsum(counts, axis=0) - counts
    whole = _empty_narrow(Cpu(resources.buffers), narrow)

    def scatter_chunk(index: int) -> None:
        chunk, narrow[index] = narrow[index], Chunk({}, 0)
        placing = chunk.rows, bucketed[index].buckets, counts.shape[1], firsts[index]
        for source, out in _buffer_pairs(chunk, whole):
            HOST.call("ScatterCells", *placing, source, out, source.itemsize)

    for _ in resources.map(scatter_chunk, range(len(narrow)), lambda _: 0):
        pass
    return whole, bounds


class Buckets:
    """Narrow chunks, each in the order of its own rows' buckets.

    Each takes the place of the chunk that it was made of. One array for all rows would need as many fresh pages again.
    """

    def __init__(self, parts: Iterable[tuple[Chunk, HostArray]]) -> None:
        """Take what `into_buckets` gives for each chunk."""
        self._chunks, bounds = zip(*parts, strict=True)
        self._bounds = np.stack(bounds, axis=1)
        self.rows: list[int] = np.diff(self._bounds.sum(axis=1)).tolist()  # of each bucket
        self._addresses = {
            name: np.array([_addresses(as_column(chunk.columns[name])) for chunk in self._chunks], np.int64).T.copy()
            for name in self._chunks[0].columns
        }

    def chunk(self, bucket: int, host: Cpu) -> Chunk:
        """Return a bucket's rows, in the order in which they came."""
        rows, columns = self.rows[bucket], {}

        def joined(sources: HostArray, dtype: DTypeLike) -> HostArray:
            out: HostArray = host.empty(rows, dtype)
            host.call("JoinRanges", len(sources), sources, *self._bounds[bucket : bucket + 2], out, out.itemsize)
            return out

        for name, (values, null_rows) in self._addresses.items():
            kind = self._chunks[0].columns[name].type
            flags = joined(null_rows, np.bool_) if null_rows.any() else None
            columns[name] = Column(kind, joined(values, kind.dtype), None, flags)
        return Chunk(columns, rows)


def _addresses(column: Column) -> tuple[int, int]:
    return HOST.address(column.values), 0 if column.null_rows is None else HOST.address(column.null_rows)


def joined_on_gpu(gpu: Gpu, narrow: Sequence[Chunk], resources: Resources) -> Chunk:
    """Return the rows of narrow chunks as one, whose null flags are on the GPU too."""
    first_rows = offsets_of(np.array([chunk.rows for chunk in narrow])).tolist()
    with gpu.working():
        if len(narrow) == 1:
            return narrow[0].with_columns({name: _with_flags_on(gpu, it) for name, it in narrow[0].columns.items()})
        whole = _empty_narrow(gpu, narrow)

    def upload(index: int) -> None:
        with gpu.working():
            for source, out in _buffer_pairs(narrow[index], whole):
                copy_into(gpu, gpu.put(source), gpu.address(out) + first_rows[index] * source.dtype.itemsize)

    for _ in resources.map(upload, range(len(narrow)), lambda _: piece_bytes(resources)):
        pass
    return whole


def in_order(device: Device, narrow: Chunk, order: Array, resident: Collection[str] = ()) -> Chunk:
    """Return the rows at these uint32 places of a narrow chunk, whose null flags are on the device too.

    Only the numbers of the `resident` columns stay there.
    """
    columns = {}
    for name, column in narrow.columns.items():
        kind, values, _, null_rows, *_ = as_column(column)
        values = permuted(device, order, values)
        null_rows = None if null_rows is None else device.get(permuted(device, order, null_rows))
        columns[name] = Column(kind, values if name in resident else device.get(values), None, null_rows)
    return Chunk(columns, len(order))


def _with_flags_on(gpu: Gpu, column: AnyColumn) -> Column:
    kind, values, _, null_rows, *_ = as_column(column)
    return Column(kind, gpu.put(values), None, None if null_rows is None else gpu.put(null_rows))


def _empty_narrow(device: Device, narrow: Sequence[Chunk]) -> Chunk:
    """Return a chunk with room for the rows of all these. Its null flags are on the device too, and not set."""
    rows, columns = sum(chunk.rows for chunk in narrow), {}
    for name, (kind, *_) in narrow[0].columns.items():
        has_nulls = any(as_column(chunk.columns[name]).null_rows is not None for chunk in narrow)
        null_rows = device.zeros(rows, np.bool_) if has_nulls else None
        columns[name] = Column(kind, device.empty(rows, kind.dtype), None, null_rows)
    return Chunk(columns, rows)


def _buffer_pairs(narrow: Chunk, whole: Chunk) -> Iterator[tuple[Array, Array]]:
    """Yield each buffer of a narrow chunk, with its counterpart in one from `_empty_narrow`."""
    for name in whole.columns:
        source, target = as_column(narrow.columns[name]), as_column(whole.columns[name])
        yield source.values, target.values
        if source.null_rows is not None:
            yield source.null_rows, target.null_rows
