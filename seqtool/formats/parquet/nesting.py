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
        if not is_direct(kind):
            return None
        physical, width = _stored_as(kind)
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


def is_direct(kind: ColumnType) -> bool:
    is_list = kind.is_sequence and len(kind.cell_shape) < MAX_LIST_DEPTH and 0 < kind.cell_elements <= MAX_CELL_ELEMENTS
    return is_list and kind.is_numeric and kind.dtype.kind != "b"


def _stored_as(kind: ColumnType) -> tuple[int, int]:
    return STORED_AS[f"{kind.dtype.kind}{kind.dtype.itemsize}"]
