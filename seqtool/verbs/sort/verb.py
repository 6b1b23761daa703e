import pyarrow as pa

from seqtool.errors import UsageError
from seqtool.options.kinds import COLUMN, FLAG, option
from seqtool.plan.planner import Planner
from seqtool.verbs.base import Example, ResultVerb
from seqtool.verbs.sort.stage import SortStage


class Sort(ResultVerb):
    """Sort the cells within each row, by one column.

    The sort is stable. NaN and then null go last, with --desc too, and text is compared by its bytes. By default every
    sequence column that is needed later moves alike. The --by column always moves too.
    """

    name = "sort"
    examples = (
        Example(
            "sort --by pt --desc",
            {"pt": [[5, 9, 7], [1, 2]], "id": [[1, 2, 3], [4, 5]]},
            {"pt": [[9, 7, 5], [2, 1]], "id": [[2, 3, 1], [5, 4]]},
        ),
    )

    by: str = option(COLUMN, "The column whose cells give the order.")
    desc: bool = option(FLAG, "Put the largest first.", default=False)

    def check(self) -> None:
        self.require("by")

    def plan(self, planner: Planner) -> None:
        by = planner.sequence(self.by, "--by")
        if by.cell_shape or pa.types.is_nested(by.element) or pa.types.is_interval(by.element):
            hint = f"For a list of structs, name a field: --by {self.by}.FIELD."
            raise UsageError(f"--by needs one number or text in each cell, and this is {by}", hint=hint, column=self.by)
        names = self.select(planner, all_by_default=True) if self.columns or planner.sequences() else []
        # A field of a list of structs moves with its structs.
        owners = [name for name in planner.sequences() if self.by.startswith(name + ".")]
        own = self.by if self.by in planner.visible or not owners else max(owners, key=len)
        sources = {target: source for source, target in self.targets(planner, names or [own]).items()}
        sources = sources if own in sources.values() else {own: own} | sources
        types = {target: planner.types[source] for target, source in sources.items()}
        stage = SortStage(planner.step, self.by, self.desc, sources, types, not self.given("columns", "all_columns"))
        planner.add(stage, {target: [source] for target, source in sources.items()})
