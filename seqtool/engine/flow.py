"""Joins a plan's stages into one stream of chunks, and counts the rows between them."""

from collections.abc import Collection, Generator, Iterator

from seqtool.data.chunk import Chunk
from seqtool.engine.segment import Segment
from seqtool.plan.plan import Plan
from seqtool.stages.base import ChunkStage, Run, Stage, StreamStage


class Flow:
    def __init__(self, plan: Plan, run: Run) -> None:
        self._run = run
        self._groups = _groups(plan.stages)
        self._rows = [0] * (len(self._groups) + 1)  # into each group, and out of the last

    def stream(
        self, chunks: Iterator[Chunk], to_host: bool = True, staying: Collection[str] = ()
    ) -> Generator[Chunk, None, None]:
        """Without `to_host`, the last stage's results stay on the device. With it, the `staying` values do."""
        is_offloaded = self._run.resources.offload is not None
        if is_offloaded and not (self._groups and isinstance(self._groups[0][0], ChunkStage)):
            # The reader may have left values on the GPU, and stream stages work on the host.
            chunks = Segment([], self._run, staying=() if self._groups else staying).stream(chunks)
        for index, group in enumerate(self._groups):
            chunks = self._numbered(chunks, index)
            if isinstance(group[0], StreamStage):
                chunks = group[0].stream(chunks, self._run)
            else:
                stages = [stage for stage in group if isinstance(stage, ChunkStage)]
                if group is self._groups[-1]:
                    chunks = Segment(stages, self._run, to_host, staying if is_offloaded else ()).stream(chunks)
                else:
                    goes_on = is_offloaded and isinstance(self._groups[index + 1][0], ChunkStage)
                    chunks = Segment(stages, self._run, staying=stages[-1].needed_after if goes_on else ()).stream(
                        chunks
                    )
        return self._numbered(chunks, len(self._groups))

    @property
    def rows_in(self) -> int:
        return self._rows[0]

    @property
    def rows_out(self) -> int:
        return self._rows[-1]

    def rows_after(self, step: int) -> int:
        """Step 0 is the reading."""
        ends = [group[-1] for group in self._groups]
        done = [index for index, end in enumerate(ends, 1) if end.changes_rows and end.step.number <= step]
        return self._rows[max(done, default=0)]

    def _numbered(self, chunks: Iterator[Chunk], index: int) -> Generator[Chunk, None, None]:
        try:
            for chunk in chunks:
                if chunk.rows:
                    start, self._rows[index] = self._rows[index], self._rows[index] + chunk.rows
                    yield chunk._replace(start=start)
        finally:
            if isinstance(chunks, Generator):
                chunks.close()


def _groups(stages: list[Stage]) -> list[list[Stage]]:
    """A stream stage by itself, or chunk stages up to one that changes the rows."""
    groups: list[list[Stage]] = []
    for stage in stages:
        last = groups[-1][-1] if groups else None
        if isinstance(stage, ChunkStage) and isinstance(last, ChunkStage) and not last.changes_rows:
            groups[-1].append(stage)
        else:
            groups.append([stage])
    return groups
