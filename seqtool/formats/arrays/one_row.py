"""--npy-as row: a file's arrays as one row."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from seqtool.data.limits import check_held_whole
from seqtool.data.types import MAX_ROW_CELLS, ColumnType
from seqtool.errors import DataError
from seqtool.formats.arrays.stored import StoredArray
from seqtool.formats.reader import Batch, Piece, Reader, Request
from seqtool.storage.source import Source


class OneRowReader(Reader):
    """Each array is a sequence, with a cell for each entry along its first axis. A single value stays one."""

    rows = 1

    def __init__(self, kind: str, source: Source, arrays: Mapping[str, StoredArray | DataError]) -> None:
        super().__init__(source.name, source.size)
        self.kind = kind
        self._arrays = {name: array for name, array in arrays.items() if isinstance(array, StoredArray)}
        self.faults = {name: error for name, error in arrays.items() if isinstance(error, DataError)}
        fields = {name: pa.field(name, _type(own).arrow, metadata=own.metadata) for name, own in self._arrays.items()}
        self.schema = pa.schema([fields.get(name, pa.field(name, pa.null())) for name in arrays])

    def pieces(self, request: Request) -> Iterator[Piece]:
        arrays = {name: self._arrays[name] for name in request.types}
        for name in (name for name, array in arrays.items() if array.rows > MAX_ROW_CELLS):
            raise DataError(f"a row may have at most {MAX_ROW_CELLS:,} cells", hint="Leave out --npy-as.", column=name)
        nbytes = sum(array.rows * array.row_bytes for array in arrays.values())
        check_held_whole("the row", nbytes, request.resources.memory, 0)
        yield Piece(1, nbytes, partial(_load, arrays))


def _type(array: StoredArray) -> ColumnType:
    return array.column_type if array.is_single else array.cut_type


def _load(arrays: Mapping[str, StoredArray]) -> list[Batch]:
    columns = {
        name: array.as_column(
            array.read(0, array.rows), None if array.is_single else np.array([0, array.rows], np.int64)
        )
        for name, array in arrays.items()
    }
    return [Batch(columns, 1)]
