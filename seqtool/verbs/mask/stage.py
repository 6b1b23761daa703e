"""Overwrites tensor cells whole, so that the condition is worked out once for each cell, and not for each element."""

import numpy as np

from seqtool.compute.gather import Entries, gather
from seqtool.compute.layout import Rows, Status
from seqtool.compute.rows import even_offsets
from seqtool.data.cell import Cell
from seqtool.data.types import ColumnType
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.evaluation import Evaluation, Expression


class OverwriteCells(ChunkStage):
    """Gathers every cell. Where the condition holds the index is null, which gives the fill."""

    def __init__(self, where: Expression, source: str, target: str, kind: ColumnType, fill: Cell, text: str) -> None:
        super().__init__(where.step, [source, *where.tree.columns], {target: kind})
        self.where, self.source, self.target, self.fill, self.text = where, source, target, fill, text
        self.scope = where.scope

    @staticmethod
    def suits(where: Expression, kind: ColumnType) -> bool:
        guides, shape = where.tree.extent
        return bool(guides) and not shape and kind.cell_elements > 1 and not kind.is_dictionary

    def describe(self) -> str:
        return f"{self.target!r} = {self.text}"

    def estimate_bytes(self, rows: int, cells: dict[str, int]) -> int:
        items = max(cells.get(name, 0) for name in self.reads)
        return super().estimate_bytes(rows, cells) + (8 + self.where.bytes_for_an_item) * items

    def run(self, context: ChunkContext) -> None:
        context.require_aligned(self.step, dict.fromkeys([self.source, *self.where.tree.extent.guides]))
        device, column = context.device, context[self.source]
        cells = len(column.values)
        everything = Rows(1, width=cells)
        entries = Entries(even_offsets(device, cells, 1), everything, cells, Evaluation(self.where, context).truths())
        status, nulls = Status(device, 1), column.nulls
        if nulls is None and self.fill.nulls is not None:
            nulls = device.zeros(column.values.shape, np.uint8)
        context[self.target] = column._replace(
            values=gather(device, entries, everything, column.values, self.fill.pattern, status),
            nulls=None if nulls is None else gather(device, entries, everything, nulls, self.fill.null_pattern, status),
        )
