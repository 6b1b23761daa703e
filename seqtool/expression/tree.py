"""A typed expression."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.types import ColumnType
from seqtool.errors import UsageError

BOOL, INT64, UINT64, FLOAT64 = (np.dtype(name) for name in ("bool", "int64", "uint64", "float64"))


class Extent(NamedTuple):
    """What there is a value for: each cell of the aligned columns `guides`, or without any, each row."""

    guides: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()  # of each value

    def joined(self, other: "Extent") -> "Extent":
        """Return the extent that covers both. A value spreads over cells, and over the later axes of a cell."""
        small, large = sorted((self.shape, other.shape), key=len)
        if large[: len(small)] != small:
            cause = f"cells of the shapes {list(self.shape)} and {list(other.shape)} do not go together"
            hint = "An axis of size 1 does not stretch. Save an array for load() without it, as array.squeeze() does."
            raise UsageError(cause, hint=hint if 1 in small + large else None)
        return Extent(tuple(dict.fromkeys(self.guides + other.guides)), large)


class Node:
    """An operation or a function, with its arguments and its type.

    `value` is what `op` needs beside its arguments: a literal's number, a column's name... `reads` names the columns
    whose offsets it loads. The argument of a node that `is_reduction` is evaluated first, by a formula of its own.
    That goes for scans too, such as cumsum, whose extent keeps its guides.

    With `time`, the values are counts of that Arrow type's unit. With `number`, it is that bare number, written out or
    named, and takes the type of what it meets.
    """

    def __init__(
        self,
        op: str,
        dtype: np.dtype[Any],
        *args: "Node",
        value: Any = None,
        extent: Extent | None = None,
        time: pa.DataType | None = None,
        number: int | float | None = None,
        reads: tuple[str, ...] = (),
        is_reduction: bool = False,
    ) -> None:
        self.op = op
        self.dtype = dtype
        self.args = args
        self.value = value
        self.time = time
        self.number = number
        self.reads = reads
        self.is_reduction = is_reduction
        # The type of a column that is read as a sequence, though nothing says that it is no row tensor.
        self.open_type: ColumnType | None = None
        if extent is None:
            extent = Extent()
            for arg in args:
                extent = extent.joined(arg.extent)
        self.extent: Extent = extent

    def walk(self, into_reductions: bool = True) -> Iterator["Node"]:
        """Yield each node once, though some are shared."""
        seen, waiting = {self}, [self]
        while waiting:
            node = waiting.pop()
            yield node
            if into_reductions or not node.is_reduction:
                waiting += [arg for arg in dict.fromkeys(node.args) if arg not in seen]
                seen.update(node.args)

    @property
    def columns(self) -> list[str]:
        names = [name for node in self.walk() for name in node.extent.guides]
        names += [node.value for node in self.walk() if node.op in ("column", "row tensor")]
        names += [name for node in self.walk() for name in node.reads]
        names += [node.value[0] for node in self.walk() if node.op == "matches"]
        return list(dict.fromkeys(names))

    def column_type(self, types: dict[str, ColumnType]) -> ColumnType:
        element = pa.from_numpy_dtype(self.dtype) if self.time is None else self.time
        if not self.extent.guides:
            return ColumnType.of_rows(element, self.extent.shape)
        return types[self.extent.guides[0]]._replace(element=element, cell_shape=self.extent.shape)


def extent_of(name: str, kind: ColumnType) -> Extent:
    return Extent((name,), kind.cell_shape) if kind.is_sequence else Extent()


def column_node(name: str, kind: ColumnType) -> Node:
    return Node("column", kind.dtype, value=name, extent=extent_of(name, kind), time=_time_of(kind))


def position(name: str, cell_shape: tuple[int, ...] = ()) -> Node:
    """Return the node of a cell's position in its row."""
    return Node("pos", INT64, value=cell_shape, extent=Extent((name,)), reads=(name,))


def row_tensor_node(name: str, kind: ColumnType) -> Node:
    """Return the node that reads a column of a fixed length as one tensor for each row."""
    return Node("row tensor", kind.dtype, value=name, extent=Extent((), kind.row_shape), time=_time_of(kind))


def _time_of(kind: ColumnType) -> pa.DataType | None:
    return kind.element if kind.is_temporal else None
