"""What the verbs that take an expression share."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from seqtool.data.cell import Cell
from seqtool.errors import UsageError
from seqtool.expression import typing as rules
from seqtool.expression.parse import parse
from seqtool.expression.row_tensors import as_sequences
from seqtool.expression.tree import INT64, Node, column_node, extent_of
from seqtool.plan.planner import Planner
from seqtool.stages.evaluation import Expression
from seqtool.stages.formula import Overwrite


def expression_of(planner: Planner, text: str, seed: int, target: str, replaces: bool = False) -> Expression:
    tree = parse(text, planner.find, planner.may_have_length, planner.annotations, target, replaces)
    return Expression(tree, planner.step, target, seed)


def condition_of(planner: Planner, text: str, seed: int, targets: Iterable[str]) -> Expression:
    """Return the condition of a step that sets the `targets`. Call it once, since each call draws other numbers."""
    expression = expression_of(planner, text, seed, ",".join(sorted(targets)))
    rules.condition(expression.tree, "--where")
    expression.column = next(iter(expression.tree.columns), None)
    return expression


def over_cells(expression: Expression) -> Expression:
    """Return the expression for a step that works along the first axis of its row tensors."""
    return Expression(as_sequences(expression.tree), expression.step, expression.column, expression.seed)


def number_of(planner: Planner, number: int | str) -> Node:
    """Return the value of an N|COL, where a null is an error."""
    if isinstance(number, int):
        return rules.literal(number)
    kind = planner.find(number)
    return Node("required", kind.dtype, column_node(number, kind), value=number)


def element_of(planner: Planner, name: str) -> Node:
    """Return an element's flat position inside its cell."""
    return Node("element", INT64, extent=extent_of(name, planner.types[name]))


def apply(op: str, left: Node, right: Node | int) -> Node:
    other = rules.literal(right) if isinstance(right, int) else right
    return (rules.comparison if op in ("<", "<=", ">", ">=") else rules.arithmetic)(op, left, other)


def overwrite(
    planner: Planner,
    source: str,
    target: str,
    where: Expression,
    fill: Cell,
    text: str,
    moved_by: Node | None = None,
    hidden: bool = False,
) -> None:
    """Plan the fill where the condition holds, and elsewhere the source's element `moved_by` places further on."""
    kind = planner.types[source]
    extent = extent_of(source, kind)
    if extent.joined(where.tree.extent).shape != kind.cell_shape:
        shapes = f"{list(where.tree.extent.shape)}, and the cells {list(kind.cell_shape)}"
        raise UsageError(f"the condition has the shape {shapes}", column=source)
    # Signed, so that the CPU has lanes of just their size.
    bits: np.dtype[Any] = np.dtype(f"i{kind.dtype.itemsize}")
    stored = Node("bits", bits, *([moved_by] if moved_by else []), value=source, extent=extent)
    tree = Node("where", bits, where.tree, Node("fill", bits), stored, extent=extent.joined(where.tree.extent))
    stage = Overwrite(Expression(tree, planner.step, source, where.seed), source, target, kind, fill, text)
    planner.add(stage, {target: [source]}, hidden)
