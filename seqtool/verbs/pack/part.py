"""The cells that `pack` works on."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.data.column import Column, HostArray
from seqtool.data.from_arrow import as_column


class Part(NamedTuple):
    """Some rows of aligned columns, with their offsets on the host."""

    offsets: HostArray
    columns: Mapping[str, Column]

    @property
    def cells(self) -> int:
        return int(self.offsets[-1])

    def between(self, start: int, stop: int) -> "Part":
        """Return cells [start, stop), in what they leave of their rows."""
        inside = self.offsets[np.searchsorted(self.offsets, start, "right") : np.searchsorted(self.offsets, stop)]
        columns = {name: column.cells_between(start, stop) for name, column in self.columns.items()}
        return Part(np.concatenate([[start], inside, [stop]]) - start, columns)

    def as_chunk(self) -> Chunk:
        """Return the rows as plain lists, for a spill store."""
        columns = {
            name: column._replace(type=column.type.with_length(None), offsets=self.offsets, null_rows=None)
            for name, column in self.columns.items()
        }
        return Chunk(columns, len(self.offsets) - 1)


def columns_by_name(chunks: list[Chunk]) -> dict[str, list[Column]]:
    """Return each column's parts, from chunks that have the same columns."""
    return {name: [as_column(chunk.columns[name]) for chunk in chunks] for name in chunks[0].columns}
