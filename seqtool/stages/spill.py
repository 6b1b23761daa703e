"""The spill store: chunks by partition, in memory while the budget allows and otherwise in temporary files."""

import array
import bisect
import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, Array, ArrowColumn, Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.origin import Origin, RowIds
from seqtool.data.rows import joined_chunks
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.devices.cpu import Cpu
from seqtool.devices.gpu import Gpu
from seqtool.runtime.buffers import BufferPool
from seqtool.runtime.parallel import in_groups
from seqtool.runtime.spill import SpillFiles
from seqtool.stages.base import Run

# Python's objects for one column of one chunk.
COLUMN_OVERHEAD = 768
# The buffers of a Column, of which a stored chunk's header has the sizes.
BUFFERS = 4
ABSENT = -1
# Chunks from the disk are joined up to this size, since Python's work for each would cost more than the copy.
JOINED_BYTES = 1 << 20


def held_bytes(chunk: Chunk) -> int:
    """Return what it costs to hold a chunk."""
    return chunk.nbytes + COLUMN_OVERHEAD * (len(chunk.columns) + 1)


def compact(chunk: Chunk, run: Run) -> Chunk:
    """Copy a chunk's slices, which would hold on to all the memory around them. Numbers on a GPU stay as they are."""
    columns: dict[str, AnyColumn] = {}
    for name, column in fetch(chunk, run, resident=chunk.columns).columns.items():
        if column.type.is_dictionary:
            whole = as_arrow(column)
            columns[name] = ArrowColumn(column.type, pa.concat_arrays([whole, whole.slice(0, 0)]))
        else:
            column = as_column(column)
            column = column._replace(null_rows=None if column.null_rows is None else column.null_rows.copy())
            columns[name] = column if column.is_on_device else column.map_buffers(_alone)
    return chunk.with_columns(columns)


def _alone(array: HostArray) -> HostArray:
    """Return the array if it has an allocation of NumPy's to itself, and else a copy."""
    owner = array if array.base is None else array.base
    is_alone = isinstance(owner, np.ndarray) and owner.flags.owndata and owner.nbytes == array.nbytes
    return array if is_alone else array.copy()


def copying_bytes(chunk: Chunk) -> int:
    """Return the host's memory for a chunk and its copy. The two are on different sides if it is on a GPU."""
    return chunk.nbytes * (1 if chunk.is_on_device else 2)


def fetch(chunk: Chunk, run: Run, resident: Iterable[str] = ()) -> Chunk:
    """Return the chunk on the host, but for the numbers of the `resident` columns."""
    if not chunk.is_on_device:
        return chunk
    device = run.get_device()
    with device.working():
        return chunk.fetched(device.get, set(resident), keeps_scalars=True)


def gpu_with_room(run: Run, nbytes: int) -> Gpu | None:
    """Return the run's GPU, if it has one by now and rows may hold so many more bytes there."""
    gpu = run.resources.gpu()
    if gpu is None:
        return None
    with gpu.working():
        return gpu if nbytes <= gpu.spare_memory() else None


def sent(chunk: Chunk, gpu: Gpu, names: Iterable[str]) -> Chunk:
    """Return the chunk with the numbers of these columns on the GPU."""
    columns = {name: as_column(chunk.columns[name]) for name in names if not chunk.columns[name].type.is_dictionary}
    with gpu.working():
        moved = {name: it._replace(offsets=None).map_buffers(gpu.put) for name, it in columns.items()}
    return chunk.with_columns({name: it._replace(offsets=columns[name].offsets) for name, it in moved.items()})


def on_one_side(chunks: list[Chunk], run: Run) -> list[Chunk]:
    """Consume the chunks, and return them with each column on the GPU in all, or on the host in all."""
    sides = {name: [chunk.only([name]).is_on_device for chunk in chunks] for name in chunks[0].columns}
    mixed = [name for name, own in sides.items() if any(own) and not all(own)]
    if not mixed:
        return chunks
    missing = sum(
        chunk.only([name]).nbytes for chunk in chunks for name in mixed if not chunk.only([name]).is_on_device
    )
    if gpu := gpu_with_room(run, missing):
        with contextlib.suppress(MemoryError):
            return _replaced(chunks, lambda chunk: sent(chunk, gpu, mixed), run)
    return _replaced(chunks, lambda chunk: fetch(chunk, run, sides.keys() - mixed), run)


def _replaced(chunks: list[Chunk], change: Callable[[Chunk], Chunk], run: Run) -> list[Chunk]:
    for index, chunk in enumerate(run.resources.map(change, chunks, lambda chunk: chunk.nbytes)):
        chunks[index] = chunk
    return chunks


class Stored(NamedTuple):
    """A chunk in a store: held in memory, or at an offset in one of the files."""

    rows: int
    nbytes: int
    types: Mapping[str, ColumnType]
    held: Chunk | None = None
    file: int = 0
    offset: int = 0


class SpillStore:
    """Keeps chunks for any number of partitions, on one reservation and a few files.

    It keeps columns only. `OriginColumns` carries the rows' origins through it.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self._reservation = run.resources.budget.reservation()
        self._lock = threading.Lock()
        self.disk = SpillFiles(run.spill_dir)

    def __enter__(self) -> "SpillStore":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reservation.close()
        self.disk.drop()

    def keep(self, chunk: Chunk) -> Stored:
        """Hold the chunk as it is, or else write it. Any thread may call this."""
        stored = Stored(chunk.rows, held_bytes(chunk), {name: column.type for name, column in chunk.columns.items()})
        with self._lock:
            is_held = self._reservation.try_grow(stored.nbytes)
        if chunk.is_on_device and not (is_held and gpu_with_room(self.run, 0)):
            chunk = fetch(chunk, self.run)
        if is_held:
            return stored._replace(held=Chunk(chunk.columns, chunk.rows))
        buffers = [buffer for column in chunk.columns.values() for buffer in buffers_of(column)]
        header = np.array([ABSENT if buffer is None else len(buffer) for buffer in buffers], np.int64)
        present = [buffer for buffer in buffers if buffer is not None]
        with self.disk.writing() as file:
            return stored._replace(file=file, offset=self.disk.files[file].append([header.view(np.uint8), *present]))

    def load(self, stored: Stored, last_use: bool = False, pool: BufferPool | None = None) -> Chunk:
        """Return a stored chunk. Its `last_use` frees its part of the reservation or of the file.

        A chunk that will not be held for long should be read into the buffers of a `pool`.
        """
        if stored.held is not None:
            if last_use:
                with self._lock:
                    self._reservation.shrink(min(stored.nbytes, self._reservation.nbytes))
            return stored.held
        file, header = self.disk.files[stored.file], np.empty(BUFFERS * len(stored.types), np.int64)
        offset = file.read_into([header.view(np.uint8)], stored.offset)
        empty = Cpu(pool).empty
        buffers = [None if size == ABSENT else empty(size, np.uint8) for size in header.tolist()]
        offset = file.read_into([buffer for buffer in buffers if buffer is not None], offset)
        columns = {
            name: column_of(kind, stored.rows, buffers[BUFFERS * index : BUFFERS * (index + 1)])
            for index, (name, kind) in enumerate(stored.types.items())
        }
        if last_use:
            file.discard(stored.offset, offset - stored.offset)
        return Chunk(columns, stored.rows)


class Spilled(Protocol):
    """Chunks of the same columns, in memory or on disk."""

    @property
    def types(self) -> Mapping[str, ColumnType]: ...

    @property
    def rows(self) -> int: ...

    @property
    def nbytes(self) -> int: ...

    @property
    def first_rows(self) -> Sequence[int]:
        """The first row of each chunk, and then the number of all."""

    def chunk(self, index: int) -> Chunk: ...

    def drain(self) -> Iterator[Chunk]: ...


class Partition:
    """Chunks of the same columns in a store, in the order in which they came. Its index has 25 bytes for each."""

    def __init__(self, store: SpillStore) -> None:
        self.nbytes = 0
        self._store = store
        self.types: Mapping[str, ColumnType] = {}
        self.first_rows = array.array("q", [0])  # of each chunk, and then the number of all
        self._sizes, self._files, self._offsets = array.array("q"), array.array("b"), array.array("q")
        self._held: dict[int, Chunk] = {}

    @property
    def rows(self) -> int:
        return self.first_rows[-1]

    @property
    def chunk_count(self) -> int:
        return len(self._sizes)

    @property
    def is_in_memory(self) -> bool:
        return len(self._held) == self.chunk_count

    def add(self, chunk: Chunk) -> None:
        if chunk.rows:
            self.append(self._store.keep(chunk))

    def append(self, stored: Stored) -> None:
        """Add a chunk that the store has already."""
        if stored.held is not None:
            self._held[self.chunk_count] = stored.held
        assert not self.types or list(stored.types) == list(self.types), "all chunks are read as the last"
        self.types = stored.types
        self.first_rows.append(self.rows + stored.rows)
        self._sizes.append(stored.nbytes)
        self._files.append(stored.file)
        self._offsets.append(stored.offset)
        self.nbytes += stored.nbytes

    def chunk(self, index: int) -> Chunk:
        """Return a chunk, with its `start`."""
        return self._store.load(self._stored(index))._replace(start=self.first_rows[index])

    def chunk_at(self, row: int) -> Chunk:
        """Return the chunk that has this row."""
        return self.chunk(bisect.bisect_right(self.first_rows, row) - 1)

    def drain(self, joining: bool = False) -> Iterator[Chunk]:
        """Yield the chunks for the last time, each with its `start`. Threads read ahead, and may join small ones."""
        resources, sizes = self._store.run.resources, self._sizes

        def load(group: list[int]) -> Chunk:
            chunks = [self._store.load(self._stored(index), last_use=True) for index in group]
            for index in group:
                self._held.pop(index, None)
            return joined_chunks(chunks)._replace(start=self.first_rows[group[0]])

        if self.is_in_memory:
            return (load([index]) for index in range(self.chunk_count))
        # A chunk in memory may be on a GPU, so it stays alone.
        most = JOINED_BYTES if joining else 0
        groups = in_groups(range(len(sizes)), lambda index: JOINED_BYTES if index in self._held else sizes[index], most)
        return resources.map(load, groups, lambda group: sum(sizes[index] for index in group))

    def _stored(self, index: int) -> Stored:
        rows = self.first_rows[index + 1] - self.first_rows[index]
        return Stored(
            rows, self._sizes[index], self.types, self._held.get(index), self._files[index], self._offsets[index]
        )


class OriginColumns:
    """Carries origins through a store or a reordering, as hidden columns of row ids."""

    _ROWS = "\0origin"
    _TYPE = ColumnType(pa.int64())

    def __init__(self) -> None:
        self._ids = RowIds()
        self._moved: dict[str, str | None] = {}  # by hidden name: the column whose origin it is

    def attach(self, chunk: Chunk, gpu: Gpu | None = None) -> Chunk:
        """Add the hidden columns. Those of consecutive rows are made on the `gpu`. Any thread may call it."""
        origins = {self._ROWS: chunk.origin}
        for name, origin in (chunk.origin.moved or {}).items():
            hidden = f"{self._ROWS} of {name!r}"
            self._moved[hidden], origins[hidden] = name, origin
        return chunk.with_columns(
            {hidden: Column(self._TYPE, self._numbers(origin, chunk.rows, gpu)) for hidden, origin in origins.items()}
        )

    def _numbers(self, origin: Origin, rows: int, gpu: Gpu | None) -> Array:
        if gpu is not None and origin.picked is None and origin.sources is None:
            with contextlib.suppress(MemoryError), gpu.working():
                ids = gpu.empty(rows, np.int64)
                gpu.for_each("CountFrom", rows, self._ids.first_of(origin), ids)
                return ids
        return self._ids.of(origin, rows)

    def detach(self, chunk: Chunk) -> Chunk:
        """Turn the hidden columns back into the chunk's origin."""
        columns = dict(chunk.columns)
        origins = {
            hidden: self._ids.origin(as_column(columns.pop(hidden)).values) for hidden in [self._ROWS, *self._moved]
        }
        moved = {name: origins[hidden] for hidden, name in self._moved.items()}
        return Chunk(columns, chunk.rows, origins[self._ROWS]._replace(moved=moved or None))


def to_message(array: pa.Array) -> pa.Buffer:
    """Return an array as an Arrow message, which does not tell its type."""
    return pa.RecordBatch.from_arrays([array], [""]).serialize()


def from_message(kind: ColumnType, message: Any) -> pa.Array:
    return pa.ipc.read_record_batch(pa.py_buffer(message), pa.schema([("", kind.arrow)])).column(0)


def buffers_of(column: AnyColumn) -> list[Any]:
    """Return a host column's buffers as bytes. Text and structs become one Arrow message."""
    if column.type.is_dictionary:
        return [to_message(as_arrow(column)), None, None, None]
    column = as_column(column)
    buffers = (column.values, column.offsets, column.null_rows, column.nulls)
    return [None if buffer is None else np.ascontiguousarray(buffer).reshape(-1).view(np.uint8) for buffer in buffers]


def column_of(kind: ColumnType, rows: int, buffers: list[Any]) -> AnyColumn:
    """Return the column that `buffers_of` took apart."""
    values, offsets, null_rows, nulls = buffers
    if kind.is_dictionary:
        return ArrowColumn(kind, from_message(kind, values))
    shape = (rows,) if offsets is None else (int(offsets.view(np.int64)[-1]), *kind.cell_shape)
    return Column(
        kind,
        values.view(kind.dtype).reshape(shape),
        None if offsets is None else offsets.view(np.int64),
        None if null_rows is None else null_rows.view(np.bool_),
        None if nulls is None else nulls.reshape(shape),
    )
