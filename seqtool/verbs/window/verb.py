from seqtool.options.kinds import POSITIVE, choice, option
from seqtool.plan.planner import Planner
from seqtool.verbs.base import ColumnVerb, Example
from seqtool.verbs.window.stage import WindowStage


class Window(ColumnVerb):
    """Make a row of each sliding window.

    Windows start at 0, and end with the first that reaches the row's end. An empty row has none, and a null row stays.
    By default every sequence column that is needed later is cut alike. The other columns repeat.
    """

    name = "window"
    examples = (
        Example(
            "window --size 3 --step 2",
            {"x": [[1, 2, 3, 4], [5]], "id": [7, 8]},
            {"x": [[1, 2, 3], [3, 4], [5]], "id": [7, 7, 8]},
        ),
    )

    size: int = option(POSITIVE, "The cells in a window.")
    step: int | None = option(POSITIVE._replace(metavar="S"), "From one window's start to the next. By default --size.")
    remainder: str = option(
        choice("keep", "drop"), "What becomes of a last window that is short. drop gives a fixed size.", default="keep"
    )

    def check(self) -> None:
        self.require("size")

    def plan(self, planner: Planner) -> None:
        keeps_short = self.remainder == "keep"
        length = None if keeps_short else self.size
        types = {name: planner.types[name].with_length(length) for name in self.select(planner, all_by_default=True)}
        by_default = not self.given("columns", "all_columns")
        planner.add(WindowStage(planner.step, types, by_default, self.size, self.step or self.size, keeps_short))
