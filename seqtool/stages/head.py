"""The first rows of the stream."""

from collections.abc import Iterator

from seqtool.data.chunk import Chunk
from seqtool.stages.base import Run, Scope, StreamStage
from seqtool.stages.counters import Step


class HeadStage(StreamStage):
    changes_rows = True

    def __init__(self, step: Step, rows: int) -> None:
        super().__init__(step)
        self.rows = rows

    @property
    def scope(self) -> Scope:
        return "numbered"

    def describe(self) -> str:
        return f"stop after {self.rows} rows"

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        wanted = max(0, self.rows - run.start)
        # The next chunk is never asked for without need: it may hold a bad row, or never come.
        while wanted and (chunk := next(chunks, None)) is not None:
            yield chunk.slice(0, min(wanted, chunk.rows))
            wanted -= min(wanted, chunk.rows)
