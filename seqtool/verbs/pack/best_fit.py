"""Packs whole rows, a buffer of them at a time."""

import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from seqtool.compute.best_fit import best_fit
from seqtool.compute.join import join_pieces
from seqtool.compute.pieces import Cutting, Rule, positions_in
from seqtool.data.chunk import Chunk
from seqtool.data.column import Column, HostArray, offsets_of
from seqtool.data.from_arrow import row_offsets
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST
from seqtool.stages.base import Run
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Counters, Step
from seqtool.stages.regroup import RegroupTask
from seqtool.verbs.pack.held import Buffer
from seqtool.verbs.pack.stage import INDEX_BYTES, Packing, PackStage, Seams

# Pooled cells cannot be spooled. They are held and joined, while the last buffer's are still being written.
_POOLED_COPIES = 5


class _Fit(NamedTuple):
    """The pieces of packed rows, in their order."""

    starts: HostArray  # among the source's cells
    ends: HostArray
    first_pieces: HostArray  # the rows' offsets among the pieces
    offsets: HostArray  # and among the packed cells

    def rows_starting(self, first_cell: int, stop_cell: int) -> "_Fit":
        low, high = np.searchsorted(self.offsets[:-1], [first_cell, stop_cell])
        first_pieces, offsets = self.first_pieces[low : high + 1], self.offsets[low : high + 1]
        own = slice(first_pieces[0], first_pieces[-1])
        return _Fit(self.starts[own], self.ends[own], first_pieces - first_pieces[0], offsets - offsets[0])


class PackByBestFit(PackStage):
    """Each buffer is fitted by the first of its tasks, and then all of them copy their own rows side by side."""

    def __init__(self, step: Step, packing: Packing, buffer_rows: int, overflow: str) -> None:
        super().__init__(step, packing, None)
        self.buffer_rows, self.overflow = buffer_rows, overflow

    def describe(self) -> str:
        names = ", ".join(map(repr, self.reads))
        return f"fit the rows of {names} into rows of {self.to} cells, {self.buffer_rows} rows at a time"

    def check(self, context: ChunkContext) -> None:
        super().check(context)
        if self.overflow != "error":
            return
        lengths = np.diff(context.device.get(row_offsets(context.columns[self.reads[0]])))
        if lengths.max(initial=0) > self.to:
            row = int((lengths > self.to).argmax())
            cause = f"the row has {lengths[row]} cells, more than --to {self.to}"
            hint = "--overflow split keeps all its cells, in pieces; --overflow truncate and --overflow drop lose some."
            raise context.error(self.step, row, self.reads[0], cause, hint)

    def whole(self, context: ChunkContext) -> Chunk:
        device = context.device
        fit = self._fit(device.get(context[self.reads[0]].offsets))
        cells = {name: join_pieces(device, [context[name]], fit.starts, fit.ends) for name in self.moved}
        return self._rows(device, cells, fit)

    def tasks(self, chunks: Iterator[Chunk], run: Run) -> Iterator[RegroupTask | Counters]:
        buffer, rows, resident, made = Buffer(run), 0, 0, 0
        for chunk in chunks:
            at = 0
            while count := min(chunk.rows - at, self.buffer_rows - rows):
                part = self._part(chunk.slice(at, at := at + count))
                encoded = sum(it.nbytes for it in part.columns.values() if it.type.is_dictionary)
                resident += _POOLED_COPIES * encoded + (count + part.cells // self.to) * INDEX_BYTES
                self.require_room(resident, "the buffer", run, "--buffer-rows")
                made += part.cells * self._cell_bytes(part)
                buffer.add(part)
                if (rows := rows + count) == self.buffer_rows:
                    yield from self._emptying(buffer, made, run)
                    buffer, rows, resident, made = Buffer(run), 0, 0, 0
        if rows:
            yield from self._emptying(buffer, made, run)

    def _emptying(self, buffer: Buffer, made: int, run: Run) -> Iterator[RegroupTask | Counters]:
        """A task takes the rows that start in a range of the packed cells, which needs no fit to be known yet."""
        offsets, cell_bytes = buffer.close(), max(1, -(-made // (buffer.cells or 1)))
        kept = int(self._kept(np.diff(offsets)).sum())
        row_bytes = self.require_room(min(self.to, kept) * cell_bytes, "a row", run)
        yield self._counters(buffer.cells, kept)
        fit = _once(functools.partial(self._fit, offsets))

        def make(device: Device, first: int, stop: int) -> Chunk:
            own = fit().rows_starting(first, stop)
            return self._rows(device, buffer.pieces(device, own.starts, own.ends), own)

        each = cell_bytes + len(offsets) * INDEX_BYTES // (kept or 1)
        step = max(self.to, run.resources.chunk_bytes // each)
        for first in range(0, kept, step):
            stop = min(first + step, kept)
            # A task also holds its part of the buffer.
            yield RegroupTask(make, first, stop, max(row_bytes, (stop - first) * (each + cell_bytes)))

    def _kept(self, lengths: HostArray) -> HostArray:
        if self.overflow == "split":
            return lengths
        return np.where(lengths > self.to, self.to if self.overflow == "truncate" else 0, lengths)

    def _fit(self, offsets: HostArray) -> _Fit:
        """Each `buffer_rows` of the rows are packed by themselves."""
        counts = -(-self._kept(np.diff(offsets)) // self.to)
        starts, ends, rows = Cutting(Rule.ALL_WINDOWS, self.to, self.to).cut(HOST, offsets, counts)
        lengths = ends - starts
        buffers = np.searchsorted(rows, np.arange(0, len(counts) + self.buffer_rows, self.buffer_rows))
        order, first_pieces = best_fit(lengths, buffers, self.to)
        return _Fit(starts[order], ends[order], first_pieces, offsets_of(lengths[order])[first_pieces])

    def _rows(self, device: Device, cells: Mapping[str, Column], fit: _Fit) -> Chunk:
        seams = positions = None
        if self._needs_seams:
            seams = Seams(device.put(offsets_of(fit.ends - fit.starts)), fit.first_pieces)
        if seams and self.positions_as in self.needed_after:
            positions = positions_in(device, seams.edges, int(fit.offsets[-1]))
        return self._chunk(device, cells, fit.offsets, seams, positions)


def _once(compute: Callable[[], _Fit]) -> Callable[[], _Fit]:
    """Threads that ask meanwhile wait for the first one's answer."""
    cached, lock = functools.cache(compute), threading.Lock()

    def answer() -> _Fit:
        with lock:
            return cached()

    return answer
