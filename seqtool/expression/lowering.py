"""What the lowering of every operation uses: an item's place, loads, and the handling of nulls.

An argument's key is what it is and whose: ("values", name), ("nulls", name), ("null rows", name), ("offsets", name),
("start", None), ("key", draw), or ("finished", reduction). A node stands for the name of what was worked out for it
beforehand.
"""

import math
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from seqtool.expression.code import Check, Code
from seqtool.expression.numbers import Numbers, TypedRegister
from seqtool.expression.tree import INT64, Extent, Node

BYTE = np.dtype("u1")


class Value(NamedTuple):
    register: int
    null: int  # a register with the depth of the null, as in Column.nulls


# Emits a node's instructions. Its checks hold only where the register `matters` does, so that a branch that is not
# taken refuses nothing.
Lower: TypeAlias = Callable[["Lowering", Node, int], Value]


class Lowering:
    """Builds the code for the items of one extent: rows or cells, times the elements of each."""

    def __init__(self, operations: Mapping[str, Lower], extent: Extent, present: Collection[Hashable]) -> None:
        self._operations = operations
        self._extent = extent
        self._values: dict[tuple[Node, int], Value] = {}
        self.present = present
        self.guides = extent.guides
        self.code = code = Code()
        self._item = code("Item")
        elements = code.constant(math.prod(extent.shape))
        self.cell = code("FloorDivideU", self._item, elements)
        self.element = code("ModuloU", self._item, elements)
        self.row = code("Row", self.cell) if extent.guides else self.cell

    def value(self, node: Node, matters: int) -> Value:
        """Lower a node, once for each value of `matters`."""
        if (node, matters) not in self._values:
            self._values[node, matters] = self._operations[node.op](self, node, matters)
        return self._values[node, matters]

    def never_null(self, register: int) -> Value:
        return Value(register, self.code.false)

    def row_number(self) -> int:
        """Return the register of the row's number in the step's input."""
        return self.code("Add", self.code.argument(("start", None)), self.row)

    def length(self, name: str) -> int:
        """Return the register of the row's length in a column."""
        code = self.code
        return code(
            "Subtract", code.load(("offsets", name), code("Add", self.row, code.true), INT64), self.row_start(name)
        )

    def row_start(self, name: str) -> int:
        """Return the register of the row's first cell in a column."""
        return self.code.load(("offsets", name), self.row, INT64)

    def inside(self, shape: tuple[int, ...]) -> int:
        """Return the register of this item's place inside a cell of a narrower shape."""
        code, own = self.code, math.prod(shape)
        if own <= 1:
            return code.false
        return code("FloorDivideU", self.element, code.constant(math.prod(self._extent.shape) // own))

    def index(self, extent: Extent) -> int:
        """Return the register of this item's place in an array of a narrower extent."""
        code = self.code
        own = math.prod(extent.shape)
        spread = code.constant(math.prod(self._extent.shape) // max(own, 1))
        if extent.guides or not self._extent.guides:
            return code("FloorDivideU", self._item, spread)
        return code("Add", code("Multiply", self.row, code.constant(own)), self.inside(extent.shape))

    def load(self, name: Hashable, node: Node, index: int) -> Value:
        """Load an element and its null from the buffers of this name."""
        nulls = ("nulls", name) if node.extent.guides or node.op == "fill" else ("null rows", name)
        return Value(self.code.load(("values", name), index, node.dtype), self.flag(nulls, index))

    def load_cell(self, node: Node, index: int) -> Value:
        """Load an element and its null from the cells that were worked out for a node."""
        return Value(self.code.load(("values", node), index, node.dtype), self.flag(("nulls", node), index))

    def flag(self, key: Hashable, index: int) -> int:
        """Load a byte of a buffer of nulls, or false where the chunk has no such buffer."""
        return self.code.load(key, index, BYTE) if key in self.present else self.code.false

    def operands(self, node: Node, matters: int) -> tuple[Numbers, list[TypedRegister], int]:
        """Lower a node's arguments. Return a Numbers that checks only where none is null, them, and their null."""
        code, null = self.code, self.code.false
        values = [self.value(arg, matters) for arg in node.args]
        for value in values:
            null = code("OuterNull", null, value.null)
        operands = [TypedRegister(value.register, arg.dtype) for value, arg in zip(values, node.args, strict=True)]
        return self.checking(code("And", matters, code("Not", null))), operands, null

    def checking(self, counts: int) -> Numbers:
        """Return a Numbers that checks only where the register `counts` holds."""

        def refuse(fails: int, check: Check) -> None:
            self.code.check(self.code("And", fails, counts), check)

        return Numbers(self.code, refuse)


def strict(compute: Callable[..., int]) -> Lower:
    """Lower an operation that is null where an argument is, by `compute(numbers, node, *operands)`."""

    def lower(lowering: Lowering, node: Node, matters: int) -> Value:
        numbers, operands, null = lowering.operands(node, matters)
        return Value(compute(numbers, node, *operands), null)

    return lower
