"""The sizes past which data is refused. docs/reliability.md lists them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from seqtool.data.arrow_buffers import child_types
from seqtool.data.column import ArrowColumn, Column
from seqtool.data.from_arrow import row_offsets
from seqtool.data.types import MAX_ROW_CELLS, ColumnType
from seqtool.errors import DataError, RunError

# A GPU moves a cell with 32-bit arithmetic on its bytes, and a fill is one whole cell.
MAX_CELL_BYTES = 256 << 20
# Parquet spends two levels on a list, and pyarrow reads 100.
MAX_NESTING = 48
# What cannot be cut is held whatever the budget, up to this size.
ALWAYS_HELD_BYTES = 32 << 20


def nesting_excess(kind: pa.DataType) -> str | None:
    """Return the cause if a type nests too deeply. It walks level by level, so no depth exhausts the stack."""
    level = [kind]
    for _ in range(MAX_NESTING + 1):
        level = [child for parent in level for child in child_types(_stored(parent))]
        if not level:
            return None
    return f"its type nests deeper than {MAX_NESTING} levels"


def type_excess(kind: ColumnType) -> str | None:
    """Return why no column can have this type, or None if one can."""
    if kind.cell_bytes > MAX_CELL_BYTES:
        return f"a cell of {kind} has {kind.cell_bytes:,} bytes, and the limit is {MAX_CELL_BYTES >> 20} MiB"
    return nesting_excess(kind.arrow)


def check_row_lengths(columns: Mapping[str, object], first_row: int = 0) -> None:
    """Raise DataError if a row has too many cells."""
    for name, column in columns.items():
        if isinstance(column, Column) and column.offsets is not None:
            cells = len(column.values)
        elif isinstance(column, ArrowColumn) and column.type.is_sequence:
            cells = len(column.array.values)
        else:
            continue
        if cells <= MAX_ROW_CELLS:
            continue
        lengths = np.diff(row_offsets(column))
        if lengths.max(initial=0) > MAX_ROW_CELLS:
            row = int(np.argmax(lengths > MAX_ROW_CELLS))
            cause = f"a row can have at most {MAX_ROW_CELLS} cells, and this has {lengths[row]}"
            raise DataError(cause, row=first_row + row, column=name)


def check_held_whole(what: str, nbytes: int, memory: int, row: int | None = None) -> None:
    """Raise RunError if something that cannot be cut exceeds the memory. Call it before allocating."""
    if nbytes > max(memory, ALWAYS_HELD_BYTES):
        cause = f"{what} needs {nbytes:,} bytes, and the memory budget is {memory:,}"
        raise RunError(cause, hint="If the file is sound, raise --memory.", row=row)


def _stored(kind: pa.DataType) -> pa.DataType:
    while isinstance(kind, pa.BaseExtensionType | pa.DictionaryType):
        kind = kind.value_type if isinstance(kind, pa.DictionaryType) else kind.storage_type
    return kind
