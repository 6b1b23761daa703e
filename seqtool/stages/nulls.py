"""Settles null rows and null cells as they are read."""

from collections.abc import Mapping

import numpy as np

from seqtool.compute.columns import either_null
from seqtool.data import arrow_buffers
from seqtool.data.cell import Cell
from seqtool.data.column import AnyColumn, ArrowColumn, Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step


class SettleNulls(ChunkStage):
    """Applies --null-rows and --null-fill to the columns that the run needs, and never makes it read another."""

    def __init__(
        self, step: Step, types: Mapping[str, ColumnType], rule: str, fills: Mapping[str, Cell | UsageError]
    ) -> None:
        """A fill that does not fit its column is an error only if that column has a null."""
        super().__init__(step)
        self.types, self.rule, self.fills = dict(types), rule, fills
        self.changes_rows = rule == "drop"

    def push_projection(self, needed: list[str]) -> list[str] | None:
        self.types = {name: kind for name, kind in self.types.items() if name in needed or name in self.reads}
        if self.rule == "drop":
            # A pre-pass needs fewer columns, and must still drop the same rows.
            self.reads = [name for name, kind in self.types.items() if kind.is_sequence]
        return super().push_projection(needed)

    def describe(self) -> str:
        return f"null rows: {self.rule}; null cells: {'fill' if self.fills else 'keep'}"

    def run(self, context: ChunkContext) -> None:
        sequences = [name for name, kind in self.types.items() if kind.is_sequence]
        masks = {name: mask for name in sequences if (mask := null_rows_of(context.columns[name])) is not None}
        if self.rule == "error" and masks:
            row, name = min((int(mask.argmax()), name) for name, mask in masks.items())
            raise context.error(
                self.step, row, name, "the row is null", "--null-rows empty or --null-rows drop accepts it."
            )
        if self.rule == "empty":
            for name in sequences:
                if name in masks or context.columns[name].type != self.types[name]:
                    context[name] = context.on_host(name)._replace(type=self.types[name], null_rows=None)
        if self.rule == "drop" and (dropped := either_null(*masks.values())) is not None:
            context.take_rows(np.flatnonzero(~dropped), self.needed_after)
        for name in self.types.keys() & self.fills.keys() & set(self.needed_after):
            if (filled := _filled(as_column(context.columns[name]), self.fills[name], context)) is not None:
                context[name] = filled


def null_rows_of(column: AnyColumn) -> HostArray | None:
    """Return the mask of a column's null rows, or None if it has none."""
    if isinstance(column, ArrowColumn):
        return arrow_buffers.null_mask(column.array)
    return column.null_rows if column.null_rows is not None and column.null_rows.any() else None


def _filled(column: Column, fill: Cell | UsageError, context: ChunkContext) -> Column | None:
    is_sequence = column.type.is_sequence
    if (column.nulls if is_sequence else column.null_rows) is None:
        return None
    column = column.map_buffers(context.device.get)
    nulls = column.nulls if is_sequence else column.null_rows
    assert nulls is not None
    if not nulls.any():
        return None
    if isinstance(fill, UsageError):
        raise fill
    if fill.nulls is not None:
        return None
    fill, dictionary = fill.added_to(column.dictionary)
    column = column._replace(values=np.where(nulls, fill.values, column.values), dictionary=dictionary)
    return column._replace(nulls=None) if is_sequence else column._replace(null_rows=None)
