import functools

from seqtool.errors import UsageError
from seqtool.options.kinds import COUNT, FLAG, option
from seqtool.plan.planner import Planner
from seqtool.verbs.base import ColumnVerb, Example
from seqtool.verbs.gather_pad.stage import SumEnds, Summed, Total
from seqtool.verbs.unpad import too_short


class GatherPad(ColumnVerb):
    """Sum the end cells of all rows, which is the gradient of pad's fills.

    The result is one row, with COL_before and COL_after, each one cell of the column's type. An integer sum is exact
    or an error, and floats are added in float64, in an order that may differ between devices and chunk sizes. Nulls
    count as 0.
    """

    name = "gather-pad"
    examples = (
        Example("gather-pad --before 1 --after 1", {"x": [[1, 7, 2], [10, 20]]}, {"x_before": [11], "x_after": [22]}),
    )

    before: int = option(COUNT, "Sum this many cells at the start of each row.", default=0)
    after: int = option(COUNT, "Sum this many at the end.", default=0)
    combine: bool = option(FLAG, "Write the total of both, as COL.", default=False)

    def plan(self, planner: Planner) -> None:
        names = self.select(planner)
        for name in names:
            kind = planner.types[name]
            if not kind.is_numeric or kind.dtype.kind == "b":
                raise UsageError(f"only numbers can be summed, and this is {kind}", hint="cast can help.", column=name)
        summed = [Summed(name, planner.types[name], planner.hidden(f"sums of {name}")) for name in names]
        refusal = functools.partial(too_short, before=self.before, after=self.after)
        planner.add(SumEnds(planner.step, summed, self.before, self.after, refusal), hidden=True)
        planner.keep_only([], "gather-pad gives only sums over all rows")
        total = Total(planner.step, summed, self.combine)
        planner.add(total, {name: [] for name in total.writes})
