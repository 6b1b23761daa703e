from typing import Any

from seqtool.options import INT64_MAX, INTEGER, VALUE, choice, option, or_column, whole_number
from seqtool.plan.planner import Planner
from seqtool.stages.program import Op, RowNumber
from seqtool.verbs.base import Example, ResultVerb

# The operator that keeps what each mode leaves, and the number that it adds to i.
_TRIANGLES = {
    "upper": ("KeepBefore", 1),
    "lower": ("KeepFrom", 0),
    "upperdiag": ("KeepBefore", 0),
    "lowerdiag": ("KeepFrom", 1),
}


class Mask(ResultVerb):
    """Overwrite cells by their position.

    With j the position in the row and i the row's number, the modes overwrite: sequence, j >= --lengths; window,
    |j - --centers| > --radius; upper, j > i; lower, j < i; upperdiag, j >= i; lowerdiag, j <= i.
    """

    name = "mask"
    examples = (
        Example(
            "mask --mode sequence --lengths n --fill -1",
            {"x": [[5, 6, 7], [8, 9]], "n": [2, 0]},
            {"x": [[5, 6, -1], [-1, -1]], "n": [2, 0]},
        ),
    )

    mode: str | None = option(choice("sequence", "window", *_TRIANGLES)._replace(metavar="M"), "Which positions.")
    lengths: int | str | None = option(or_column(INTEGER), "For sequence: how many cells stay.")
    centers: int | str | None = option(or_column(INTEGER), "For window: the middle of what stays.")
    radius: int | None = option(whole_number(0, INT64_MAX - 1), "For window: how many cells stay on either side.")
    fill: Any = option(VALUE, "The cell to overwrite with. By default 0, or null for what is no number.")

    def check(self) -> None:
        self.require("mode")
        self.only_with(self.mode == "sequence", "--mode sequence", "lengths")
        self.only_with(self.mode == "window", "--mode window", "centers", "radius")
        self.require(*{"sequence": ["lengths"], "window": ["centers", "radius"]}.get(self.mode or "", []))

    def plan(self, planner: Planner) -> None:
        names = self.select(planner, self.lengths, self.centers)
        op = self._op(planner)
        planner.move(
            self.targets(planner, names),
            {name: [op._replace(fill=fill)] for name, fill in self.fills(planner, names).items()},
        )

    def _op(self, planner: Planner) -> Op:
        if self.lengths is not None:
            return Op("KeepBefore", planner.row_number(self.lengths, "--lengths"))
        if self.centers is not None:
            return Op("KeepAround", planner.row_number(self.centers, "--centers"), self.radius or 0)
        name, offset = _TRIANGLES[self.mode or ""]
        return Op(name, RowNumber(), offset)
