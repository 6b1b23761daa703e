"""Joins rows into rows of at most so many cells."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.compute.best_fit import best_fit
from seqtool.compute.pieces import Pieces, cells_between, cut_up, positions_in, stack_cells, stack_offsets
from seqtool.data.chunk import Chunk, Origin
from seqtool.data.column import Column, HostArray
from seqtool.data.from_arrow import as_column, row_offsets
from seqtool.data.sizes import mean_cell_bytes
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST
from seqtool.stages.base import Run
from seqtool.stages.regroup import Regroup, Task
from seqtool.stages.tally import Cells, Step, Tally
from seqtool.stages.work import Work

INT32S = ColumnType(pa.int32(), is_sequence=True)
# A piece's start, end, length and bin, and what sorting them needs.
_INDEX_BYTES = 64

Columns = dict[str, Column]


class Packing(NamedTuple):
    """What `pack` writes."""

    types: Mapping[str, ColumnType]  # of the selected columns
    by_default: bool
    to: int
    lengths_as: str | None
    positions_as: str | None


class PackStage(Regroup):
    def __init__(self, step: Step, packing: Packing, length: int | None) -> None:
        writes = {name: kind.with_length(length) for name, kind in packing.types.items()}
        added = [(packing.lengths_as, INT32S), (packing.positions_as, INT32S.with_length(length))]
        writes |= {name: kind for name, kind in added if name is not None}
        super().__init__(step, list(packing.types), writes, packing.by_default)
        self.to, self.lengths_as, self.positions_as = packing.to, packing.lengths_as, packing.positions_as

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        """A packed row has many sources, so a later step's error gives its own number."""
        rows = 0
        for chunk in super().stream(chunks, run):
            yield chunk._replace(origin=Origin(f"the result of {self.step}", rows))
            rows += chunk.rows

    def _columns(self, chunk: Chunk) -> Columns:
        return {name: as_column(chunk.columns[name]) for name in self.moved or self.reads[:1]}

    def _cell_bytes(self, columns: Columns) -> int:
        return sum(map(mean_cell_bytes, columns.values())) + 4 * (self.positions_as in self.needed_after)

    def _tally(self, cells_in: int, cells_out: int) -> Tally:
        return {(self.step.number, name): Cells(cells_in, cells_out, cells_in - cells_out) for name in self.moved}

    def _chunk(self, device: Device, cells: Columns, edges: HostArray, first_pieces: HostArray) -> Chunk:
        """From the cells in order, the edges of their pieces, and the offsets of the rows among the pieces."""
        offsets = edges[first_pieces]
        columns = {name: cells[name]._replace(type=self.writes[name], offsets=offsets) for name in self.moved}
        if self.lengths_as in self.needed_after:
            columns[self.lengths_as] = Column(INT32S, np.diff(edges).astype(np.int32), first_pieces)
        if self.positions_as in self.needed_after:
            positions = device.get(positions_in(device, edges))
            columns[self.positions_as] = Column(self.writes[self.positions_as], positions, offsets)
        return Chunk(columns, len(offsets) - 1)


class PackByCutting(PackStage):
    """The cells stay where they are and get new offsets. Only a row that spans chunks is copied."""

    size_flag = "--to"

    def __init__(self, step: Step, packing: Packing, keeps_short: bool) -> None:
        super().__init__(step, packing, None if keeps_short else packing.to)
        self.keeps_short = keeps_short

    def describe(self) -> str:
        return f"join the rows of {', '.join(map(repr, self.reads))}, and cut them every {self.to} cells"

    def tasks(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Task]:
        begun: list[Columns] = []  # the parts of a row that is not yet full
        held = held_bytes = 0
        for chunk in chunks:
            columns = self._columns(chunk)
            cells, cell_bytes, at = len(_first(columns).values), self._cell_bytes(columns), 0
            groups: list[list[Columns]] = []
            if held and cells:
                at = min(cells, self.to - held)
                begun.append(_between(columns, 0, at))
                held, held_bytes = held + at, self.require_room(held_bytes + 2 * at * cell_bytes, "a row", run)
            if held == self.to:
                groups, begun, held = [begun], [], 0
            row_bytes = self.to * cell_bytes + _INDEX_BYTES
            most_rows = max(1, min(run.resources.chunk_bytes // row_bytes, run.resources.chunk_rows or cells))
            while (rows := min(most_rows, (cells - at) // self.to)) or groups:
                groups += [[_between(columns, at, at := at + rows * self.to)]] if rows else []
                self.require_room(row_bytes, "a row", run)
                yield Task(functools.partial(self._cut, groups), (rows + len(groups) - 1 or 1) * row_bytes)
                groups = []
            if at < cells:
                begun, held, held_bytes = [_between(columns, at, cells)], cells - at, 2 * (cells - at) * cell_bytes
        if held and self.keeps_short:
            yield Task(functools.partial(self._cut, [begun]), held_bytes)
        elif held:
            yield Task.counting(self._tally(held, 0))

    def _cut(self, groups: list[list[Columns]], device: Device) -> tuple[list[Chunk], Tally]:
        """Each group's parts begin with a row."""
        made, total = [], 0
        for parts in groups:
            offsets = stack_offsets([row_offsets(_first(part)) for part in parts])
            cuts = np.append(np.arange(0, offsets[-1], self.to), offsets[-1])
            edges = np.insert(offsets, np.searchsorted(offsets, cuts), cuts)
            edges = edges[np.append(True, edges[1:] > edges[:-1])]
            cells = {name: stack_cells(HOST, [part[name] for part in parts]) for name in self.moved}
            made.append(self._chunk(device, cells, edges, np.searchsorted(edges, cuts)))
            total += int(offsets[-1])
        return made, self._tally(total, total)


class PackByBestFit(PackStage):
    """Each buffer of rows is packed by itself, so many are packed at once."""

    size_flag = "--buffer-rows"

    def __init__(self, step: Step, packing: Packing, buffer_rows: int, overflow: str) -> None:
        super().__init__(step, packing, None)
        self.buffer_rows, self.overflow = buffer_rows, overflow

    def describe(self) -> str:
        names = ", ".join(map(repr, self.reads))
        return f"fit the rows of {names} into rows of {self.to} cells, {self.buffer_rows} rows at a time"

    def check(self, work: Work) -> None:
        super().check(work)
        lengths = np.diff(row_offsets(work.columns[self.reads[0]]))
        if self.overflow == "error" and lengths.max() > self.to:
            row = int((lengths > self.to).argmax())
            cause = f"the row has {lengths[row]} cells, more than --to {self.to}"
            hint = "--overflow split keeps all its cells, in pieces; --overflow truncate and --overflow drop lose some."
            raise work.error(self.step, row, self.reads[0], cause, hint)

    def tasks(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Task]:
        parts: list[Columns] = []
        rows = size = 0
        for chunk in chunks:
            at = 0
            while count := min(chunk.rows - at, self.buffer_rows - rows):
                parts.append(part := self._columns(chunk.slice(at, at := at + count)))
                cells = len(_first(part).values)
                # The parts joined, the result, and the next buffer's parts.
                size += 3 * cells * self._cell_bytes(part) + (count + cells // self.to) * _INDEX_BYTES
                self.require_room(size, "the buffer", run)
                if (rows := rows + count) == self.buffer_rows:
                    yield Task(functools.partial(self._fit, parts, run), size)
                    parts, rows, size = [], 0, 0
        if parts:
            yield Task(functools.partial(self._fit, parts, run), size)

    def _fit(self, parts: Sequence[Columns], run: Run, device: Device) -> tuple[list[Chunk], Tally]:
        offsets = stack_offsets([row_offsets(_first(part)) for part in parts])
        lengths = np.diff(offsets)
        counts = -(-lengths // self.to)
        if self.overflow != "split":
            counts[counts > 1] = self.overflow == "truncate"
        starts, ends = cut_up(offsets[:-1], offsets[1:], counts, self.to, self.to)
        order, first_pieces = best_fit(ends - starts, self.to)
        pieces, cell_bytes, cells = Pieces(device, starts[order], ends[order]), self._cell_bytes(parts[0]), {}
        for name in self.moved:
            # The parts are let go of as soon as they are joined.
            joined = stack_cells(device, [it.pop(name)._replace(offsets=None).map_buffers(device.put) for it in parts])
            cells[name] = pieces.of(joined).map_buffers(device.get)
        chunk = self._chunk(device, cells, pieces.offsets, first_pieces)
        row_bytes = cell_bytes * pieces.cells // (chunk.rows or 1) + 8
        most = max(1, min(run.resources.chunk_bytes // row_bytes, run.resources.chunk_rows or chunk.rows))
        made = [chunk.slice(at, min(at + most, chunk.rows)) for at in range(0, chunk.rows, most)]
        return made, self._tally(int(offsets[-1]), pieces.cells)


def _first(columns: Columns) -> Column:
    return next(iter(columns.values()))


def _between(columns: Columns, start: int, stop: int) -> Columns:
    return {name: cells_between(column, start, stop) for name, column in columns.items()}
