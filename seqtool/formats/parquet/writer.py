"""Writes Parquet with pyarrow, in row groups whose size does not depend on the chunks'."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from seqtool.data.chunk import Chunk
from seqtool.data.to_arrow import arrow_schema, record_batch
from seqtool.errors import DataError, UsageError
from seqtool.formats.commit import Commit
from seqtool.formats.splitting import split
from seqtool.formats.writer import Target, Writer
from seqtool.runtime.resources import Resources

# Small enough that a reader has groups for all its threads, and large enough for a dictionary to pay.
ROW_GROUP_BYTES = 32 << 20
# Chunks join a row group in parts of this fraction of it, which is how near it comes to its size.
PARTS_IN_GROUP = 8
# A batch costs kilobytes beside its data, so a run of this many small ones is joined while it waits.
JOINED_BATCHES = 256
SMALL_BATCH_BYTES = 64 << 10


class ParquetWriter(Writer[list[pa.RecordBatch]]):
    kind = "Parquet"
    compressions = ("snappy", "zstd", "lz4", "gzip", "none")
    has_row_groups = True

    @classmethod
    def check(cls, target: Target) -> None:
        if not target.schema.types:
            raise UsageError("Parquet cannot hold rows without a column", path=target.path)
        for name, kind in target.schema.types.items():
            if 0 in (kind.length, *kind.cell_shape) or (kind.is_pooled and not _is_storable(kind.arrow)):
                hint = "Write .arrow, or leave the column out with --drop."
                raise UsageError(f"Parquet cannot hold the type {kind}", hint=hint, path=target.path, column=name)

    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None:
        self._schema = arrow_schema(target.schema)
        self._group_bytes = target.row_group_size or max(1, min(ROW_GROUP_BYTES, resources.share // 2))
        self._encoder = _encoder(commit.create(target.path), self._schema, target.compression or "snappy")
        self._pending: list[pa.RecordBatch] = []
        self._pending_bytes = 0
        self._small_run = 0

    def encode(self, chunk: Chunk) -> Callable[[], list[pa.RecordBatch]]:
        part_bytes = max(1, self._group_bytes // PARTS_IN_GROUP)
        return lambda: [record_batch(part, self._schema) for part in split(chunk, part_bytes)]

    def append(self, encoded: list[pa.RecordBatch]) -> None:
        for batch in encoded:
            if self._pending_bytes + (size := batch.nbytes) > self._group_bytes:
                self._write_group()
            self._pending.append(batch)
            self._pending_bytes += size
            self._small_run = self._small_run + 1 if size < SMALL_BATCH_BYTES else 0
            if self._small_run == JOINED_BATCHES:
                self._pending[-JOINED_BATCHES:] = [pa.concat_batches(self._pending[-JOINED_BATCHES:])]
                self._small_run = 0

    def finish(self) -> None:
        self._write_group()
        self._encoder.close()

    def _write_group(self) -> None:
        if self._pending:
            table = pa.Table.from_batches(self._pending)
            self._pending, self._pending_bytes, self._small_run = [], 0, 0
            try:
                self._encoder.write_table(table, row_group_size=len(table))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise DataError(f"Parquet cannot hold a value: {error}", hint="Write .arrow instead.") from None


def _encoder(sink: Any, schema: pa.Schema, compression: str) -> pq.ParquetWriter:
    return pq.ParquetWriter(sink, schema, compression=compression, write_page_checksum=True)


def _is_storable(kind: pa.DataType) -> bool:
    try:
        _encoder(pa.MockOutputStream(), pa.schema([("column", kind)]), "none").close()
    except (pa.ArrowException, OSError):
        return False
    return True
