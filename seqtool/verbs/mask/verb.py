from typing import Any

from seqtool.data.cell import Cell
from seqtool.errors import UsageError
from seqtool.options.kinds import (
    AXIS,
    EXPRESSION,
    FLAG,
    INT64_MAX,
    INTEGER,
    SEED,
    VALUE,
    choice,
    option,
    or_column,
    whole_number,
)
from seqtool.plan.planner import Planner
from seqtool.stages.program import Op, RowNumber
from seqtool.verbs.base import Example, ResultVerb, axis_of

# The operator that keeps what each mode leaves, and the number that it adds to i.
_TRIANGLES = {
    "upper": ("KeepBefore", 1),
    "lower": ("KeepFrom", 0),
    "upperdiag": ("KeepBefore", 0),
    "lowerdiag": ("KeepFrom", 1),
}


class Mask(ResultVerb):
    """Overwrite cells by their position, or where an expression holds.

    j runs along --axis, and i along the axis before it; later axes are overwritten whole. The modes overwrite:

    \b
    sequence  j >= --lengths                 upper  j > i    upperdiag  j >= i
    window    |j - --centers| > --radius     lower  j < i    lowerdiag  j <= i

    A column of lengths or centers has the shape of the axes before --axis. For expressions, see seqtool set --help.
    """

    name = "mask"
    examples = (
        Example(
            "mask --mode sequence --lengths n --fill -1",
            {"x": [[5, 6, 7], [8, 9]], "n": [2, 0]},
            {"x": [[5, 6, -1], [-1, -1]], "n": [2, 0]},
        ),
        Example("mask --where 'x % 2 == 0' --fill -100", {"x": [[5, 6, 7], [8]]}, {"x": [[5, -100, 7], [-100]]}),
    )

    mode: str | None = option(choice("sequence", "window", *_TRIANGLES)._replace(metavar="M"), "Which positions.")
    lengths: int | str | None = option(or_column(INTEGER), "For sequence: how many stay.")
    centers: int | str | None = option(or_column(INTEGER), "For window: the middle of what stays.")
    radius: int | None = option(whole_number(0, INT64_MAX - 1), "For window: how many stay on either side.")
    axis: int = option(AXIS, "The axis of j. A negative one counts from the last.", default=1)
    flat: bool = option(FLAG, "Count i through all earlier axes, and j through all the others.", default=False)
    where: str | None = option(
        EXPRESSION, "Overwrite where this holds, as in 'random(x) < 0.15'. Null counts as false."
    )
    seed: int = option(SEED, "For random and randint.", default=0)
    fill: Any = option(VALUE, "The cell to overwrite with. By default 0 for numbers, and otherwise null.")

    def check(self) -> None:
        self.require_one_of(("mode", "axis", "flat"), "where")
        self.only_with(self.mode, "--mode", "axis", "flat")
        self.only_with(self.mode == "sequence", "--mode sequence", "lengths")
        self.only_with(self.mode == "window", "--mode window", "centers", "radius")
        self.require(*{"sequence": ["lengths"], "window": ["centers", "radius"]}.get(self.mode or "", []))

    @property
    def number(self) -> int | str | None:
        return self.centers if self.lengths is None else self.lengths

    @property
    def results_version(self) -> int:
        from seqtool.expression.parse import draws_numbers

        return int(draws_numbers(self.where or ""))

    def plan(self, planner: Planner) -> None:
        names = self.select(planner, self.number)
        targets = self.targets(planner, names)
        planner.keeps_places = True
        planner.prefer_tensors(names if self.axis < 0 or self.flat else ())
        fills = self.fills(planner, names)
        axes = {name: axis_of(self.axis, name, planner.types[name]) for name in names}
        if self.mode is not None:
            for name, axis in axes.items():
                self._check_number(planner, name, axis)
        is_plain = all(axis == 1 and not (self.flat and planner.types[name].cell_shape) for name, axis in axes.items())
        if self.where is None and is_plain:
            planner.move(targets, {name: [self._op(fills[name])] for name in names})
        else:
            from seqtool.verbs.mask.conditions import plan_overwrites

            plan_overwrites(self, planner, targets, axes, fills)

    def _check_number(self, planner: Planner, name: str, axis: int) -> None:
        if not isinstance(self.number, str):
            return
        flag = "--centers" if self.lengths is None else "--lengths"
        kind, before = planner.find(self.number), planner.types[name].cell_shape[: axis - 2]
        if axis == 1:
            planner.row_number(self.number, flag)
        elif axis == 0 or not kind.is_integer or not kind.is_sequence or kind.cell_shape != before:
            cause = f"{flag} needs integers in the shape of the axes before axis {axis} of {planner.types[name]}"
            raise UsageError(f"{cause}, and this is {kind}", column=self.number)

    def _op(self, fill: Cell) -> Op:
        if self.number is None:
            name, offset = _TRIANGLES[self.mode or ""]
            return Op(name, RowNumber(), offset, fill)
        return Op("KeepBefore" if self.mode == "sequence" else "KeepAround", self.number, self.radius or 0, fill)
