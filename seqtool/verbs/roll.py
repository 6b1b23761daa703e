from typing import Any

from seqtool.options import FLAG, INTEGER, VALUE, option, or_column
from seqtool.plan.planner import Planner
from seqtool.stages.program import Op
from seqtool.verbs.base import Example, ResultVerb


class Roll(ResultVerb):
    """Move each cell along its row, round the end or with a fill behind it."""

    name = "roll"
    examples = (
        Example("roll --by 1", {"x": [[5, 6, 7], [8, 9]]}, {"x": [[7, 5, 6], [9, 8]]}),
        Example("roll --by -1 --fill -100", {"x": [[5, 6, 7], [8, 9]]}, {"x": [[6, 7, -100], [9, -100]]}),
    )

    by: Any = option(or_column(INTEGER), "Position p goes to (p + N) mod the size.")
    inverse: bool = option(FLAG, "Roll the other way, which undoes it.", default=False)
    fill: Any = option(VALUE, "Fill in behind, so that nothing wraps round.")

    def check(self) -> None:
        self.require("by")

    def plan(self, planner: Planner) -> None:
        names = self.select(planner)
        by = planner.row_number(self.by, "--by")
        fills = {} if self.fill is None else self.fills(planner, names)
        is_huge = isinstance(by, str) and planner.types[by].dtype == "u8"
        rotate = Op("Rotate", by, int(self.inverse), refusal=_too_far if is_huge else None)
        ops = {name: [Op("Shift", by, int(self.inverse), fills[name]) if fills else rotate] for name in names}
        planner.move(self.targets(planner, names), ops)


def _too_far(_: int, by: int, __: int) -> tuple[str, None]:
    return f"the shift {by} is too large", None
