"""Chunks in memory as a run's input, and as its output."""

from collections.abc import Generator, Iterable, Sequence
from typing import Any

import pyarrow as pa

from seqtool.data.categories import with_categories
from seqtool.data.chunk import Chunk, Origin, split
from seqtool.data.from_arrow import arrow_column, column_type
from seqtool.data.source_types import SourceTypes
from seqtool.data.types import BFLOAT16, Schema
from seqtool.datasets.inputs import Input
from seqtool.errors import DataError, UsageError
from seqtool.runtime.resources import Resources


def has_bfloat16(chunk: Chunk) -> bool:
    return any(column.type.element is BFLOAT16 for column in chunk.columns.values())


def refuse_bfloat16(chunk: Chunk) -> None:
    """Refuse a chunk for a stream, which may pass through Arrow."""
    if has_bfloat16(chunk):
        cause = "bfloat16 cannot go through a step or option that works on the whole input"
        raise UsageError(cause, hint="View it as int16, or convert it to float32.")


class MemoryInput(Input):
    description = "a table in memory"

    def __init__(self, schema: Schema, chunks: Sequence[Chunk]) -> None:
        self.schema, self.rows, self.size = schema, sum(chunk.rows for chunk in chunks), None
        self._chunks = chunks

    @classmethod
    def of_stream(cls, source: Any) -> "MemoryInput":
        """Return an input that shares the buffers of anything with `__arrow_c_stream__`."""
        try:
            table = source if isinstance(source, pa.Table) else pa.RecordBatchReader.from_stream(source).read_all()
        except pa.ArrowException as error:
            raise DataError(f"the table cannot be read as Arrow: {error}") from error
        repeated = [name for name in table.column_names if table.column_names.count(name) > 1]
        if repeated:
            raise DataError("several columns have this name", column=repeated[0])
        types = {field.name: column_type(field.type) for field in table.schema}
        fields = {field.name: with_categories(field, table[field.name].chunks) for field in table.schema}
        schema = Schema(types, dict(table.schema.metadata or {}), fields)
        chunks, row = [], 0
        for batch in table.to_batches():
            columns = {name: arrow_column(batch.column(name), kind) for name, kind in types.items()}
            chunks.append(Chunk(columns, batch.num_rows, Origin(first_row=row)))
            row += batch.num_rows
        return cls(schema, chunks)

    def chunks(
        self, names: Sequence[str], resources: Resources, limit: int | None = None
    ) -> Generator[Chunk, None, None]:
        for whole in self._chunks:
            rows = whole.rows if limit is None else min(whole.rows, limit - whole.origin.first_row)
            step = resources.chunk_rows or max(rows, 1)
            for start in range(0, rows, step):
                yield from split(whole.only(list(names)).slice(start, min(start + step, rows)), resources.chunk_bytes)


class TableOutput:
    description = "a table in memory"

    def __init__(self) -> None:
        self.schema = Schema({}, {}, {})
        self.table: pa.Table = None

    def for_schema(self, schema: Schema) -> "TableOutput":
        self.schema = schema
        return self

    def write(self, chunks: Iterable[Chunk], resources: Resources) -> int:
        types = SourceTypes(self.schema)
        self.table = pa.Table.from_batches([types.batch(chunk) for chunk in chunks], types.schema)
        return int(self.table.nbytes)
