from collections.abc import Iterator

from seqtool.data.chunk import Chunk
from seqtool.options.kinds import INT64_MAX, option, whole_number
from seqtool.plan.planner import Planner
from seqtool.stages.base import Run, StreamStage
from seqtool.stages.counters import Step
from seqtool.verbs.base import Example, Verb


class Head(Verb):
    """Keep the first rows, and read no further."""

    name = "head"
    stops_early = True
    examples = (Example("head -n 2", {"x": [[5, 6], [7], [8]]}, {"x": [[5, 6], [7]]}),)

    rows: int = option(whole_number(0, INT64_MAX), "How many.", default=10, short="-n")

    def plan(self, planner: Planner) -> None:
        planner.add(HeadStage(planner.step, self.rows))


class HeadStage(StreamStage):
    scope = "numbered"
    changes_rows = True

    def __init__(self, step: Step, rows: int) -> None:
        super().__init__(step)
        self.rows = self.row_limit = rows

    def describe(self) -> str:
        return f"stop after {self.rows} rows"

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        wanted = max(0, self.rows - run.start)
        # The next chunk is never asked for without need: it may hold a bad row, or never come.
        while wanted:
            chunk = next(chunks, None)
            if chunk is None:
                return
            yield chunk.slice(0, min(wanted, chunk.rows))
            wanted -= min(wanted, chunk.rows)
