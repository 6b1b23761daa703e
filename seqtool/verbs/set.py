import re

from seqtool.data.annotations import is_recast_by_parquet
from seqtool.errors import UsageError
from seqtool.expression.parse import draws_numbers
from seqtool.options.kinds import ASSIGNMENT, SEED, option
from seqtool.plan.planner import Planner
from seqtool.stages.formula import Compute, Copy
from seqtool.verbs.base import Example, Verb
from seqtool.verbs.expression_verb import expression_of


class Set(Verb):
    """Compute a new column, or replace one.

    An expression is a subset of Python's: numbers, columns (col("a b") for an odd name), + - * / // % **, comparisons,
    and, or, not, in (..), is null, x[i], pos(x), pos(x, AXIS), len(x), row(), where(c, a, b), load("F.npy") and casts
    such as int32(x). As in NumPy, there are abs, sqrt, exp, log, log1p, log2, log10, sin, cos, tan, tanh, arctan2,
    hypot, floor, ceil, round, sign, isnan, isfinite, minimum, maximum and clip. Along each row run sum, mean, std, var,
    min, max, argmin, argmax, any, all, cumsum, diff and ffill. random() and randint(lo, hi) draw for each row, and
    random(x) and randint(lo, hi, x) for each cell of x. A value for each row spreads over the row's cells. An integer
    overflow or division by zero is an error.
    """

    name = "set"
    examples = (
        Example("set 'n=sum(x > 5)'", {"x": [[5, 6, 7], [1]]}, {"x": [[5, 6, 7], [1]], "n": [2, 0]}),
        Example("set 'x=where(pos(x) < 1, -100, x)'", {"x": [[5, 6, 7], [1]]}, {"x": [[-100, 6, 7], [-100]]}),
    )

    assignment: str = option(ASSIGNMENT, "The column, and its expression. Quote it for the shell.", flag="")
    seed: int = option(SEED, "For random and randint.", default=0)

    def check(self) -> None:
        if self.assignment is None or not re.match(r"\s*[^=\s][^=]*(?<![<>!])=(?!=)", self.assignment):
            given = "" if self.assignment is None else f", not {self.assignment!r}"
            raise UsageError(f"set takes one word, NAME=EXPR{given}", hint="Quote it, as in: set 'y = x + 1'")

    @property
    def results_version(self) -> int:
        return 2 if draws_numbers(self.assignment) else 0

    def plan(self, planner: Planner) -> None:
        name, _, source = (part.strip() for part in self.assignment.partition("="))
        planner.keeps_places = True
        if planner.has(source) and not source[:1].isdigit():
            # Any column can be copied, and its values keep their bits.
            before = planner.annotations.copy()
            planner.allow_new_field(name)
            planner.add(Copy(planner.step, source, name, planner.types[source]), {name: [source]})
            planner.annotations.copy_column(source, name, before)
        else:
            self._plan_expression(planner, name, source)
        if is_recast_by_parquet(planner.types[name].element):
            planner.annotations.recast_times.add(name)

    def _plan_expression(self, planner: Planner, name: str, source: str) -> None:
        expression = expression_of(planner, source, self.seed, name, replaces=planner.has(name))
        planner.allow_new_field(name)
        tree = expression.tree
        planner.add(Compute(expression, name, tree.column_type(planner.types), source), {name: tree.extent.guides[:1]})
        # The column's type alone would give it another meaning than the expression has.
        if tree.extent.shape and not tree.extent.guides:
            planner.annotations.note_row_tensor(name)
        if tree.number is not None:
            planner.annotations.literals[name] = tree.number
