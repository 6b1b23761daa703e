"""Makes any number of rows of each row, in pieces of the usual size."""

import functools
from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.data.column import HostArray, offsets_of
from seqtool.data.from_arrow import as_column, row_offsets
from seqtool.data.sizes import row_bytes
from seqtool.devices.base import Device
from seqtool.stages.base import Run
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import ROWS, Cells, Counters
from seqtool.stages.regroup import Regroup, RegroupTask, output_ranges

# A new row's source row and origin, and its start, end and offset while a column is copied.
_INDEX_BYTES = 48


class RepeatRows(Regroup):
    """Repeats the columns that it does not write. A row that is used no times counts as dropped."""

    size_flag = "--chunk-rows"

    @abstractmethod
    def counts(self, chunk: Chunk) -> HostArray:
        """Return how many rows each row gives. The chunk's offsets are on the host."""

    def written_bytes(self, chunk: Chunk) -> int:
        """Return about how many bytes the written columns have in a new row."""
        return 0

    def written(self, chunk: Chunk, device: Device, first: int, stop: int) -> Chunk:
        """Return the written columns of the new rows [first, stop) of this chunk."""
        return Chunk({}, stop - first)

    @property
    def repeated(self) -> list[str]:
        return [name for name in self.needed_after if name not in self.writes]

    def whole(self, context: ChunkContext) -> Chunk:
        names = list(dict.fromkeys([*self.reads, *self.repeated]))
        chunk = context.finish(names).fetched(context.device.get, names)
        before = offsets_of(self.counts(chunk))
        return self._rows(chunk, before, context.device, 0, int(before[-1]))

    def tasks(self, chunks: Iterator[Chunk], run: Run) -> Iterator[RegroupTask | Counters]:
        for chunk in chunks:
            chunk = self._opened(chunk)
            counts = self.counts(chunk)
            yield {(self.step.number, name): cells for name, cells in self.cells(chunk, counts).items()}
            own = np.full(chunk.rows, self.written_bytes(chunk) + _INDEX_BYTES)
            each = sum((row_bytes(chunk.columns[name]) for name in self.repeated), own)
            before = offsets_of(counts)
            make = functools.partial(self._rows, chunk, before)
            for first, stop, size in output_ranges(before, each, run.resources.chunk_bytes, run.resources.chunk_rows):
                yield RegroupTask(make, first, stop, size)

    def cells(self, chunk: Chunk, counts: HostArray) -> dict[str, Cells]:
        """Count the rows, and the cells of the repeated sequences, or where there are none, of the other columns."""
        is_unused = counts == 0
        rows = Cells(chunk.rows, int(counts.sum()), int(is_unused.sum()))
        sequences = [name for name in self.repeated if chunk.columns[name].type.is_sequence]
        cells = dict.fromkeys([ROWS] if sequences else [ROWS, *self.repeated], rows)
        for name in sequences:
            lengths = np.diff(row_offsets(chunk.columns[name]))
            cells[name] = Cells(int(lengths.sum()), int(lengths @ counts), int(lengths[is_unused].sum()))
        return {name: own for name, own in cells.items() if self.ledger is None or name not in self.ledger.hidden}

    def _opened(self, chunk: Chunk) -> Chunk:
        """Take the columns apart once, and not in each task. Text that repeats is quicker as it is."""
        columns = chunk.columns.items()
        names = [name for name, column in columns if name in self.reads or not column.type.is_dictionary]
        return chunk.with_columns({name: as_column(chunk.columns[name]) for name in names})

    def _rows(self, chunk: Chunk, before: HostArray, device: Device, first: int, stop: int) -> Chunk:
        """Make the new rows [first, stop). `before` has the first of each of the chunk's rows."""
        low = int(np.searchsorted(before[:-1], first, "right")) - 1 if first < stop else 0
        high = int(np.searchsorted(before, stop, "left")) if first < stop else 0
        counts = np.diff(np.clip(before[low : high + 1], first, stop))
        context = ChunkContext(chunk.only(self.repeated).slice(low, high), device)
        context.take_rows(np.repeat(np.arange(high - low), counts), self.repeated)
        context.columns |= self.written(chunk, device, first, stop).columns
        return context.finish(self.needed_after)
