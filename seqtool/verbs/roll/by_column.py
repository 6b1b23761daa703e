"""Plans a roll inside cells by a shift that differs from row to row: each element computes its own source."""

import math

from seqtool.data.cell import Cell
from seqtool.data.values import default_fill
from seqtool.expression import typing as rules
from seqtool.expression.tree import INT64
from seqtool.plan.planner import Planner
from seqtool.stages.evaluation import Expression
from seqtool.verbs.expression_verb import apply, element_of, number_of, overwrite


def plan_inner_roll(
    planner: Planner, source: str, target: str, axis: int, by: str, inverse: bool, fill: Cell | None
) -> None:
    kind = planner.types[source]
    size, stride = kind.cell_shape[axis - 2] or 1, math.prod(kind.cell_shape[axis - 1 :]) or 1
    place, shift = apply("%", apply("//", element_of(planner, source), stride), size), number_of(planner, by)
    origin = apply("%", apply("+" if inverse else "-", place, rules.cast(apply("%", shift, size), INT64)), size)
    # The shifts that keep this place's source inside the cell lie in [lowest, lowest + size).
    lowest = rules.sign_operation("negate", place) if inverse else apply("-", place, size - 1)
    wraps = rules.logic("or", apply("<", shift, lowest), apply(">=", shift, apply("+", lowest, size)))
    condition = Expression(rules.logic("and", wraps, rules.literal(fill is not None)), planner.step)
    moved_by = apply("*", apply("-", origin, place), stride)
    overwrite(planner, source, target, condition, fill or default_fill(kind), f"{source!r} rolled by {by!r}", moved_by)
