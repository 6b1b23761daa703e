"""From a typed tree to a formula over the items of one extent: rows or cells, times the elements of each.

An argument's key is what it is and whose: ("values", name), ("nulls", name), ("null rows", name), ("offsets", name),
("start", None), or ("key", draw). A node stands for the name of what was worked out for it beforehand.
"""

import math
from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple

import numpy as np

from seqtool.expression.code import Check, Code, Compiled
from seqtool.expression.numbers import Number, Numbers
from seqtool.expression.tree import FLOAT64, INT64, Extent, Node

BYTE = np.dtype("u1")
RESULT, RESULT_NULLS = ("result", "values"), ("result", "nulls")
_ARITHMETIC = ("+", "-", "*", "/", "//", "%", "ratio")


class Value(NamedTuple):
    register: int
    null: int  # a register with the depth of the null, as in Column.nulls


def lower(tree: Node, present: Collection[Hashable], as_predicate: bool = False) -> Compiled:
    """`present` has the keys of the nulls that this chunk has. A predicate is false where the tree is null."""
    code = Code()
    register, null = _Lowering(code, tree.extent, present).value(tree, code.true)
    if as_predicate:
        register, null = code("And", register, code("Not", null)), code.false
    if null != code.false:
        register = code("Choose", null, code.false, register)
        code.store(RESULT_NULLS, null, BYTE)
    code.store(RESULT, register, tree.dtype)
    return code.finish()


class _Lowering:
    def __init__(self, code: Code, extent: Extent, present: Collection[Hashable]) -> None:
        self._code = code
        self._extent = extent
        self._present = present
        self._values: dict[tuple[Node, int], Value] = {}
        self._item = code("Item")
        self._elements = code.constant(math.prod(extent.shape))
        self._cell = code("FloorDivideU", self._item, self._elements)
        self._element = code("ModuloU", self._item, self._elements)
        self._row = code("Row", self._cell) if extent.guides else self._cell

    def value(self, node: Node, matters: int) -> Value:
        """Checks hold only where the register `matters` does, so that a branch that is not taken refuses nothing."""
        if (node, matters) not in self._values:
            method: Callable[[Node, int], Value] = getattr(self, f"_lower_{node.op.replace(' ', '_')}", self._strict)
            self._values[node, matters] = method(node, matters)
        return self._values[node, matters]

    def _strict(self, node: Node, matters: int) -> Value:
        """An operation that is null where an argument is."""
        code, null = self._code, self._code.false
        values = [self.value(arg, matters) for arg in node.args]
        for value in values:
            null = code("OuterNull", null, value.null)
        counts = code("And", matters, code("Not", null))
        numbers = Numbers(code, lambda fails, check: code.check(code("And", fails, counts), check))
        first, *rest = (Number(value.register, arg.dtype) for value, arg in zip(values, node.args, strict=True))
        if node.op == "cast":
            return Value(numbers.cast(first, node.dtype), null)
        if node.op == "not":
            return Value(code("Not", first.register), null)
        if node.op == "randint":
            return Value(self._random_integer(node.value, counts, first, *rest), null)
        if node.op == "checked":
            cause, hint = node.value
            code.check(code("And", code("Not", rest[0].register), counts), Check(cause, hint, (first,)))
            return Value(first.register, null)
        if not rest:
            return Value(numbers.sign_operation(node.op, first), null)
        return Value(
            (numbers.arithmetic if node.op in _ARITHMETIC else numbers.comparison)(node.op, first, rest[0]), null
        )

    def _random_integer(self, draw: str, counts: int, low: Number, high: Number, *position: Number) -> int:
        code = self._code
        check = Check("randint({}, {}) has its bounds the wrong way round", None, (low, high))
        code.check(code("And", code("Less", high.register, low.register), counts), check)
        bits = self._random_bits(draw, [number.register for number in position])
        return code("Add", low.register, code("HighProductU", bits, code("Subtract", high.register, low.register)))

    def _random_bits(self, draw: str, position: list[int]) -> int:
        """A row's word is the key of its cells' words, so that a cell's depends on no other row's length."""
        bits = self._code.argument(("key", draw))
        for count in (self._row_number(), *position):
            bits = self._code("Random", bits, count)
        return bits

    def _lower_random(self, node: Node, matters: int) -> Value:
        code = self._code
        bits = self._random_bits(node.value, [self.value(arg, matters).register for arg in node.args])
        top_53_bits = code("HighProductU", bits, code.constant(2**53))
        return Value(code("MultiplyF", code("ToFloat64", top_53_bits), code.constant(2.0**-53)), code.false)

    def _lower_literal(self, node: Node, _: int) -> Value:
        code = self._code
        return Value(code.false, code.true) if node.value is None else Value(code.constant(node.value), code.false)

    def _lower_column(self, node: Node, _: int) -> Value:
        return self._load(node.value, node, self._index(node.extent))

    def _lower_matches(self, node: Node, _: int) -> Value:
        return self._load(node, node, self._index(node.extent))

    _lower_row_tensor = _lower_matches

    def _lower_is_null(self, node: Node, matters: int) -> Value:
        return Value(self._code("Not", self._code("Not", self.value(node.args[0], matters).null)), self._code.false)

    def _lower_row(self, *_: object) -> Value:
        return Value(self._row_number(), self._code.false)

    def _lower_pos(self, node: Node, _: int) -> Value:
        start = self._code.load(("offsets", node.extent.guides[0]), self._row, INT64)
        return Value(self._code("Subtract", self._cell, start), self._code.false)

    def _lower_len(self, node: Node, _: int) -> Value:
        return Value(self._length(node.value), self._flag(("null rows", node.value), self._row))

    def _lower_and(self, node: Node, matters: int) -> Value:
        """Also `or`. A null is an unknown: `false and null` is false."""
        code = self._code

        def decides(value: Value) -> int:
            return code(
                "And", code("Not", value.register) if node.op == "and" else value.register, code("Not", value.null)
            )

        left = self.value(node.args[0], matters)
        right = self.value(node.args[1], code("And", matters, code("Not", decides(left))))
        if left.null == right.null == code.false:
            return Value(code(node.op.title(), left.register, right.register), code.false)
        decided = code("Or", decides(left), decides(right))
        null = code("Choose", decided, code.false, code("OuterNull", left.null, right.null))
        return Value(code("Not", decided) if node.op == "and" else decided, null)

    _lower_or = _lower_and

    def _lower_where(self, node: Node, matters: int) -> Value:
        code, test = self._code, self.value(node.args[0], matters)
        holds = code("And", test.register, code("Not", test.null))
        chosen = self.value(node.args[1], code("And", matters, holds))
        other = self.value(node.args[2], code("And", matters, code("Not", holds)))
        return Value(*(code("Choose", holds, first, second) for first, second in zip(chosen, other, strict=True)))

    def _lower_reduce(self, node: Node, _: int) -> Value:
        code, how, index, guides = self._code, node.value, self._index(node.extent), node.args[0].extent.guides
        result = code.load(("values", node), index, FLOAT64 if how == "mean" else node.dtype)
        count = length = self._length(guides[0])
        if ("nulls", node) in self._present:
            count = code("Subtract", length, code.load(("nulls", node), index, INT64))
        null = code.false
        if how in ("mean", "min", "max"):
            depth = code("Choose", length, code.constant(len(node.extent.shape) + 1), code.true)
            null = code("Choose", count, code.false, depth if node.extent.shape else code.true)
        for guide in guides:
            null = code("OuterNull", null, self._flag(("null rows", guide), self._row))
        if how == "mean":
            result = Numbers(code, code.check).rounded(code("DivideF", result, code("ToFloat64", count)), node.dtype)
        return Value(code("Not", code("Not", result)) if node.dtype.kind == "b" else result, null)

    # The rest are made by verbs, and not by the parser.

    def _lower_element(self, *_: object) -> Value:
        """The flat position inside the cell."""
        return Value(self._element, self._code.false)

    def _lower_required(self, node: Node, matters: int) -> Value:
        value = self.value(node.args[0], matters)
        check = Check(f"{node.value} is null, where the step needs a number", "--null-fill gives it one.", ())
        self._code.check(self._code("And", value.null, matters), check)
        return Value(value.register, self._code.false)

    def _lower_bits(self, node: Node, matters: int) -> Value:
        """A column's elements as they are stored, from so many places further on if there is an argument."""
        index = self._index(node.extent)
        if node.args:
            index = self._code("Add", index, self.value(node.args[0], matters).register)
        return self._load(node.value, node, index)

    def _lower_fill(self, node: Node, _: int) -> Value:
        return self._load(node, node, self._element)

    def _row_number(self) -> int:
        return self._code("Add", self._code.argument(("start", None)), self._row)

    def _length(self, name: str) -> int:
        code = self._code
        start, end = (code.load(("offsets", name), at, INT64) for at in (self._row, code("Add", self._row, code.true)))
        return code("Subtract", end, start)

    def _index(self, extent: Extent) -> int:
        """Where this item's value lies in an array of a narrower extent."""
        code = self._code
        own = math.prod(extent.shape)
        spread = code.constant(math.prod(self._extent.shape) // max(own, 1))
        if extent.guides or not self._extent.guides:
            return code("FloorDivideU", self._item, spread)
        inside = code("FloorDivideU", self._element, spread) if own > 1 else code.false
        return code("Add", code("Multiply", self._row, code.constant(own)), inside)

    def _load(self, name: Hashable, node: Node, index: int) -> Value:
        nulls = ("nulls", name) if node.extent.guides or node.op == "fill" else ("null rows", name)
        return Value(self._code.load(("values", name), index, node.dtype), self._flag(nulls, index))

    def _flag(self, key: Hashable, index: int) -> int:
        return self._code.load(key, index, BYTE) if key in self._present else self._code.false
