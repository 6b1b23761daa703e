from seqtool.plan.planner import Planner
from seqtool.stages.program import Op
from seqtool.verbs.base import Example, ResultVerb


class Reverse(ResultVerb):
    """Reverse the order of each row's cells."""

    name = "reverse"
    examples = (Example("reverse", {"x": [[5, 6, 7], [8]]}, {"x": [[7, 6, 5], [8]]}),)

    def plan(self, planner: Planner) -> None:
        names = self.select(planner)
        planner.move(self.targets(planner, names), {name: [Op("Reverse")] for name in names})
