from typing import Any

from seqtool.errors import UsageError
from seqtool.options.kinds import NAME, VALUE, option
from seqtool.plan.planner import Planner
from seqtool.stages.selection import KeepDifferent
from seqtool.verbs.base import Example, ResultVerb


class Sparsify(ResultVerb):
    """Keep the cells that differ from a fill, and give their positions. densify undoes it.

    NaN equals NaN, -0.0 equals 0.0, and a null equals only a null.
    """

    name = "sparsify"
    examples = (
        Example(
            "sparsify --indices-as i", {"x": [[7, 0, 0, 8], [0, 9, 0, 0]]}, {"x": [[7, 8], [9]], "i": [[0, 3], [1]]}
        ),
    )

    fill: Any = option(VALUE, "The cell to leave out. By default 0, or null for what is no number.")
    indices_as: str = option(NAME, "The new column of positions, as int64.")

    def check(self) -> None:
        self.require("indices_as")

    def plan(self, planner: Planner) -> None:
        names = self.select(planner)
        if len(names) > 1:
            raise UsageError(f"sparsify takes one column, and {len(names)} are selected")
        ((source, target),) = self.targets(planner, names).items()
        indices = planner.new_name(self.indices_as, self.replace)
        if indices == target:
            raise UsageError(f"the step writes {indices!r} twice")
        stage = KeepDifferent(
            planner.step, source, target, planner.types[source], self.fills(planner, names)[source], indices
        )
        planner.add(stage, {target: [source], indices: []}, drops=False)
