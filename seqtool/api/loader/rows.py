"""A source's rows, any of which can be read without the others."""

import base64
import bisect
import contextlib
import functools
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.api.loader.buffers import OPEN_FILES, Buffer, Extent, File
from seqtool.api.loader.cache import Cache, Entry, Scratch, digest
from seqtool.api.loader.columns import ColumnReader
from seqtool.data.chunk import Chunk
from seqtool.data.column import HostArray
from seqtool.data.from_arrow import column_type
from seqtool.data.types import Schema
from seqtool.errors import RunError, UsageError
from seqtool.runtime.buffers import BufferPool

# The buffer with each row's number in its file, where rows were dropped in reading.
FILE_ROWS = "file_rows"
# The checksums of more bytes in place are kept in the cache.
QUICKLY_CHECKED_BYTES = 8 << 20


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

    def __init__(self, entry: Entry, cache: Cache | Scratch) -> None:
        facts, self._cache = entry.facts, cache
        stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(facts["schema"])))
        self.schema = Schema({field.name: column_type(field.type) for field in stored}, stored.metadata or {}, {})
        self.count: int = facts["rows"]
        self._files: list[tuple[int, str | None]] = facts["files"]
        self._in_place = {name: _in_place(extents) for name, extents in facts["in_place"].items()}
        self._buffers = entry.buffers | self._in_place
        self._checksums = {name: buffer.checksum for name, buffer in entry.buffers.items() if name != FILE_ROWS}
        # Tells sources apart without reading them.
        self.label = digest([self.count, list(self.schema.types), self._checksums, facts["in_place"]])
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
        return digest([self.count, list(self.schema.types), self._checksums | self._checksums_in_place()])

    def _checksums_in_place(self) -> dict[str, int]:
        @functools.cache
        def read() -> dict[str, int]:
            return {name: buffer.read_checksum() for name, buffer in self._in_place.items()}

        if sum(buffer.size for buffer in self._in_place.values()) > QUICKLY_CHECKED_BYTES:
            # A cache that cannot be used must not end a job at its first checkpoint.
            with contextlib.suppress(RunError, UsageError):
                return self._cache.entry("checksums", lambda _: read()).facts
        return read()


def _in_place(extents: list[tuple[str, int, int]]) -> Buffer:
    return Buffer([Extent(File(path, number < OPEN_FILES), *span) for number, (path, *span) in enumerate(extents)])
