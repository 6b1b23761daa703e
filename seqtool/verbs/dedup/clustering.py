"""What exact and near dedup share: marks that follow from the first row of each row's cluster."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.column import Column, HostArray
from seqtool.data.types import ColumnType
from seqtool.runtime.parallel import closing_source
from seqtool.stages.base import Run
from seqtool.stages.counters import Step
from seqtool.stages.marking import MarkingStage


class ClusteringStage(MarkingStage):
    """Marks each row with the number of its cluster's first if `is_numbered`, and else with whether it is a repeat."""

    def __init__(self, step: Step, hashes: str, target: str, is_numbered: bool) -> None:
        super().__init__(step, [hashes], {target: ColumnType(pa.int64() if is_numbered else pa.bool_())})
        self.hashes, self.target, self.is_numbered = hashes, target, is_numbered

    def push_projection(self, needed: list[str]) -> list[str] | None:
        return super().push_projection(needed) if self.target in needed else None

    @abstractmethod
    def first_rows(self, keys: Iterator[Chunk], run: Run) -> Iterator[HostArray]:
        """Yield the first row of each row's cluster, in parts. Unless `is_numbered`, a repeat may have -1."""

    def marks(self, keys: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        start = 0
        with closing_source(self.first_rows(keys, run)) as parts:
            for firsts in parts:
                marks = firsts if self.is_numbered else firsts != np.arange(start, start + len(firsts))
                yield Chunk({self.target: Column(self.writes[self.target], marks)}, len(marks))
                start += len(marks)


def rows_at_once(run: Run) -> int:
    """Return how many rows' digests and numbers fill a chunk."""
    return max(1024, run.resources.chunk_bytes // 32)
