from seqtool.options.kinds import INT64_MAX, option, whole_number
from seqtool.plan.planner import Planner
from seqtool.stages.head import HeadStage
from seqtool.verbs.base import Example, Verb


class Head(Verb):
    """Keep the first rows, and read no further."""

    name = "head"
    examples = (Example("head -n 2", {"x": [[5, 6], [7], [8]]}, {"x": [[5, 6], [7]]}),)

    rows: int = option(whole_number(0, INT64_MAX), "How many.", default=10, short="-n")

    def plan(self, planner: Planner) -> None:
        planner.add(HeadStage(planner.step, self.rows))
