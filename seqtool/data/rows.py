"""Picks and joins the rows of chunks on the host. The results have no origins."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, ArrowColumn, Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.to_arrow import as_arrow


def taken_rows(chunk: Chunk, rows: HostArray) -> Chunk:
    """Return a copy of the rows at these int64 positions."""
    columns: dict[str, AnyColumn] = {}
    for name, column in chunk.columns.items():
        if column.type.is_scalar:
            kind, values, _, null_rows, *_ = as_column(column)
            columns[name] = Column(kind, values.take(rows), None, None if null_rows is None else null_rows.take(rows))
        else:
            columns[name] = ArrowColumn(column.type, arrow_buffers.take(as_arrow(column), rows))
    return Chunk(columns, len(rows))


def joined_chunks(chunks: Sequence[Chunk]) -> Chunk:
    """Return the rows of one chunk after those of another."""
    if len(chunks) == 1:
        return Chunk(chunks[0].columns, chunks[0].rows)
    columns = {name: _joined([chunk.columns[name] for chunk in chunks]) for name in chunks[0].columns}
    return Chunk(columns, sum(chunk.rows for chunk in chunks))


def joined_null_rows(columns: Sequence[Column]) -> HostArray | None:
    if all(column.null_rows is None for column in columns):
        return None
    masks = [np.zeros(column.rows, np.bool_) if column.null_rows is None else column.null_rows for column in columns]
    return np.concatenate(masks)


def _joined(parts: Sequence[AnyColumn]) -> AnyColumn:
    kind = parts[0].type
    if not kind.is_scalar:
        return ArrowColumn(kind, pa.concat_arrays([as_arrow(part) for part in parts]))
    columns = [as_column(part) for part in parts]
    return Column(kind, np.concatenate([column.values for column in columns]), None, joined_null_rows(columns))
