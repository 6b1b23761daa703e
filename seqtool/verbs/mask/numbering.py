"""Numbers the cells of a ragged column through the whole input."""

from collections.abc import Iterator

import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.column import Column
from seqtool.data.from_arrow import row_offsets
from seqtool.data.types import ColumnType
from seqtool.stages.base import Run, StreamStage
from seqtool.stages.counters import Step


class CellsBefore(StreamStage):
    """Writes, for each row, how many cells all the earlier rows have."""

    def __init__(self, step: Step, source: str, target: str) -> None:
        super().__init__(step, [source], {target: ColumnType(pa.int64())})
        self.source, self.target = source, target

    def describe(self) -> str:
        return f"count the cells of {self.source!r} before each row"

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        before = 0
        for chunk in chunks:
            offsets = row_offsets(chunk.columns[self.source]) + before
            before = int(offsets[-1])
            yield chunk.with_columns({self.target: Column(self.writes[self.target], offsets[:-1])})
