from seqtool.data.types import ColumnType
from seqtool.errors import UsageError
from seqtool.options import COUNT, FLAG, option
from seqtool.plan.planner import Planner
from seqtool.stages.program import Op
from seqtool.stages.total import Total
from seqtool.verbs.base import ColumnVerb, Example
from seqtool.verbs.unpad import too_short


class GatherPad(ColumnVerb):
    """Sum the end cells of all rows, which is the gradient of pad's fills.

    The result is one row, with COL_before and COL_after, each one cell of the column's type. An integer sum is exact
    or an error, and floats are added in float64. Nulls count as 0.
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
        planner.fuse(names)
        parts: dict[str, list[str]] = {}
        types: dict[str, ColumnType] = {}
        whole = Op(
            "Require", self.before + self.after, 2**31, refusal=lambda n, *_: too_short(n, self.before, self.after)
        )
        for name in names:
            if not (kind := planner.types[name]).is_numeric or kind.dtype.kind == "b":
                raise UsageError(f"only numbers can be summed, and this is {kind}", hint="cast can help.", column=name)
            for end, op in (("before", Op("First", self.before)), ("after", Op("Last", self.after))):
                cells = planner.hidden(f"{name} {end}")
                planner.assign(cells, planner.moved(name, name, whole, op), hidden=True)
                result = name if self.combine else f"{name}_{end}"
                parts.setdefault(result, []).append(cells)
                types[result] = ColumnType.of_rows(kind.element, kind.cell_shape)
        planner.keep_only([])
        planner.add(Total(planner.step, parts, types, names), {name: [] for name in parts})
