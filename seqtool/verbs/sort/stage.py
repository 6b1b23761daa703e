"""Sorts aligned columns within each row, by one of them."""

from collections.abc import Mapping

import numpy as np

from seqtool.compute.sort import SCRATCH_BYTES, sorted_buffers
from seqtool.data import arrow_buffers
from seqtool.data.column import Array, Column
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step


class SortStage(ChunkStage):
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
            context.count(self.step, name, len(keys), len(keys))


def _ranks(device: Device, column: Column) -> Array:
    """Text and decimals are compared on the host: each becomes its rank among the chunk's."""
    if column.dictionary is None or column.dictionary.null_count == len(column.dictionary):
        return device.zeros(len(column.values), np.uint64)
    import pyarrow.compute

    ranks = arrow_buffers.flat_values(pyarrow.compute.rank(column.dictionary, tiebreaker="dense"), np.uint64)
    return device.put(ranks.take(device.get(column.values), mode="clip"))
