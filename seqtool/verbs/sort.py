from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from seqtool.compute.sort import SCRATCH_BYTES, sorted_buffers
from seqtool.data import arrow_buffers
from seqtool.data.column import Array, Column
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.errors import UsageError
from seqtool.options.kinds import COLUMN, FLAG, option
from seqtool.plan.planner import Planner
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.verbs.base import Example, ResultVerb


class Sort(ResultVerb):
    """Sort the cells within each row, by one column.

    The sort is stable. NaN and then null go last, with --desc too, and text is compared by its bytes. By default every
    sequence column that is needed later moves alike. The --by column always moves too.
    """

    name = "sort"
    examples = (
        Example(
            "sort --by pt --desc",
            {"pt": [[5, 9, 7], [1, 2]], "id": [[1, 2, 3], [4, 5]]},
            {"pt": [[9, 7, 5], [2, 1]], "id": [[2, 3, 1], [5, 4]]},
        ),
    )

    by: str = option(COLUMN, "The column whose cells give the order.")
    desc: bool = option(FLAG, "Put the largest first.", default=False)

    def check(self) -> None:
        self.require("by")

    def plan(self, planner: Planner) -> None:
        by = planner.sequence(self.by, "--by")
        if by.cell_shape or pa.types.is_nested(by.element) or pa.types.is_interval(by.element):
            hint = f"For a list of structs, name a field: --by {self.by}.FIELD."
            raise UsageError(f"--by needs one number or text in each cell, and this is {by}", hint=hint, column=self.by)
        names = self.select(planner, all_by_default=True) if self.columns or planner.sequences() else []
        # A field of a list of structs moves with its structs.
        owners = [name for name in planner.sequences() if self.by.startswith(name + ".")]
        own = self.by if self.by in planner.visible or not owners else max(owners, key=len)
        sources = {target: source for source, target in self.targets(planner, names or [own]).items()}
        sources = sources if own in sources.values() else {own: own} | sources
        types = {target: planner.types[source] for target, source in sources.items()}
        stage = SortStage(planner.step, self.by, self.desc, sources, types, not self.given("columns", "all_columns"))
        planner.add(stage, {target: [source] for target, source in sources.items()})


class SortStage(ChunkStage):
    cpu_seconds = 4.0

    def __init__(
        self,
        step: Step,
        by: str,
        descending: bool,
        sources: Mapping[str, str],
        types: Mapping[str, ColumnType],
        by_default: bool,
    ) -> None:
        """`sources` has each written column's. With `by_default`, those that nothing needs are not even read."""
        super().__init__(step, [by, *sources.values()], types)
        self.by, self.descending, self.sources, self._by_default = by, descending, sources, by_default

    def push_projection(self, needed: list[str]) -> list[str] | None:
        self.writes = {name: kind for name, kind in self.writes.items() if name in needed}
        if self._by_default:
            self.reads = list(dict.fromkeys([self.by, *(self.sources[name] for name in self.writes)]))
        return super().push_projection(needed) if self.writes or len(self.reads) > 1 else None

    def describe(self) -> str:
        order = "falling" if self.descending else "rising"
        return f"sort each row of {', '.join(map(repr, self.writes or self.reads))} by {self.by!r}, {order}"

    def estimate_bytes(self, rows: int, cells: dict[str, int]) -> int:
        return SCRATCH_BYTES * cells[self.by] + super().estimate_bytes(rows, cells)

    def run(self, context: ChunkContext) -> None:
        context.require_aligned(self.step, self.reads)
        device, by = context.device, context[self.by]
        keys = _ranks(device, by) if by.type.is_dictionary else by.values
        columns = {name: context[self.sources[name]] for name in self.writes}
        buffers = [
            buffer for column in columns.values() for buffer in (column.values, column.nulls) if buffer is not None
        ]
        moved = iter(sorted_buffers(device, by.offsets, keys, by.nulls, self.descending, buffers))
        for name, column in columns.items():
            context[name] = column._replace(values=next(moved), nulls=None if column.nulls is None else next(moved))


def _ranks(device: Device, column: Column) -> Array:
    """Return each cell's rank among the chunk's, for text and decimals, which are compared on the host."""
    if column.dictionary is None or column.dictionary.null_count == len(column.dictionary):
        return device.zeros(len(column.values), np.uint64)
    import pyarrow.compute

    ranks = arrow_buffers.flat_values(pyarrow.compute.rank(column.dictionary, tiebreaker="dense"), np.uint64)
    return device.put(ranks.take(device.get(column.values), mode="clip"))
