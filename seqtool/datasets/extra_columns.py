"""--with: columns from .npy files, set beside another input's."""

import contextlib
import copy
import sys
from collections.abc import Generator, Mapping, Sequence

from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, Column
from seqtool.data.from_arrow import arrow_column
from seqtool.datasets.inputs import Input, InputSplit
from seqtool.errors import DataError, UsageError
from seqtool.formats.arrays.npy import npy_at
from seqtool.formats.arrays.stored import StoredArray
from seqtool.runtime.resources import Resources
from seqtool.storage.source import reading


class WithColumns(Input):
    def __init__(self, base: Input, columns: Sequence[tuple[str, str]], within: tuple[int, int] | None = None) -> None:
        """Add the arrays to `base`. If that is one file of the input, `within` has its first row and all the rows."""
        self._base = base
        self._first_row = within[0] if within else 0
        self._spans = [range(self._first_row, sys.maxsize)]  # the arrays' rows that go with the base's, in turn
        self._is_whole = within is None
        self._whole_rows = within[1] if within else None
        self._arrays: dict[str, StoredArray] = {}
        types = dict(base.schema.types)
        for name, path in columns:
            if name in types:
                raise UsageError(f"--with adds a column {name!r}, which exists already", hint="Give it another name.")
            self._arrays[name] = npy_at(path)
            types[name] = self._arrays[name].column_type
        self.schema = base.schema._replace(types=types)
        self.rows, self.size, self.description = base.rows, base.size, base.description
        self.kind, self.is_inferred, self.stored_schema = base.kind, base.is_inferred, base.stored_schema
        self.scans = base.scans
        rows = base.rows if self._whole_rows is None else self._whole_rows
        if rows is not None:
            self._check_rows(rows, is_all=True)

    def chunks(
        self, names: Sequence[str], resources: Resources, limit: int | None = None
    ) -> Generator[Chunk, None, None]:
        added = [name for name in names if name in self._arrays]
        step = max(1, resources.chunk_bytes // max(1, sum(self._arrays[name].row_bytes for name in added)))
        spans, span = iter(self._spans), range(0)
        own = [name for name in names if name not in added]
        with contextlib.closing(self._base.chunks(own, resources, limit)) as chunks:
            for chunk in chunks:
                # No chunk has rows of two splits.
                while not span:
                    span = next(spans)
                self._check_rows(span.start + chunk.rows, is_all=False)
                for start in range(0, chunk.rows, step):
                    part = chunk.slice(start, min(start + step, chunk.rows))
                    columns = {name: self._read(name, span.start, span.start + part.rows, resources) for name in added}
                    yield part.with_columns(columns).only(list(names))
                    span = span[part.rows :]
        if self._is_whole and span.start != limit:
            self._check_rows(span.start, is_all=True)

    def input_splits(self, nbytes: int) -> list[InputSplit]:
        splits = self._base.input_splits(nbytes)
        if any(own.stop is None for own in splits):
            hint = "Convert the input to Parquet first."
            raise UsageError("--with cannot be matched to parts of a stream, whose rows are not counted yet", hint=hint)
        if self._whole_rows is None:
            self._check_rows(sum((own.stop or 0) - own.start for own in splits), is_all=True)
        return splits

    def only(self, splits: Sequence[InputSplit]) -> Input:
        twin = copy.copy(self)
        twin._base, twin._is_whole, twin._spans = self._base.only(splits), False, []
        twin.rows, twin.size = twin._base.rows, twin._base.size
        for own in splits:
            assert own.stop is not None and own.rows_before_file is not None, "`input_splits` refuses streams"
            first = self._first_row + own.rows_before_file
            twin._spans.append(range(first + own.start, first + own.stop))
        return twin

    def copying(self, forms: Mapping[str, object]) -> Input:
        twin = copy.copy(self)
        twin._base = self._base.copying(forms)
        return twin

    def integer_bytes(self, names: Sequence[str], resources: Resources) -> int:
        return self._base.integer_bytes([name for name in names if name not in self._arrays], resources)

    def ways(self, names: Sequence[str], resources: Resources, limit: int | None = None) -> dict[str, str]:
        return self._base.ways([name for name in names if name not in self._arrays], resources, limit)

    def _read(self, name: str, start: int, stop: int, resources: Resources) -> AnyColumn:
        array = self._arrays[name]
        with reading(array.name):
            column = array.as_column(array.read(start, stop, resources.buffers))
        return column if isinstance(column, Column) else arrow_column(column)

    def _check_rows(self, rows: int, is_all: bool) -> None:
        for name, array in self._arrays.items():
            if array.rows < rows or (is_all and array.rows > rows):
                cause = f"it has {array.rows} rows, but the input has {rows if is_all else 'more'}"
                raise DataError(cause, hint="--with needs one entry for each row.", path=array.name, column=name)
