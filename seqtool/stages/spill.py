"""The spill store: chunks by partition, in memory while the budget allows and otherwise in one temporary file."""

import array
import bisect
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, ArrowColumn, Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.origin import RowIds
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.runtime.spill import SpillFile
from seqtool.stages.base import Run

# Python's objects for one column of one chunk.
COLUMN_OVERHEAD = 768
# The buffers of a Column, of which a stored chunk's header has the sizes.
_BUFFERS = 4
_ABSENT = -1


def held_bytes(chunk: Chunk) -> int:
    """Return what it costs to hold a chunk."""
    return chunk.nbytes + COLUMN_OVERHEAD * (len(chunk.columns) + 1)


def compact(chunk: Chunk, run: Run) -> Chunk:
    """Copy a chunk, since a slice would hold on to all the memory around it. Sequences stay on a GPU."""
    columns: dict[str, AnyColumn] = {}
    for name, column in fetch(chunk, run, resident=chunk.columns).columns.items():
        if column.type.is_dictionary:
            whole = as_arrow(column)
            columns[name] = ArrowColumn(column.type, pa.concat_arrays([whole, whole.slice(0, 0)]))
        else:
            column = as_column(column)
            columns[name] = column if column.is_on_device else column.map_buffers(np.copy)
    return chunk.with_columns(columns)


def fetch(chunk: Chunk, run: Run, resident: Iterable[str] = ()) -> Chunk:
    """Return the chunk on the host, but for the cells of the `resident` sequences."""
    if not chunk.is_on_device:
        return chunk
    device = run.get_device()
    with device.working():
        return chunk.fetched(device.get, set(resident))


def on_one_side(chunks: Iterable[Chunk], run: Run) -> list[Chunk]:
    """Return the chunks with each column on the host, unless it is on the GPU in all of them."""
    chunks = list(chunks)
    resident = set(chunks[0].columns)
    for chunk in chunks:
        resident &= {name for name in resident if chunk.only([name]).is_on_device}
    return [fetch(chunk, run, resident) for chunk in chunks]


class Stored(NamedTuple):
    """A chunk in a store: held in memory, or at an offset in the file."""

    rows: int
    nbytes: int
    types: Mapping[str, ColumnType]
    held: Chunk | None = None
    offset: int = 0


class SpillStore:
    """Keeps chunks for any number of partitions, on one reservation and one file descriptor.

    It keeps columns only. `OriginColumns` carries the rows' origins through it.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self._reservation = run.resources.budget.reservation()
        offload = run.resources.offload
        # More on a GPU would keep the steps before this one from finding memory there.
        self._device_bytes_left = 0 if offload is None else offload.window_bytes
        self._lock = threading.Lock()
        # A wrong --spill-dir should not fail the run only once the memory is full.
        self._file = None if run.spill_dir is None else SpillFile(run.spill_dir)

    def __enter__(self) -> "SpillStore":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._file = None
            self._reservation.close()

    def keep(self, chunk: Chunk) -> Stored:
        """Hold the chunk as it is, or else write it. Any thread may call this."""
        stored = Stored(chunk.rows, held_bytes(chunk), {name: column.type for name, column in chunk.columns.items()})
        with self._lock:
            is_held = self._reservation.try_grow(stored.nbytes)
            stays = is_held and chunk.is_on_device and stored.nbytes <= self._device_bytes_left
            if stays:
                self._device_bytes_left -= stored.nbytes
        if not stays:
            chunk = fetch(chunk, self.run)
        if is_held:
            return stored._replace(held=Chunk(chunk.columns, chunk.rows))
        buffers = [buffer for column in chunk.columns.values() for buffer in _buffers_of(column)]
        header = np.array([_ABSENT if buffer is None else len(buffer) for buffer in buffers], np.int64)
        present = [buffer for buffer in buffers if buffer is not None]
        return stored._replace(offset=self._open_file().append([header.view(np.uint8), *present]))

    def load(self, stored: Stored, last_use: bool = False) -> Chunk:
        """Return a stored chunk. Its `last_use` frees its part of the reservation or of the file."""
        if stored.held is not None:
            if last_use:
                with self._lock:
                    self._reservation.shrink(min(stored.nbytes, self._reservation.nbytes))
                    if stored.held.is_on_device:
                        self._device_bytes_left += stored.nbytes
            return stored.held
        file, offset = self._open_file(), stored.offset

        def read(size: int) -> HostArray:
            nonlocal offset
            buffer = np.empty(size, np.uint8)
            file.read_into(buffer, offset)
            offset += size
            return buffer

        header = read(8 * _BUFFERS * len(stored.types)).view(np.int64).reshape(-1, _BUFFERS)
        columns = {
            name: _column_of(kind, stored.rows, [None if size == _ABSENT else read(size) for size in sizes])
            for (name, kind), sizes in zip(stored.types.items(), header.tolist(), strict=True)
        }
        if last_use:
            file.discard(stored.offset, offset - stored.offset)
        return Chunk(columns, stored.rows)

    def _open_file(self) -> SpillFile:
        with self._lock:
            if self._file is None:
                self._file = SpillFile(self.run.spill_dir)
            return self._file


class Partition:
    """Chunks of the same columns in a store, in the order in which they came. Its index has 24 bytes for each."""

    def __init__(self, store: SpillStore) -> None:
        self.nbytes = 0
        self._store = store
        self._types: Mapping[str, ColumnType] = {}
        self._first_rows = array.array("q", [0])
        self._sizes, self._offsets = array.array("q"), array.array("q")
        self._held: dict[int, Chunk] = {}

    @property
    def rows(self) -> int:
        return self._first_rows[-1]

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
        self._types = stored.types
        self._first_rows.append(self.rows + stored.rows)
        self._sizes.append(stored.nbytes)
        self._offsets.append(stored.offset)
        self.nbytes += stored.nbytes

    def chunk_at(self, row: int) -> Chunk:
        """Return the chunk that has this row, with its `start`."""
        index = bisect.bisect_right(self._first_rows, row) - 1
        return self._store.load(self._stored(index))._replace(start=self._first_rows[index])

    def drain(self) -> Iterator[Chunk]:
        """Yield the chunks for the last time, each with its `start`. Threads read ahead those that are on disk."""

        def load(index: int) -> Chunk:
            stored = self._stored(index)
            self._held.pop(index, None)
            return self._store.load(stored, last_use=True)._replace(start=self._first_rows[index])

        if self.is_in_memory:
            return map(load, range(self.chunk_count))
        return self._store.run.resources.map(load, range(self.chunk_count), self._sizes.__getitem__)

    def _stored(self, index: int) -> Stored:
        rows = self._first_rows[index + 1] - self._first_rows[index]
        return Stored(rows, self._sizes[index], self._types, self._held.get(index), self._offsets[index])


class OriginColumns:
    """Carries origins through a store or a reordering, as hidden columns of row ids."""

    _ROWS = "\0origin"
    _TYPE = ColumnType(pa.int64())

    def __init__(self) -> None:
        self._ids = RowIds()
        self._moved: dict[str, str | None] = {}  # by hidden name: the column whose origin it is

    def attach(self, chunk: Chunk) -> Chunk:
        """Add the hidden columns. Only one thread may call it."""
        origins = {self._ROWS: chunk.origin}
        for name, origin in (chunk.origin.moved or {}).items():
            hidden = f"{self._ROWS} of {name!r}"
            self._moved[hidden], origins[hidden] = name, origin
        return chunk.with_columns(
            {hidden: Column(self._TYPE, self._ids.of(origin, chunk.rows)) for hidden, origin in origins.items()}
        )

    def detach(self, chunk: Chunk) -> Chunk:
        """Turn the hidden columns back into the chunk's origin."""
        columns = dict(chunk.columns)
        origins = {
            hidden: self._ids.origin(as_column(columns.pop(hidden)).values) for hidden in [self._ROWS, *self._moved]
        }
        moved = {name: origins[hidden] for hidden, name in self._moved.items()}
        return Chunk(columns, chunk.rows, origins[self._ROWS]._replace(moved=moved or None))


def _buffers_of(column: AnyColumn) -> list[Any]:
    """Return a host column's buffers as bytes. Text and structs become one Arrow message."""
    if column.type.is_dictionary:
        return [pa.RecordBatch.from_arrays([as_arrow(column)], [""]).serialize(), None, None, None]
    column = as_column(column)
    buffers = (column.values, column.offsets, column.null_rows, column.nulls)
    return [None if buffer is None else np.ascontiguousarray(buffer).reshape(-1).view(np.uint8) for buffer in buffers]


def _column_of(kind: ColumnType, rows: int, buffers: list[Any]) -> AnyColumn:
    """Return the column that `_buffers_of` took apart."""
    values, offsets, null_rows, nulls = buffers
    if kind.is_dictionary:
        batch = pa.ipc.read_record_batch(pa.py_buffer(values), pa.schema([("", kind.arrow)]))
        return ArrowColumn(kind, batch.column(0))
    shape = (rows,) if offsets is None else (int(offsets.view(np.int64)[-1]), *kind.cell_shape)
    return Column(
        kind,
        values.view(kind.dtype).reshape(shape),
        None if offsets is None else offsets.view(np.int64),
        None if null_rows is None else null_rows.view(np.bool_),
        None if nulls is None else nulls.reshape(shape),
    )
