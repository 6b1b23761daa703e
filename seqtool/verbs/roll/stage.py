"""Rolls rows, or all values, across the whole input."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.cell import Cell
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, ArrowColumn, Column, offsets_of
from seqtool.data.from_arrow import as_column, row_offsets
from seqtool.data.origin import Origin
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.stages.base import BlockingStage, Run
from seqtool.stages.counters import Cells, Step, add_counters, cells_of
from seqtool.stages.spill import OriginColumns, Partition, SpillStore, compact
from seqtool.stages.splits import split_by_split


class WholeRoll(NamedTuple):
    source: str
    by: int
    is_flat: bool
    fill: Cell | None  # for a flat roll, one element
    is_counted: bool  # not if a later stage of the step counts its cells


class RollInput(BlockingStage):
    """Rolls columns across the whole input. The first row out may be the last row in, so all rows are stored."""

    def __init__(
        self, step: Step, rolls: Mapping[str, WholeRoll], types: Mapping[str, ColumnType], split: ColumnType | None
    ) -> None:
        writes = {name: types[roll.source] for name, roll in rolls.items()}
        super().__init__(step, [roll.source for roll in rolls.values()], writes)
        self.rolls, self.split = rolls, split
        # The splits come out one after another.
        self.changes_rows = split is not None

    def describe(self) -> str:
        extent = "the whole input" if self.split is None else "each split"
        return f"roll {', '.join(map(repr, self.reads))} across {extent}, spilling what does not fit in memory"

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        stream = super().stream
        return stream(chunks, run) if self.split is None else split_by_split(stream, chunks, run, self.split)

    @contextlib.contextmanager
    def collect(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Iterable[Chunk]]:
        origins = OriginColumns()
        with SpillStore(run) as store:
            unmoved, row_ids = Partition(store), Partition(store)
            rolling = {name: _Rolling(store, roll, self.writes[name]) for name, roll in self.rolls.items()}
            for chunk in chunks:
                unmoved_names = [name for name in chunk.columns if name in self.needed_after and name not in self.rolls]
                unmoved.add(compact(chunk.only(unmoved_names), run))
                row_ids.add(origins.attach(chunk.only([])))
                for name, roll in self.rolls.items():
                    source = chunk.columns[roll.source]
                    rolling[name].append(source)
                    if roll.is_counted:
                        cells = cells_of(source)
                        add_counters(run.counters, {(self.step.number, name): Cells(cells, cells)})
            yield self._rolled(unmoved, rolling, row_ids, origins)

    def _rolled(
        self, unmoved: Partition, rolling: Mapping[str, "_Rolling"], row_ids: Partition, origins: OriginColumns
    ) -> Iterator[Chunk]:
        # A flat roll moves values, and leaves the rows where they are.
        shifts = {name: 0 if roll.is_flat else roll.by for name, roll in self.rolls.items()}
        id_readers = {shift: _Reader(row_ids) for shift in {0, *shifts.values()}}
        for stored in unmoved.drain():
            done = 0
            while done < stored.rows:
                row, count = stored.start + done, stored.rows - done
                count = min(column.rows_at_hand(row, count) for column in rolling.values())
                columns = {name: column.read(row, count) for name, column in rolling.items()}
                by_shift = {
                    shift: origins.detach(reader.read(row - shift, count)).origin
                    for shift, reader in id_readers.items()
                }
                chunk = stored.slice(done, done + count).with_columns(columns)
                yield chunk._replace(origin=self._origin(shifts, by_shift))
                done += count

    def _origin(self, shifts: Mapping[str, int], by_shift: Mapping[int, Origin]) -> Origin:
        """Return the origin of rolled rows, from that of the rows at each distance before them."""
        distances = {shifts.get(name, 0) for name in self.needed_after}
        if len(distances) == 1 and not by_shift[0].moved:
            return by_shift[distances.pop()]
        moved = dict(by_shift[0].moved or {})
        for name, shift in shifts.items():
            moved[name] = by_shift[shift].of_column(self.rolls[name].source)._replace(moved=None)
        return by_shift[0]._replace(moved=moved)


class _Reader:
    """Reads a partition from any row, as if it were a ring."""

    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        self._chunk = Chunk({}, 0)

    def read(self, row: int, most: int) -> Chunk:
        """Return at least one row, and none past the end of the stored chunk that has the first."""
        row %= self.partition.rows
        if not 0 <= row - self._chunk.start < self._chunk.rows:
            self._chunk = self.partition.chunk_at(row)
        start = row - self._chunk.start
        return self._chunk.slice(start, min(start + most, self._chunk.rows))


class _Rolling:
    """One rolled column. Its items are its rows, or for a flat roll its elements, beside the rows' lengths."""

    def __init__(self, store: SpillStore, roll: WholeRoll, kind: ColumnType) -> None:
        self.roll = roll
        self._run = store.run
        self._kind = kind
        self._is_flat = roll.is_flat and kind.is_sequence
        self._item = ColumnType(kind.element) if self._is_flat else kind
        self._items, self._lengths = _Reader(Partition(store)), _Reader(Partition(store))
        self._elements_read = 0

    def append(self, column: AnyColumn) -> None:
        if self._is_flat:
            rows = as_column(column)
            lengths = Column(ColumnType(pa.int64()), np.diff(row_offsets(rows)), null_rows=rows.null_rows)
            self._lengths.partition.add(Chunk({"": lengths}, rows.rows))
            nulls = None if rows.nulls is None else rows.nulls.reshape(-1) != 0
            column = Column(self._item, rows.values.reshape(-1), null_rows=nulls, dictionary=rows.dictionary)
        self._items.partition.add(compact(Chunk({"": column}, column.rows), self._run))

    def rows_at_hand(self, row: int, most: int) -> int:
        """Return how many rows `read` can give in one piece."""
        return most if self._is_flat else self._items.read(row - self.roll.by, most).rows

    def read(self, row: int, count: int) -> AnyColumn:
        """Return these rows of the result. A flat roll must be read in order."""
        if not self._is_flat:
            return self._piece(row, count)
        lengths = as_column(self._lengths.read(row, count).columns[""])
        offsets = offsets_of(lengths.values)
        pieces, end = [pa.nulls(0, self._item.arrow)], self._elements_read + int(offsets[-1]) * self._kind.cell_elements
        while self._elements_read < end:
            pieces.append(as_arrow(self._piece(self._elements_read, end - self._elements_read)))
            self._elements_read += len(pieces[-1])
        elements = as_column(ArrowColumn(self._item, pa.concat_arrays(pieces)))
        shape = (int(offsets[-1]), *self._kind.cell_shape)
        nulls = None if elements.null_rows is None else (elements.null_rows * np.uint8(len(shape))).reshape(shape)
        return Column(
            self._kind, elements.values.reshape(shape), offsets, lengths.null_rows, nulls, elements.dictionary
        )

    def _piece(self, at: int, most: int) -> AnyColumn:
        """Return the items that come to lie from `at` on. They have all wrapped round the end, or none has."""
        source = at - self.roll.by
        piece = self._items.read(source, most).columns[""]
        if self.roll.fill is None or 0 <= source < self._items.partition.rows:
            return piece
        column = as_column(piece)
        fill, dictionary = self.roll.fill.added_to(None)
        values = np.ascontiguousarray(np.broadcast_to(fill.values, column.values.shape))
        nulls = None if fill.nulls is None else np.ascontiguousarray(np.broadcast_to(fill.nulls, values.shape))
        if self._item.is_sequence:
            return column._replace(values=values, nulls=nulls, dictionary=dictionary)
        return Column(self._item, values, None, None if nulls is None else nulls != 0, None, dictionary)
