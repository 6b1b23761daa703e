"""Joins columns' cells within each row."""

from collections.abc import Mapping, Sequence

from seqtool.compute.columns import either_null, with_null_rows
from seqtool.compute.join import join_rows
from seqtool.compute.layout import Rows
from seqtool.compute.move import measure
from seqtool.compute.steps import COPY
from seqtool.data.types import MAX_ROW_CELLS, ColumnType
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step


class ConcatStage(ChunkStage):
    def __init__(self, step: Step, parts: Sequence[str], target: str, kind: ColumnType) -> None:
        super().__init__(step, parts, {target: kind})
        self.parts, self.target, self.kind = parts, target, kind

    def push_projection(self, needed: list[str]) -> list[str] | None:
        return super().push_projection(needed) if self.target in needed else None

    def describe(self) -> str:
        return f"{self.target!r} = {' + '.join(map(repr, self.parts))}, in each row"

    def most_cells(self, name: str, rows: int, cells: Mapping[str, int]) -> int:
        return sum(cells[part] for part in self.parts)

    def estimate_bytes(self, rows: int, cells: dict[str, int]) -> int:
        # Each part has a start, an end and an offset in every row.
        return super().estimate_bytes(rows, cells) + 24 * rows * len(self.parts)

    def run(self, context: ChunkContext) -> None:
        device, columns = context.device, [context[name] for name in self.parts]
        null_rows = either_null(*(column.null_rows for column in columns))
        joined = join_rows(device, [with_null_rows(device, column, null_rows) for column in columns])
        cells_in, cells_out = sum(len(column.values) for column in columns), len(joined.values)
        if cells_out > MAX_ROW_CELLS and (
            refusal := measure(device, Rows.between(joined.offsets), None, [COPY]).refusal
        ):
            raise context.error(self.step, refusal.row, self.target, f"a row can have at most {MAX_ROW_CELLS} cells")
        for name, column in zip(self.parts, columns, strict=True):
            context.count(self.step, name, len(column.values), len(column.values))
        context[self.target] = joined._replace(type=self.kind, null_rows=null_rows)
        context.count(self.step, self.target, cells_in, cells_out, cells_in - cells_out)
