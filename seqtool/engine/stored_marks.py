"""Runs a marking stage on one file of a larger input, with the marks that a pass over all files has stored."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seqtool.data.chunk import Chunk
from seqtool.engine.exchange import Exchange, Stretch, side_by_side
from seqtool.plan.pipeline import Pipeline
from seqtool.runtime.parallel import closing_source
from seqtool.stages.base import ChunkStage, Run, Stage, StreamStage
from seqtool.stages.marking import MarkingStage
from seqtool.storage.spill_folder import SpillFolder


class StoredMarks(NamedTuple):
    """One file's marks from one stage."""

    step: int
    names: Sequence[str]
    digest: str
    # Both are None for a file that is finished, and whose marks were not worked out again.
    folder: SpillFolder | None = None
    stretch: Stretch | None = None


def marks_for(stage: Stage, stored: Sequence[StoredMarks]) -> StoredMarks | None:
    """Return the stage's marks. A pre-pass has a copy of it, which may write fewer columns."""
    if not isinstance(stage, MarkingStage):
        return None
    own = (marks for marks in stored if marks.step == stage.step.number and stage.writes.keys() <= set(marks.names))
    return next(own, None)


def with_stored_marks(pipeline: Pipeline, stored: Sequence[StoredMarks]) -> Pipeline:
    """Return the pipeline that joins the marks, and does not compute their keys again."""
    stages: list[Stage] = []
    for stage in pipeline.stages:
        marks = marks_for(stage, stored)
        if marks is not None and stages and _only_makes_keys(stages[-1], stage):
            stages.pop()
        stages.append(stage if marks is None else _JoinMarks(stage, marks))
    return pipeline._replace(stages=stages)


def _only_makes_keys(stage: Stage, marking: Stage) -> bool:
    passed_on = set(marking.needed_after) - marking.writes.keys()
    is_own = isinstance(stage, ChunkStage) and stage.step == marking.step and not stage.changes_rows
    return is_own and passed_on.isdisjoint(stage.writes)


class _JoinMarks(StreamStage):
    scope = "file"
    works_on_device = True

    def __init__(self, stage: Stage, marks: StoredMarks) -> None:
        super().__init__(stage.step, (), stage.writes)
        self.needed_after, self._marks = stage.needed_after, marks

    def describe(self) -> str:
        return "join the marks that a pass over all files has found"

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        folder, stretch = self._marks.folder, self._marks.stretch
        assert folder is not None, "a file is run only with its marks at hand"
        assert stretch is not None
        with closing_source(side_by_side(chunks, Exchange(folder).read([stretch], run.resources))) as marked:
            for chunk in marked:
                yield chunk.only(self.needed_after)
