"""--with: columns from .npy files, set beside another input's."""

import contextlib
import copy
from collections.abc import Generator, Mapping, Sequence

from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, Column
from seqtool.data.from_arrow import arrow_column
from seqtool.datasets.inputs import Input
from seqtool.errors import DataError, UsageError
from seqtool.formats.arrays.npy import npy_at
from seqtool.formats.arrays.stored import StoredArray
from seqtool.runtime.resources import Resources
from seqtool.storage.source import reading


class WithColumns(Input):
    def __init__(self, base: Input, columns: Sequence[tuple[str, str]], within: tuple[int, int] | None = None) -> None:
        """Where `base` is one file of the input, `within` gives its first row and the rows of the whole input."""
        self._base = base
        self._first_row = within[0] if within else 0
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
        if (rows := base.rows if self._whole_rows is None else self._whole_rows) is not None:
            self._check_rows(rows, is_all=True)

    def chunks(
        self, names: Sequence[str], resources: Resources, limit: int | None = None
    ) -> Generator[Chunk, None, None]:
        added = [name for name in names if name in self._arrays]
        step = max(1, resources.chunk_bytes // max(1, sum(self._arrays[name].row_bytes for name in added)))
        done = self._first_row
        with contextlib.closing(self._base.chunks([n for n in names if n not in added], resources, limit)) as chunks:
            for chunk in chunks:
                self._check_rows(done + chunk.rows, is_all=False)
                for start in range(0, chunk.rows, step):
                    part = chunk.slice(start, min(start + step, chunk.rows))
                    columns = {name: self._read(name, done, done + part.rows, resources) for name in added}
                    yield part.with_columns(columns).only(list(names))
                    done += part.rows
        if self._whole_rows is None and done != limit:
            self._check_rows(done, is_all=True)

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
