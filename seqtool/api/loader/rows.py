"""A source's rows, any of which can be read without the others."""

import base64
import bisect
import functools
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.api.loader.buffers import OPEN_FILES, Buffer, Extent, File
from seqtool.api.loader.cache import Entry, digest
from seqtool.api.loader.columns import ColumnReader
from seqtool.data.chunk import Chunk
from seqtool.data.column import HostArray
from seqtool.data.from_arrow import column_type
from seqtool.data.types import Schema
from seqtool.runtime.buffers import BufferPool

# The buffer with each row's number in its file, where rows were dropped in reading.
FILE_ROWS = "file_rows"


def spelled_schema(schema: Schema) -> str:
    fields = [(name, kind.arrow) for name, kind in schema.types.items()]
    return base64.b64encode(pa.schema(fields, schema.metadata).serialize()).decode()


class StoredRows:
    """The rows of an entry, whose facts are

    rows      their number
    schema    as `spelled_schema` has it
    files     for each file with rows: the number of its first row, and its name
    in_place  for each buffer that stays in the source: the path, offset and size of its extents
    """

    def __init__(self, entry: Entry) -> None:
        facts = entry.facts
        stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(facts["schema"])))
        self.schema = Schema({field.name: column_type(field.type) for field in stored}, stored.metadata or {}, {})
        self.count: int = facts["rows"]
        self._files: list[tuple[int, str | None]] = facts["files"]
        self._buffers = entry.buffers | {name: _in_place(extents) for name, extents in facts["in_place"].items()}
        self.nbytes = sum(buffer.size for buffer in self._buffers.values())
        kinds = list(enumerate(self.schema.types.items()))
        self._columns = {name: ColumnReader(number, kind, self._buffers) for number, (name, kind) in kinds}
        # The offsets of each sequence whose length varies.
        self.ragged = {
            name: self._buffers[f"{number}.offsets"]
            for number, (name, kind) in kinds
            if kind.is_sequence and kind.length is None and self.count
        }

    def take(self, rows: HostArray, pool: BufferPool) -> Chunk:
        return Chunk({name: column.take(rows, pool) for name, column in self._columns.items()}, len(rows))

    def place(self, row: int) -> dict[str, Any]:
        """Return the file that a row came from, and its number there."""
        first, path = self._files[bisect.bisect_right(self._files, row, key=lambda file: file[0]) - 1]
        numbers = self._buffers.get(FILE_ROWS)
        return {"path": path, "row": row - first if numbers is None else int(numbers.numbers(np.array([row]))[0])}

    @functools.cached_property
    def identity(self) -> str:
        """A digest of the columns and their values, which is the same wherever the files lie."""
        checksums = {name: buffer.checksum for name, buffer in self._buffers.items() if name != FILE_ROWS}
        return digest([self.count, list(self.schema.types), checksums])


def _in_place(extents: list[tuple[str, int, int]]) -> Buffer:
    return Buffer([Extent(File(path, number < OPEN_FILES), *span) for number, (path, *span) in enumerate(extents)])
