"""The masks that no operator on whole cells can do: each becomes a condition on elements."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from seqtool.data.cell import Cell
from seqtool.errors import UsageError
from seqtool.expression import typing as rules
from seqtool.expression.functions import DRAWS
from seqtool.expression.row_tensors import require_one_meaning
from seqtool.expression.tree import INT64, Node, position
from seqtool.plan.planner import Planner
from seqtool.stages.evaluation import Expression
from seqtool.stages.formula import Copy
from seqtool.verbs.expression_verb import apply, condition_of, element_of, number_of, over_cells, overwrite
from seqtool.verbs.mask.numbering import CellsBefore
from seqtool.verbs.mask.stage import OverwriteCells

if TYPE_CHECKING:
    from seqtool.verbs.mask.verb import Mask

_COMPARISONS = {"upper": ">", "lower": "<", "upperdiag": ">=", "lowerdiag": "<="}


def plan_overwrites(
    mask: "Mask", planner: Planner, targets: Mapping[str, str], axes: Mapping[str, int], fills: Mapping[str, Cell]
) -> None:
    if mask.where is None:
        conditions = {name: Expression(_condition(mask, planner, name, axes[name]), planner.step) for name in targets}
    else:
        shared = condition_of(planner, mask.where, mask.seed, targets.values())
        _refuse_row_draw(shared.tree, next(iter(targets)))
        for name in targets:
            require_one_meaning(shared.tree, planner.types[name].cell_shape, planner.may_have_length)
        conditions = {name: over_cells(shared) if planner.is_row_tensor(name) else shared for name in targets}
    # Every condition sees the columns as they were before the step.
    kept = {target for target in targets.values() if any(target in where.tree.columns for where in conditions.values())}
    aside = {target: planner.hidden(f"new {target}") for target in kept} if len(targets) > 1 else {}
    for name, target in targets.items():
        text = f"the fill where {mask.where or mask.mode}, else {name!r}"
        where, kind, written = conditions[name], planner.types[name], aside.get(target, target)
        if OverwriteCells.suits(where, kind):
            planner.add(
                OverwriteCells(where, name, written, kind, fills[name], text), {written: [name]}, target in aside
            )
        else:
            overwrite(planner, name, written, where, fills[name], text, hidden=target in aside)
    for target, name in aside.items():
        planner.add(Copy(planner.step, name, target, planner.types[name]))


def _refuse_row_draw(condition: Node, name: str) -> None:
    if condition.extent.guides or not any(node.op in DRAWS for node in condition.walk(into_reductions=False)):
        return
    column = name if name.isidentifier() else f'col("{name}")'
    hint = (
        f"random(x) draws for each cell of x: write --where 'random({column}) < 0.15'. "
        "To mask whole rows, name the draw: set 'r=random()' then mask --where 'r < 0.15'."
    )
    raise UsageError("the condition draws one number for each row, so it would overwrite whole rows", hint=hint)


def _condition(mask: "Mask", planner: Planner, name: str, axis: int) -> Node:
    j = _flat_j(planner, name, axis) if mask.flat else _place(planner, name, axis)
    if mask.number is None:
        return apply(_COMPARISONS[mask.mode or ""], j, _i(planner, name, axis, mask.flat))
    number = number_of(planner, mask.number)
    if mask.radius is None:
        return apply(">=", j, number)
    # The number may be anything, so it is only compared. No j comes near 2**62.
    radius = min(mask.radius, 2**62)
    return rules.logic("or", apply(">", apply("-", j, radius), number), apply("<", apply("+", j, radius), number))


def _place(planner: Planner, name: str, axis: int) -> Node:
    """Return an element's position on one axis."""
    if axis < 2:
        return position(name) if axis else Node("row", INT64)
    shape = planner.types[name].cell_shape
    return apply("%", apply("//", element_of(planner, name), math.prod(shape[axis - 1 :]) or 1), shape[axis - 2] or 1)


def _flat_j(planner: Planner, name: str, axis: int) -> Node:
    kind, element = planner.types[name], element_of(planner, name)
    if axis >= 2:
        return apply("%", element, math.prod(kind.cell_shape[axis - 2 :]) or 1)
    return apply("+", apply("*", position(name) if axis else _cell_number(planner, name), kind.cell_elements), element)


def _i(planner: Planner, name: str, axis: int, is_flat: bool) -> Node:
    if axis == 0:
        return rules.literal(0)
    if axis == 1 or not is_flat:
        return _place(planner, name, axis - 1)
    shape = planner.types[name].cell_shape
    inside = apply("//", element_of(planner, name), math.prod(shape[axis - 2 :]) or 1)
    return apply("+", apply("*", _cell_number(planner, name), math.prod(shape[: axis - 2])), inside)


def _cell_number(planner: Planner, name: str) -> Node:
    """Return a cell's number, counted through the whole input."""
    before = planner.hidden(f"cells before {name}")
    planner.add(CellsBefore(planner.step, name, before), hidden=True)
    return apply("+", Node("column", INT64, value=before), position(name))
