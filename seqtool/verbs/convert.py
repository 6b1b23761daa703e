from seqtool.plan.planner import Planner
from seqtool.verbs.base import Example, Verb


class Convert(Verb):
    """Change nothing but the format, which the output's name or --format gives."""

    name = "convert"
    examples = (Example("convert", {"x": [[5, 6], [7]]}, {"x": [[5, 6], [7]]}),)

    def plan(self, planner: Planner) -> None:
        """Add no stage."""
