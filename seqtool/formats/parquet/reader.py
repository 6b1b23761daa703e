"""Reads Parquet with pyarrow: row groups side by side, small ones together, and a huge one bit by bit."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa

# `pyarrow.parquet` exports the same class, but also loads every remote file system: a fifth of a small job's time.
from pyarrow._parquet import ParquetReader as Decoder

from seqtool.formats.parquet.old_pyarrow import footer_without_arrow_schema, needs_plain_lists
from seqtool.formats.reader import Batch, Piece, Reader, Request
from seqtool.formats.source import Source, cut_short

READ_BUFFER_BYTES = 1 << 20
# A larger row group is streamed even where memory would hold it, since nothing else starts until it is decoded.
MAX_WHOLE_GROUP_BYTES = 512 << 20
VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}


class _Groups(NamedTuple):
    """Consecutive row groups."""

    indices: list[int]
    rows: int
    nbytes: int


class ParquetReader(Reader):
    kind = "Parquet"

    def __init__(self, source: Source) -> None:
        super().__init__(source.name, source.size)
        self._source = source
        if source.size < 12 or source.read_at(source.size - 4, 4) != b"PAR1":
            raise cut_short("the Parquet footer is missing")
        with source.open() as file:
            decoder = _decoder(file)
            self.schema = decoder.schema_arrow
            self.rows = sum(decoder.metadata.row_group(index).num_rows for index in range(decoder.num_row_groups))

    def pieces(self, request: Request) -> Iterator[Piece]:
        resources, left = request.resources, request.limit
        with self._source.open() as file:
            decoder = _decoder(file)
            footer = decoder.metadata
            if needs_plain_lists([self.schema.field(name).type for name in request.types]):
                footer = _decoder(footer_without_arrow_schema(self._source)).metadata
            leaves = [index for index, path in enumerate(decoder.column_paths) if path[0] in request.types]
            for groups in _gathered(decoder, leaves, resources.chunk_bytes, left):
                batches = self._decode(footer, groups, leaves, resources.chunk_bytes, left or groups.rows)
                if left is not None:
                    left -= groups.rows
                if not leaves:
                    yield Piece(groups.rows, 0, Batch({}, groups.rows).ready)
                elif (left or 0) < 0 or groups.nbytes > min(resources.share // 2, MAX_WHOLE_GROUP_BYTES):
                    for batch in batches:
                        yield Piece(batch.rows, sum(part.nbytes for part in batch.columns.values()), batch.ready)
                else:
                    yield Piece(groups.rows, groups.nbytes, partial(list, batches))

    def _decode(
        self, footer: "pa.FileMetaData", groups: _Groups, leaves: list[int], nbytes: int, max_rows: int
    ) -> Iterator[Batch]:
        """Batches of about `nbytes`."""
        rows = min(max_rows, groups.rows // -(-groups.nbytes // nbytes) + 1)
        found = 0
        with self._source.open() as file:
            decoder = _decoder(file, footer)
            for batch in decoder.iter_batches(rows, groups.indices, leaves, use_threads=False):
                found += batch.num_rows
                # In a file sorted by length the rows here may be far above the mean.
                decoder.set_batch_size(min(rows, batch.num_rows * nbytes // max(1, batch.nbytes) + 1))
                yield Batch.of_arrow(batch)
        if found != groups.rows:
            raise pa.ArrowInvalid(f"{groups.rows} rows are declared from row group {groups.indices[0]}, {found} stored")


def _decoder(file: pa.NativeFile, footer: "pa.FileMetaData | None" = None) -> Decoder:
    decoder = Decoder()
    decoder.open(
        file, metadata=footer, buffer_size=READ_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )
    return decoder


def _gathered(decoder: Decoder, leaves: list[int], nbytes: int, limit: int | None) -> Iterator[_Groups]:
    """The row groups that hold the first `limit` rows, joined while they stay within `nbytes`."""
    run, seen = _Groups([], 0, 0), 0
    for index in range(decoder.num_row_groups):
        group = decoder.metadata.row_group(index)
        if limit is not None and seen >= limit:
            break
        if group.num_rows <= 0:
            continue
        # `group.column` aborts the process where the metadata is damaged. Asking for no rows raises an error instead.
        if leaves:
            next(decoder.iter_batches(0, [index], leaves, use_threads=False), None)
        size = 8 * group.num_rows + sum(_decoded_bytes(group.column(leaf)) for leaf in leaves)
        if run.indices and run.nbytes + size > nbytes:
            yield run
            run = _Groups([], 0, 0)
        run.indices.append(index)
        run, seen = _Groups(run.indices, run.rows + group.num_rows, run.nbytes + size), seen + group.num_rows
    if run.indices:
        yield run


def _decoded_bytes(column: "pa.ColumnChunkMetaData") -> int:
    """An estimate, which is low for long strings that repeat."""
    return int(max(column.total_uncompressed_size, column.num_values * VALUE_BYTES.get(column.physical_type, 8)))
