"""A row for each window."""

import functools
from collections.abc import Iterator, Mapping

import numpy as np

from seqtool.compute.columns import either_null
from seqtool.compute.pieces import Pieces, cells_between, cut_up
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, HostArray, offsets_of
from seqtool.data.from_arrow import as_column, row_offsets
from seqtool.data.sizes import mean_cell_bytes, row_bytes
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST
from seqtool.stages.base import Run
from seqtool.stages.nulls import null_rows_of
from seqtool.stages.regroup import Regroup, Task
from seqtool.stages.tally import Cells, Step, Tally
from seqtool.stages.work import Work

# A window's start, end, offset and source row, and what NumPy needs to work them out.
_INDEX_BYTES = 48


class WindowStage(Regroup):
    size_flag = "--size"

    def __init__(
        self, step: Step, writes: Mapping[str, ColumnType], by_default: bool, size: int, stride: int, keeps_short: bool
    ) -> None:
        super().__init__(step, list(writes), writes, by_default)
        self.size, self.stride, self.keeps_short = size, stride, keeps_short

    def describe(self) -> str:
        return f"a row for each window of {self.size} cells, every {self.stride}, of {', '.join(map(repr, self.reads))}"

    @property
    def _repeated(self) -> list[str]:
        return [name for name in self.needed_after if name not in self.writes]

    def tasks(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Task]:
        for chunk in chunks:
            lengths = np.diff(row_offsets(chunk.columns[self.reads[0]]))
            counts = self._counts(lengths)
            tally = self._tally(chunk, lengths, counts)
            if (null_rows := self._null_rows(chunk)) is not None:
                counts += null_rows
            cell = sum(mean_cell_bytes(as_column(chunk.columns[name])) for name in self.moved)
            others = (row_bytes(chunk.columns[name]) for name in self._repeated)
            each = sum(others, np.minimum(lengths, self.size) * cell + _INDEX_BYTES)
            before = offsets_of(counts)
            for first, stop, size in _ranges(before, each, run.resources.chunk_bytes, run.resources.chunk_rows):
                make = functools.partial(self._windows, chunk, before, first, stop)
                yield Task(make, self.require_room(size, "a window", run))
            yield Task.counting(tally)

    def _counts(self, lengths: HostArray) -> HostArray:
        if not self.keeps_short:
            return np.where(lengths < self.size, 0, (lengths - self.size) // self.stride + 1)
        # A step longer than the window can pass the row's end without a window that reaches it.
        reach = np.maximum(lengths - self.size + self.stride, 1) if self.stride < self.size else lengths
        return np.where(lengths > 0, -(-reach // self.stride), 0)

    def _null_rows(self, chunk: Chunk) -> HostArray | None:
        return either_null(*(null_rows_of(chunk.columns[name]) for name in self.reads))

    def _tally(self, chunk: Chunk, lengths: HostArray, counts: HostArray) -> Tally:
        """A cell is dropped if it is in no window."""
        whole = np.maximum(counts - 1, 0)
        last = int(np.minimum(lengths - whole * self.stride, self.size)[counts > 0].sum())
        cells, before_last = int(lengths.sum()), int(whole.sum())
        covered = before_last * min(self.size, self.stride) + last
        tally = dict.fromkeys(self.moved, Cells(cells, before_last * self.size + last, cells - covered))
        for name in self._repeated:
            if chunk.columns[name].type.is_sequence:
                own = np.diff(row_offsets(chunk.columns[name]))
                lost = own[(counts == 0) & (lengths > 0)]
                tally[name] = Cells(int(own.sum()), int(own @ counts), int(lost.sum()))
        return {(self.step.number, name): cells for name, cells in tally.items()}

    def _windows(
        self, chunk: Chunk, before: HostArray, first: int, stop: int, device: Device
    ) -> tuple[list[Chunk], Tally]:
        """Windows [first, stop) of the chunk. `before` counts those before each row."""
        low, high = int(np.searchsorted(before, first, "right")) - 1, int(np.searchsorted(before, stop, "left"))
        chunk, counts = chunk.slice(low, high), np.diff(np.clip(before[low : high + 1], first, stop))
        offsets = row_offsets(chunk.columns[self.reads[0]])
        # The first row's earlier windows belong to another task.
        skipped = (first - int(before[low])) * self.stride
        from_skipped = np.maximum(offsets - skipped, 0)
        starts, ends = cut_up(from_skipped[:-1], from_skipped[1:], counts, self.size, self.stride)
        rows = np.repeat(np.arange(chunk.rows), counts)
        null_rows = self._null_rows(chunk)

        others = Work(chunk._replace(columns={name: _plain(chunk.columns[name]) for name in self._repeated}), HOST)
        others.take_rows(rows, self._repeated)
        pieces = Pieces(device, starts, ends)
        for name in self.moved:
            source = cells_between(as_column(chunk.columns[name]), skipped, skipped + int(ends[-1]))
            cells = pieces.of(source._replace(offsets=None).map_buffers(device.put)).map_buffers(device.get)
            others[name] = cells._replace(
                type=self.writes[name], offsets=pieces.offsets, null_rows=None if null_rows is None else null_rows[rows]
            )
        return [others.finish(self.needed_after)], {}


def _plain(column: AnyColumn) -> AnyColumn:
    """Arrow's `take` is slow to import, so it is left for what needs it."""
    return column if column.type.is_pooled else as_column(column)


def _ranges(before: HostArray, each: HostArray, most_bytes: int, most: int | None) -> Iterator[tuple[int, int, int]]:
    """Ranges of windows and their bytes, from the windows before each row and the bytes of each of a row's."""
    bytes_before = np.append(0.0, np.cumsum(np.diff(before) * each.astype(np.float64)))

    def bytes_up_to(window: int) -> float:
        row = int(np.searchsorted(before[:-1], window, "right")) - 1
        return float(bytes_before[row] + float(window - before[row]) * each[row])

    first, total = 0, int(before[-1])
    while first < total:
        limit = bytes_up_to(first) + most_bytes
        row = int(np.searchsorted(bytes_before[:-1], limit, "right")) - 1
        fitting = int(before[row] + (limit - bytes_before[row]) // each[row])
        stop = min(max(fitting, first + 1), first + (most or total), total)
        yield first, stop, int(bytes_up_to(stop) - bytes_up_to(first))
        first = stop
