"""A check of all rows together, whose parts workers can do."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

from seqtool.data.chunk import Chunk
from seqtool.stages.base import Run, StreamStage

Finding = TypeVar("Finding")


class CheckingStage(StreamStage, Generic[Finding]):
    """Passes the rows on, and may fail after the last. A task leaves the verdict to the calling process."""

    scope = "row"
    works_on_device = True

    @abstractmethod
    def survey(self, chunk: Chunk, run: Run) -> Finding:
        """Look at one chunk, on any thread."""

    @abstractmethod
    def merge(self, findings: Sequence[Finding]) -> Finding:
        """Combine the findings of consecutive rows, of which there may be none."""

    @abstractmethod
    def judge(self, finding: Finding) -> None:
        """Raise the error that the finding of all rows calls for."""

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        total = self.merge([])
        for chunk, finding in run.resources.map(lambda it: (it, self.survey(it, run)), chunks, lambda it: it.nbytes):
            total = self.merge([total, finding])
            yield chunk.only(self.needed_after)
        if run.leave_finding is None:
            self.judge(total)
        else:
            run.leave_finding(self, total)
