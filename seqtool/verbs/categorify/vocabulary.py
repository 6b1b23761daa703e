"""The vocabulary: a table of `value`, `id` and `count`, which is a stored format."""

import numpy as np
import pyarrow as pa

from seqtool.data.column import AnyColumn, Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.types import ColumnType, Schema

VALUE, ID, COUNT = "value", "id", "count"
# 0 is left for padding.
UNKNOWN, FIRST_ID, MAX_ID = 1, 2, 2**31 - 1
INT32, INT64 = ColumnType(pa.int32()), ColumnType(pa.int64())


def vocabulary_schema(element: pa.DataType) -> Schema:
    return Schema({VALUE: ColumnType(element), ID: INT32, COUNT: INT64}, {}, {})


def id_type(kind: ColumnType) -> ColumnType:
    return kind._replace(element=pa.int32())


def like(column: AnyColumn, ids: HostArray) -> Column:
    """Return flat int32 ids in the rows and shape of a host column. Only a sequence's null rows stay null."""
    kind, values, offsets, null_rows, *_ = as_column(column)
    if offsets is None:
        return Column(INT32, ids)
    return Column(id_type(kind), ids.reshape(values.shape), np.array(offsets), null_rows)
