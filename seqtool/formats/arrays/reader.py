"""Named arrays as a table: each along its first axis, or cut into rows by lengths."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from seqtool.data.column import HostArray, offsets_of
from seqtool.data.limits import check_held_whole
from seqtool.data.types import ColumnType
from seqtool.errors import DataError
from seqtool.formats.arrays.row_cuts import Lengths
from seqtool.formats.arrays.stored import StoredArray
from seqtool.formats.reader import LEAVE_OUT, Batch, InPlace, Piece, Reader, Request
from seqtool.storage.source import Source

ONLY_COLUMN = "values"


class ArrayReader(Reader):
    rows: int
    takes_cuts = True

    def __init__(
        self, kind: str, source: Source, arrays: Mapping[str, StoredArray | DataError], lengths: Lengths | None
    ) -> None:
        """Make a table of the arrays. One that cannot be read is given as the reason for that."""
        super().__init__(source.name, source.size)
        self.kind = kind
        self.arrays = {name: array for name, array in arrays.items() if isinstance(array, StoredArray)}
        self._lengths = lengths
        self._cut = {name for name, array in self.arrays.items() if lengths and array.rows == lengths.total}
        faults = {name: error for name, error in arrays.items() if isinstance(error, DataError)}
        if not self.arrays:
            raise next(iter(faults.values()), DataError("it holds no array of values"))
        if lengths and not self._cut:
            sizes = ", ".join(f"{name!r} has {array.rows}" for name, array in self.arrays.items())
            raise DataError(f"{lengths.summary}, but no array has that many values: {sizes}")
        self.rows = lengths.rows if lengths else next(iter(self.arrays.values())).rows
        self.faults = faults
        self.schema = pa.schema([self._field(name) for name in arrays])

    def _field(self, name: str) -> pa.Field:
        if (array := self.arrays.get(name)) is None:
            return pa.field(name, pa.null())
        kind = array.cut_type if name in self._cut else array.column_type
        return pa.field(name, kind.arrow, metadata=array.metadata)

    def boundaries(self) -> range | None:
        arrays = self.arrays.values()
        if not all(array.is_seekable for array in arrays) or (self._lengths and not self._lengths.is_seekable):
            return None
        return range(self.rows + 1)

    def in_place(self, name: str, kind: ColumnType) -> InPlace | None:
        array, is_cut = self.arrays.get(name), name in self._cut
        if array is None or kind != (array.cut_type if is_cut else array.column_type) or not (place := array.place()):
            return None
        return InPlace(*place, self.rows, self._lengths if is_cut else None)

    def pieces(self, request: Request) -> Iterator[Piece]:
        arrays = {name: self.arrays[name] for name in request.types}
        rows = self._rows_of(arrays)
        cell_bytes = sum(array.row_bytes for name, array in arrays.items() if name in self._cut)
        row_bytes = 8 + sum(array.row_bytes for name, array in arrays.items() if name not in self._cut)
        wanted = range(request.start, rows if request.limit is None else min(rows, request.limit))
        row = request.start
        cell = self._lengths.cells_before(row) if self._lengths else 0
        for count, offsets in self._runs(wanted, row_bytes, cell_bytes, request.resources.chunk_bytes):
            cells = 0 if offsets is None else int(offsets[-1])
            nbytes, reads = count * row_bytes + cells * cell_bytes, {}
            check_held_whole("the row", nbytes, request.resources.memory, row)
            for name, array in arrays.items():
                start, stop = (cell, cell + cells) if name in self._cut else (row, row + count)
                reads[name] = array.defer(start, stop, request.resources.input_buffers)
            yield Piece(count, nbytes, partial(self._load, reads, count, offsets))
            row, cell = row + count, cell + cells

    def _load(self, reads: dict[str, Callable[[], HostArray]], rows: int, offsets: HostArray | None) -> list[Batch]:
        columns = {
            name: self.arrays[name].as_column(read(), offsets if name in self._cut else None)
            for name, read in reads.items()
        }
        return [Batch(columns, rows)]

    def _rows_of(self, arrays: Mapping[str, StoredArray]) -> int:
        """Return the row count, on which only the arrays that are read have to agree."""
        plain = {name: array.rows for name, array in arrays.items() if name not in self._cut}
        rows = self.rows if self._lengths else next(iter(plain.values()), self.rows)
        for name, count in plain.items():
            if count != rows and self._lengths:
                cause = f"it has {count} entries, but there are {rows} rows and {self._lengths.summary}"
                raise DataError(cause, hint=f"{LEAVE_OUT}.", column=name)
            if count != rows:
                hint = f"If these are flat values and their lengths, use --lengths-from or --offsets-from. {LEAVE_OUT}."
                raise DataError(f"it has {count} rows, but {next(iter(plain))!r} has {rows}", hint=hint, column=name)
        return rows

    def _runs(
        self, rows: range, row_bytes: int, cell_bytes: int, nbytes: int
    ) -> Iterator[tuple[int, HostArray | None]]:
        """Cut the rows into runs of about `nbytes`. Yield each one's row count, and its offsets if it is ragged."""
        if self._lengths is None:
            step = max(1, nbytes // row_bytes)
            yield from ((min(step, rows.stop - start), None) for start in rows[::step])
            return
        for block in self._lengths.blocks(rows.start, rows.stop):
            start = 0
            ends = offsets_of(block * cell_bytes + row_bytes)
            while start < len(block):
                stop = max(start + 1, int(np.searchsorted(ends, ends[start] + nbytes, side="right")) - 1)
                yield stop - start, offsets_of(block[start:stop])
                start = stop
