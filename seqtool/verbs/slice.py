from seqtool.options.kinds import COUNT, INT64_MAX, INTEGER, option, or_column
from seqtool.plan.planner import Planner
from seqtool.stages.program import Op
from seqtool.verbs.base import Example, ResultVerb


class Slice(ResultVerb):
    """Keep part of each row: the first or last N cells, or a Python slice."""

    name = "slice"
    examples = (
        Example("slice --last 2", {"x": [[5, 6, 7], [8]]}, {"x": [[6, 7], [8]]}),
        Example("slice --start 1 --stop -1", {"x": [[5, 6, 7], [8]]}, {"x": [[6], []]}),
    )

    first: int | str | None = option(or_column(COUNT), "Keep at most this many cells from the start.")
    last: int | str | None = option(or_column(COUNT), "Keep at most this many from the end.")
    start: int | str | None = option(or_column(INTEGER), "Keep from this position. A negative one counts from the end.")
    stop: int | str | None = option(or_column(INTEGER), "Stop before this position.")

    def check(self) -> None:
        self.require_one_of("first", "last", ("start", "stop"))

    def plan(self, planner: Planner) -> None:
        names = self.select(planner)
        op = self._op(planner)
        planner.move(self.targets(planner, names), {name: [op] for name in names})

    def _op(self, planner: Planner) -> Op:
        for name, count in (("First", self.first), ("Last", self.last)):
            if count is not None:
                refusal = _negative if isinstance(count, str) else None
                return Op(name, planner.row_number(count, f"--{name.lower()}"), refusal=refusal)
        stop = INT64_MAX if self.stop is None else self.stop
        return Op("Range", planner.row_number(self.start or 0, "--start"), planner.row_number(stop, "--stop"))


def _negative(_: int, count: int, __: int) -> tuple[str, str]:
    return f"the count {count} is negative", "--start and --stop take positions that count from the end."
