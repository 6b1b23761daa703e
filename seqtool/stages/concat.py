"""Joins columns' cells within each row."""

from collections.abc import Mapping, Sequence

import numpy as np

from seqtool.compute.columns import either_null
from seqtool.compute.pieces import Pieces, stack_cells
from seqtool.data.types import MAX_ROW_CELLS, ColumnType
from seqtool.stages.base import ChunkStage
from seqtool.stages.tally import Step
from seqtool.stages.work import Work


class ConcatStage(ChunkStage):
    def __init__(self, step: Step, parts: Sequence[str], target: str, kind: ColumnType) -> None:
        super().__init__(step, parts, {target: kind})
        self.parts, self.target, self.kind = parts, target, kind

    def narrow(self, needed: list[str]) -> list[str] | None:
        return super().narrow(needed) if self.target in needed else None

    def describe(self) -> str:
        return f"{self.target!r} = {' + '.join(map(repr, self.parts))}, in each row"

    def most_cells(self, name: str, rows: int, cells: Mapping[str, int]) -> int:
        return sum(cells[part] for part in self.parts)

    def forecast(self, rows: int, cells: dict[str, int]) -> int:
        # The parts are stacked first, and each has a start, an end and an offset in every row.
        return 2 * super().forecast(rows, cells) + 24 * rows * len(self.parts)

    def run(self, work: Work) -> None:
        device, columns = work.device, [work[name] for name in self.parts]
        starts, ends = (np.empty((work.rows, len(columns)), np.int64) for _ in range(2))
        cells = 0
        for part, column in enumerate(columns):
            offsets = device.get(column.offsets) + cells
            starts[:, part], ends[:, part] = offsets[:-1], offsets[1:]
            cells += len(column.values)
        if (null_rows := either_null(*(column.null_rows for column in columns))) is not None:
            ends[null_rows] = starts[null_rows]
        pieces = Pieces(device, starts.reshape(-1), ends.reshape(-1))
        offsets = pieces.offsets[:: len(columns)].copy()
        if cells > MAX_ROW_CELLS and (too_long := np.diff(offsets) > MAX_ROW_CELLS).any():
            cause = f"a row can have at most {MAX_ROW_CELLS} cells"
            raise work.error(self.step, int(too_long.argmax()), self.target, cause)
        for name, column in zip(self.parts, columns, strict=True):
            work.count(self.step, name, len(column.values), len(column.values))
        joined = pieces.of(stack_cells(device, columns))
        work[self.target] = joined._replace(type=self.kind, offsets=device.put(offsets), null_rows=null_rows)
        work.count(self.step, self.target, cells, pieces.cells, cells - pieces.cells)
