"""Joins a plan's stages into one stream of chunks, and counts the rows between them."""

import itertools
from collections.abc import Collection, Generator, Iterator, Mapping

from seqtool.data.chunk import Chunk
from seqtool.engine.segment import Segment
from seqtool.plan.plan import Plan
from seqtool.stages.base import ChunkStage, Run, Stage, StreamStage


class Flow:
    def __init__(self, plan: Plan, run: Run, rows_before: Mapping[int, int] | None = None) -> None:
        """`rows_before` has the rows of earlier files by level: after that many stages that change the rows."""
        self._run = run
        self._groups = _groups(plan.stages)
        self._rows = [0] * (len(self._groups) + 1)  # into each group, and out of the last
        levels = itertools.accumulate((group[-1].changes_rows for group in self._groups), initial=0)
        self._starts = [(rows_before or {}).get(level, 0) for level in levels]

    def stream(
        self, chunks: Iterator[Chunk], to_host: bool = True, resident: Collection[str] = ()
    ) -> Generator[Chunk, None, None]:
        """Without `to_host`, the last stage's results stay on the device. With it, the `resident` values do."""
        may_be_on_device = True  # the reader or a stream stage may have left any column's cells on a GPU
        for index, group in enumerate(self._groups):
            stage = group[0]
            if may_be_on_device and not _works_on_device(stage):
                chunks = self._fetched(chunks, ())
            chunks = self._numbered(chunks, index)
            if isinstance(stage, StreamStage):
                keeps_count = all(each[-1].only_reorders or not each[-1].changes_rows for each in self._groups[:index])
                run = self._run._replace(start=self._starts[index], rows=self._run.rows if keeps_count else None)
                chunks, may_be_on_device = stage.stream(chunks, run), stage.works_on_device
            else:
                chunks, may_be_on_device = self._segment(index, to_host, resident).stream(chunks), False
        if may_be_on_device and to_host:
            chunks = self._fetched(chunks, resident)
        return self._numbered(chunks, len(self._groups))

    def _segment(self, index: int, to_host: bool, resident: Collection[str]) -> Segment:
        """It leaves on a GPU what the next group takes there, or else what the output does."""
        stages = [stage for stage in self._groups[index] if isinstance(stage, ChunkStage)]
        if index + 1 < len(self._groups):
            to_host, resident = True, stages[-1].needed_after if _works_on_device(self._groups[index + 1][0]) else ()
        return Segment(stages, self._run, to_host, resident)

    def _fetched(self, chunks: Iterator[Chunk], resident: Collection[str]) -> Iterator[Chunk]:
        return chunks if self._run.resources.offload is None else Segment([], self._run, True, resident).stream(chunks)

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
                    start = self._starts[index] + self._rows[index]
                    self._rows[index] += chunk.rows
                    yield chunk._replace(start=start)
        finally:
            if isinstance(chunks, Generator):
                chunks.close()


def numbered_levels(plan: Plan) -> list[int]:
    """Return the levels at which a stage uses the rows' numbers."""
    levels = itertools.accumulate((stage.changes_rows for stage in plan.stages), initial=0)
    return sorted({level for level, stage in zip(levels, plan.stages, strict=False) if stage.scope == "numbered"})


def up_to_level(plan: Plan, level: int) -> Plan:
    """Return the start of a plan, which ends with that many stages that change the rows."""
    ends = [0, *(index + 1 for index, stage in enumerate(plan.stages) if stage.changes_rows)]
    return plan._replace(stages=plan.stages[: ends[min(level, len(ends) - 1)]], is_prepass=True)


def _works_on_device(stage: Stage) -> bool:
    return not isinstance(stage, StreamStage) or stage.works_on_device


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
