from collections.abc import Mapping

import numpy as np

from seqtool.data.arrow_buffers import spanned_items
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, Column, HostArray
from seqtool.data.from_arrow import arrow_column, as_column, column_type, row_offsets
from seqtool.data.sizes import mean_cell_bytes
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.plan.planner import Planner
from seqtool.stages.counters import Cells, Step
from seqtool.stages.repeat import RepeatRows
from seqtool.verbs.base import ColumnVerb, Example


class Explode(ColumnVerb):
    """Make a row of each cell: the inverse of group.

    By default every sequence column that is needed later is taken apart, and they must have equal lengths. The other
    columns repeat. An empty or null row gives none.
    """

    name = "explode"
    examples = (Example("explode", {"x": [[5, 6], [], [7]], "id": [1, 2, 3]}, {"x": [5, 6, 7], "id": [1, 1, 3]}),)

    def plan(self, planner: Planner) -> None:
        names = self.select(planner, all_by_default=True)
        tensors = [name for name in names if planner.types[name].cell_shape]
        types = {name: _type_of_cell(planner.types[name]) for name in names}
        planner.add(ExplodeStage(planner.step, types, by_default=not self.given("columns", "all_columns")))
        for name in tensors:
            planner.annotations.note_row_tensor(name)


def _type_of_cell(kind: ColumnType) -> ColumnType:
    if not kind.is_dictionary:
        return ColumnType.of_rows(kind.element, kind.cell_shape)
    # A cell may be a list of any length, which becomes a sequence.
    return column_type(kind.arrow.value_type)


class ExplodeStage(RepeatRows):
    scope = "row"

    def __init__(self, step: Step, writes: Mapping[str, ColumnType], by_default: bool) -> None:
        super().__init__(step, list(writes), writes, by_default)

    def describe(self) -> str:
        return f"a row for each cell of {', '.join(map(repr, self.reads))}"

    def counts(self, chunk: Chunk) -> HostArray:
        return np.diff(row_offsets(chunk.columns[self.reads[0]]))

    def cells(self, chunk: Chunk, counts: HostArray) -> dict[str, Cells]:
        total = int(counts.sum())
        return super().cells(chunk, counts) | dict.fromkeys(self.moved, Cells(total, total))

    def written_bytes(self, chunk: Chunk) -> int:
        return sum(mean_cell_bytes(as_column(chunk.columns[name])) for name in self.moved)

    def written(self, chunk: Chunk, device: Device, first: int, stop: int) -> Chunk:
        cells = {name: as_column(chunk.columns[name]).cells_between(first, stop) for name in self.moved}
        return Chunk({name: _as_rows(own, self.writes[name], device) for name, own in cells.items()}, stop - first)


def _as_rows(cells: Column, kind: ColumnType, device: Device) -> AnyColumn:
    """Return the column of this type that has a row for each of the cells."""
    count = len(cells.values)
    if cells.nulls is not None or cells.type.is_dictionary:
        offsets = np.array([0, count], np.int64)
        one_row = cells.map_buffers(device.get)._replace(type=cells.type.with_length(None), offsets=offsets)
        return arrow_column(spanned_items(as_arrow(one_row)), kind)
    if kind.length is None:
        return Column(kind, cells.values)
    offsets = np.arange(count + 1, dtype=np.int64) * kind.length
    return Column(kind, cells.values.reshape(count * kind.length, *kind.cell_shape), offsets)
