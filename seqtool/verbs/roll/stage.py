"""Rolls rows, or all values, across the whole input."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers
from seqtool.data.cell import Cell
from seqtool.data.chunk import Chunk, Origin
from seqtool.data.column import AnyColumn, ArrowColumn, Column
from seqtool.data.from_arrow import as_column
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.stages.base import Run, StreamStage
from seqtool.stages.counters import Cells, Step, add_counters, cells_of
from seqtool.stages.spool import Spool, Tape


class WholeRoll(NamedTuple):
    source: str
    by: int
    is_flat: bool
    fill: Cell | None  # for a flat roll, one element
    is_counted: bool  # not if a later stage of the step counts its cells


class RollInput(StreamStage):
    """The first row out may be the last row in, so everything is spooled."""

    def __init__(self, step: Step, rolls: Mapping[str, WholeRoll], types: Mapping[str, ColumnType]) -> None:
        super().__init__(
            step, [roll.source for roll in rolls.values()], {name: types[it.source] for name, it in rolls.items()}
        )
        self.rolls, self.types = rolls, dict(types)

    def describe(self) -> str:
        return f"roll {', '.join(map(repr, self.reads))} across the whole input, which is spooled"

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        with contextlib.closing(Spool(run.resources.share // 2)) as spool:
            resident = {
                name: Tape(spool, self.types[name].arrow) for name in self.needed_after if name not in self.rolls
            }
            rolling = {name: _Rolling(spool, roll, self.writes[name]) for name, roll in self.rolls.items()}
            origins: list[tuple[Origin, int]] = []
            for chunk in chunks:
                origins.append((chunk.origin, chunk.rows))
                for name, tape in resident.items():
                    tape.append(as_arrow(chunk.columns[name]))
                for name, roll in self.rolls.items():
                    rolling[name].append(source := chunk.columns[roll.source])
                    if roll.is_counted:
                        add_counters(run.counters, {(self.step.number, name): Cells(cells := cells_of(source), cells)})

            row = 0
            for origin, rows in origins:
                first = row
                while (left := first + rows - row) > 0:
                    count = min(column.rows_at_hand(row, left) for column in rolling.values())
                    columns: dict[str, AnyColumn] = {name: column.read(row, count) for name, column in rolling.items()}
                    columns |= {
                        name: ArrowColumn(self.types[name], tape.read(row, count)) for name, tape in resident.items()
                    }
                    yield Chunk(columns, count, origin.slice(row - first, row - first + count))
                    row += count


class _Rolling:
    """The tape holds a column's rows. For a flat roll it holds the elements, and a second one the rows' lengths."""

    def __init__(self, spool: Spool, roll: WholeRoll, kind: ColumnType) -> None:
        self.roll = roll
        self._kind = kind
        self._is_flat = roll.is_flat and kind.is_sequence
        self._item = ColumnType(kind.element) if self._is_flat else kind
        self._tape = Tape(spool, self._item.arrow)
        self._lengths = Tape(spool, pa.int64())
        self._elements_read = 0

    def append(self, column: AnyColumn) -> None:
        if self._is_flat:
            _, values, offsets, null_rows, nulls, dictionary = as_column(column)
            self._lengths.append(arrow_buffers.flat_array(pa.int64(), np.diff(np.asarray(offsets)), null_rows))
            column = Column(
                self._item,
                values.reshape(-1),
                None,
                None if nulls is None else nulls.reshape(-1) != 0,
                None,
                dictionary,
            )
        self._tape.append(as_arrow(column))

    def rows_at_hand(self, row: int, most: int) -> int:
        return most if self._is_flat else len(self._tape.read((row - self.roll.by) % len(self._tape), most))

    def read(self, row: int, count: int) -> AnyColumn:
        if not self._is_flat:
            return self._piece(row, count)
        lengths = as_column(ArrowColumn(ColumnType(pa.int64()), self._lengths.read(row, count)))
        offsets = np.append(0, np.cumsum(lengths.values))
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
        """What comes to lie from `at` on. It never runs round the end, so it has wrapped as a whole or not at all."""
        source = at - self.roll.by
        piece = ArrowColumn(self._item, self._tape.read(source % len(self._tape), most))
        if self.roll.fill is None or 0 <= source < len(self._tape):
            return piece
        column = as_column(piece)
        fill, dictionary = self.roll.fill.added_to(None)
        values = np.ascontiguousarray(np.broadcast_to(fill.values, column.values.shape))
        nulls = None if fill.nulls is None else np.ascontiguousarray(np.broadcast_to(fill.nulls, values.shape))
        if self._item.is_sequence:
            return column._replace(values=values, nulls=nulls, dictionary=dictionary)
        return Column(self._item, values, None, None if nulls is None else nulls != 0, None, dictionary)
