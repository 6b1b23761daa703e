"""From columns, chunks and schemas to their Arrow counterparts."""

import math

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_layouts import conform
from seqtool.data.arrow_metadata import schema_metadata, written_field
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, ArrowColumn, Column, HostArray
from seqtool.data.types import Schema


def as_arrow(column: AnyColumn) -> pa.Array:
    """Return a column on the host as an array of `column.type.arrow`, which shares its values where it can."""
    kind = column.type
    if isinstance(column, ArrowColumn):
        return conform(column.array, kind.arrow)
    if column.offsets is None:
        return _elements(column, column.null_rows)
    if kind.length is None:
        return buffers.list_array(kind.arrow, column.offsets, _cells(column), column.null_rows)
    cells = _cells(_with_cells_in_null_rows(column, kind.length))
    return buffers.fixed_list_array(kind.length, column.rows, cells, column.null_rows)


def arrow_schema(schema: Schema) -> pa.Schema:
    """Return the schema in plain types. `SourceTypes` has the one that is written."""
    fields = []
    for name, kind in schema.types.items():
        source = schema.untouched.get(name)
        fields.append(
            pa.field(name, kind.arrow) if source is None else written_field(source, kind.arrow).with_name(name)
        )
    return pa.schema(fields, schema_metadata(schema) or None)


def record_batch(chunk: Chunk, arrow_schema: pa.Schema) -> pa.RecordBatch:
    if not arrow_schema.names:
        # Only a struct can say how many rows there are without a column.
        rows = buffers.struct_array(pa.struct([]), chunk.rows, [])
        return pa.RecordBatch.from_struct_array(rows).replace_schema_metadata(arrow_schema.metadata)
    arrays = [as_arrow(chunk.columns[name]) for name in arrow_schema.names]
    return pa.RecordBatch.from_arrays(arrays, schema=arrow_schema)


def _elements(column: Column, nulls: HostArray | None) -> pa.Array:
    element = column.type.element
    if not column.type.is_dictionary:
        return buffers.flat_array(element, column.values, nulls)
    dictionary = pa.nulls(0, element) if column.dictionary is None else conform(column.dictionary, element)
    return buffers.take(dictionary, column.values, nulls)


def _cells(column: Column) -> pa.Array:
    depths, shape = column.nulls, column.values.shape
    array = _elements(column, None if depths is None else depths != 0)
    for depth in reversed(range(1, len(shape))):
        entries, nulls = math.prod(shape[:depth]), None
        if depths is not None and depths.size:
            nulls = ((depths != 0) & (depths <= depth)).reshape(entries, -1).all(axis=1)
        array = buffers.fixed_list_array(shape[depth], entries, array, nulls)
    return array


def _with_cells_in_null_rows(column: Column, length: int) -> Column:
    """Give each null row `length` cells, as an Arrow fixed-size list stores them."""
    if column.null_rows is None or not column.null_rows.any():
        return column
    is_real = np.repeat(~column.null_rows, length)
    values = np.zeros((len(is_real), *column.type.cell_shape), column.values.dtype)
    values[is_real] = column.values
    if column.nulls is None and not column.type.is_dictionary:
        return column._replace(values=values)
    depths = np.ones(values.shape, np.uint8)
    depths[is_real] = 0 if column.nulls is None else column.nulls
    return column._replace(values=values, nulls=depths)
