"""About how many bytes rows and cells take once they are written out, strings and structs included."""

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers
from seqtool.data.column import AnyColumn, Column, HostArray
from seqtool.data.from_arrow import row_offsets
from seqtool.data.to_arrow import as_arrow


def mean_cell_bytes(column: Column) -> int:
    kind, dictionary = column.type, column.dictionary
    encoded = (
        kind.cell_elements * dictionary.nbytes // len(dictionary) if dictionary is not None and len(dictionary) else 0
    )
    return int(kind.cell_bytes + encoded + kind.cell_elements * (column.nulls is not None))


def row_bytes(column: AnyColumn) -> HostArray:
    """Estimate the bytes of each row of a column on the host."""
    kind = column.type
    if kind.is_dictionary:
        return np.diff(_bytes_before(as_arrow(column)))
    if kind.is_sequence:
        return np.asarray(np.diff(row_offsets(column)) * kind.cell_bytes + 8)
    return np.full(column.rows, kind.cell_bytes)


def _bytes_before(array: pa.Array) -> HostArray:
    """Return a running sum of bytes, from any start: before each item, and after the last."""
    kind, items = array.type, np.arange(len(array) + 1)
    if len(array) == 0:
        return items
    if arrow_buffers.is_any_list(kind) and not arrow_buffers.is_list_view(kind):
        offsets = arrow_buffers.stored_offsets(array)
        return np.asarray(8 * items + _bytes_before(arrow_buffers.spanned_items(array))[offsets - offsets[0]])
    if pa.types.is_struct(kind):
        return sum((_bytes_before(array.field(index)) for index in range(kind.num_fields)), items)
    for kinds, dtype in (((pa.string(), pa.binary()), "i4"), ((pa.large_string(), pa.large_binary()), "i8")):
        if kind in kinds:
            stored = np.frombuffer(array.buffers()[1], dtype, array.offset + len(items))[array.offset :]
            return np.asarray(8 * items + stored)
    return items * -(-int(array.nbytes) // len(array))
