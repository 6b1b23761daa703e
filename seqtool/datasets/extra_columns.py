"""--with: columns from .npy files, set beside those of the input's files."""

import contextlib
import sys
from collections.abc import Generator, Sequence
from typing import Self

from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, Column
from seqtool.data.from_arrow import arrow_column
from seqtool.datasets.file_input import FileInput
from seqtool.datasets.inputs import InputOptions, InputSplit
from seqtool.errors import DataError, UsageError
from seqtool.formats.arrays.npy import npy_at
from seqtool.formats.arrays.stored import StoredArray
from seqtool.runtime.resources import Resources
from seqtool.storage.source import reading


class WithColumns(FileInput):
    def __init__(
        self, paths: Sequence[str], options: InputOptions, rereadable: bool, resources: Resources | None
    ) -> None:
        super().__init__(paths, options, rereadable, resources)
        self._first_row = options.extra_rows[0] if options.extra_rows else 0
        self._whole_rows = options.extra_rows[1] if options.extra_rows else None
        self._spans = [range(self._first_row, sys.maxsize)]  # the arrays' rows that go with the files', in turn
        self._is_whole = options.extra_rows is None
        self._arrays: dict[str, StoredArray] = {}
        for name, path in options.extra_columns:
            if name in self.schema.types:
                raise UsageError(f"--with adds a column {name!r}, which exists already", hint="Give it another name.")
            self._arrays[name] = npy_at(path)
            self.schema.types[name] = self._arrays[name].column_type
        rows = self.rows if self._is_whole else self._whole_rows
        if rows is not None:
            self._check_rows(rows, is_all=True)

    def chunks(
        self, names: Sequence[str], resources: Resources, limit: int | None = None
    ) -> Generator[Chunk, None, None]:
        added = [name for name in names if name in self._arrays]
        step = max(1, resources.chunk_bytes // max(1, sum(self._arrays[name].row_bytes for name in added)))
        spans, span = iter(self._spans), range(0)
        own = [name for name in names if name not in added]
        with contextlib.closing(super().chunks(own, resources, limit)) as chunks:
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
        splits = super().input_splits(nbytes)
        if any(own.stop is None for own in splits):
            hint = "Convert the input to Parquet first."
            raise UsageError("--with cannot be matched to parts of a stream, whose rows are not counted yet", hint=hint)
        if self._whole_rows is None:
            self._check_rows(sum((own.stop or 0) - own.start for own in splits), is_all=True)
        return splits

    def only(self, splits: Sequence[InputSplit]) -> Self:
        twin = super().only(splits)
        twin._is_whole, twin._spans = False, []
        for own in splits:
            assert own.stop is not None and own.rows_before_file is not None, "`input_splits` refuses streams"
            first = self._first_row + own.rows_before_file
            twin._spans.append(range(first + own.start, first + own.stop))
        return twin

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
