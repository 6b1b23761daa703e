"""Packs columns that have one value a row, such as the tokens of a flat .npy file."""

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.data.from_arrow import as_column
from seqtool.stages.chunk_context import ChunkContext
from seqtool.verbs.pack.buffer import Part
from seqtool.verbs.pack.stage import PackByCutting


class PackValues(PackByCutting):
    """Takes each chunk for one row. Its ends do not show, since no pieces are listed."""

    def describe(self) -> str:
        return f"join the values of {', '.join(map(repr, self.reads))}, and cut them every {self.to}"

    def check(self, context: ChunkContext) -> None:
        """Accept all, since columns with one value a row are aligned."""

    def whole(self, context: ChunkContext) -> Chunk:
        part = self._part(context.finish(self.reads))
        kept = part.cells if self.keeps_short else part.cells - part.cells % self.to
        cells = {name: own.map_buffers(context.device.put).cells_between(0, kept) for name, own in part.columns.items()}
        return self._cut(context.device, cells, part.offsets, kept)

    def _part(self, chunk: Chunk) -> Part:
        columns = {}
        for name in self.moved:
            column = as_column(chunk.columns[name])
            nulls = None if column.null_rows is None else column.null_rows.view(np.uint8)
            columns[name] = column._replace(type=self.writes[name], null_rows=None, nulls=nulls)
        return Part(np.array([0, chunk.rows], np.int64), columns)
