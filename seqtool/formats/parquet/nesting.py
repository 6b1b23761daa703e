"""Which columns are read and written directly, and what their levels mean."""

import math
from typing import NamedTuple

import numpy as np

from seqtool._native import EMPTY_ROW, IMPOSSIBLE, MAX_LIST_DEPTH, NULL_ROW, VALUE
from seqtool.data.column import HostArray
from seqtool.data.types import ColumnType
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.footer import Form

MAX_CELL_ELEMENTS = 2**31 - 1

# By a dtype's kind and size: the physical type, and its bytes.
STORED_AS = {
    **dict.fromkeys(["i1", "i2", "i4", "u1", "u2", "u4"], (tables.INT32, 4)),
    **dict.fromkeys(["i8", "u8"], (tables.INT64, 8)),
    "f2": (tables.FIXED_BYTES, 2),
    "f4": (tables.FLOAT, 4),
    "f8": (tables.DOUBLE, 8),
}


class NumberLists(NamedTuple):
    """A column of lists of numbers, or of fixed-size tensors of them, as a file stores it."""

    type: ColumnType
    repetitions: tuple[int, ...]
    physical: int
    width: int  # of a stored value

    @classmethod
    def of(cls, kind: ColumnType, form: Form) -> "NumberLists | None":
        stored_as = STORED_AS.get(f"{kind.dtype.kind}{kind.dtype.itemsize}") if kind.is_numeric else None
        is_cell_direct = len(kind.cell_shape) < MAX_LIST_DEPTH and 0 < kind.cell_elements <= MAX_CELL_ELEMENTS
        if stored_as is None or not (kind.is_sequence and is_cell_direct):
            return None
        physical, width = stored_as
        depth = form.repetitions.count(tables.REPEATED)
        fits = (form.physical, form.width or width, depth) == (physical, width, 1 + len(kind.cell_shape))
        is_plain_nest = (
            form.repetitions.count(tables.OPTIONAL) <= depth + 1 and max(form.repetitions) <= tables.REPEATED
        )
        return cls(kind, form.repetitions, physical, width) if fits and is_plain_nest else None

    @property
    def nesting(self) -> HostArray:
        """The meaning of each level, as the struct of kernels/cpu/parquet/nesting.h."""
        meanings, depth = [], 0
        for repetition in self.repetitions:
            if repetition == tables.OPTIONAL:
                meanings.append(depth or NULL_ROW)
            elif repetition == tables.REPEATED:
                # A cell's axes have fixed sizes, so only a row can be empty.
                meanings.append(IMPOSSIBLE if depth else EMPTY_ROW)
                depth += 1
        strides = [0, *(math.prod(self.type.cell_shape[axis:]) for axis in range(depth))]
        padding = [VALUE] * (2 * MAX_LIST_DEPTH + 2 - len(meanings))
        return np.array(
            [depth, len(meanings), *meanings, *padding, *strides, *[0] * (MAX_LIST_DEPTH - depth)], np.int64
        )
