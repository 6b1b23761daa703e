"""One cell of a column's type, such as a fill."""

import functools

import numpy as np
import pyarrow as pa

from seqtool.data.column import HostArray
from seqtool.data.types import ColumnType


class Cell:
    """One cell, whose `values`, `nulls` and `dictionary` are as in a Column."""

    def __init__(self, values: HostArray, nulls: HostArray | None = None, dictionary: pa.Array | None = None) -> None:
        self.values = values
        self.nulls = nulls if nulls is not None and nulls.any() else None
        self.dictionary = dictionary

    @classmethod
    def full(cls, kind: ColumnType, number: int | float) -> "Cell":
        return cls(np.full(kind.cell_shape, number, kind.dtype))

    @classmethod
    def null(cls, kind: ColumnType) -> "Cell":
        return cls(np.zeros(kind.cell_shape, kind.dtype), np.ones(kind.cell_shape, np.uint8))

    @functools.cached_property
    def pattern(self) -> HostArray:
        """The cell's bytes as kernels take a fill: repeated to at least 16."""
        return _repeated(self.values)

    @functools.cached_property
    def null_pattern(self) -> HostArray:
        return _repeated(np.zeros(self.values.shape, np.uint8) if self.nulls is None else self.nulls)

    def added_to(self, dictionary: pa.Array | None) -> "tuple[Cell, pa.Array | None]":
        """Append the cell's elements to a column's dictionary. Return the cell as indices, and the new dictionary."""
        if self.dictionary is None or dictionary is None:
            return self, dictionary if self.dictionary is None else self.dictionary
        own = self.dictionary if self.dictionary.type == dictionary.type else self.dictionary.cast(dictionary.type)
        joined = pa.concat_arrays([dictionary, own])
        return Cell(np.asarray(self.values + len(dictionary)), self.nulls), joined


def _repeated(values: HostArray) -> HostArray:
    data = values.tobytes() or b"\0"
    return np.frombuffer(data * -(-16 // len(data)), np.uint8).copy()
