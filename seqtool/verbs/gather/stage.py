"""Cells by their positions: in each row, along an axis inside the cell, or in a table."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from seqtool.compute.columns import either_null, with_null_rows
from seqtool.compute.gather import Entries, gather
from seqtool.compute.layout import Rows, Status
from seqtool.compute.rows import even_offsets, length_at, row_at, scaled_offsets
from seqtool.data.column import Array, Column, HostArray, offsets_of
from seqtool.data.types import ColumnType
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step


class Lookup(NamedTuple):
    """`source` is a column or a table, and `indices` a column or the same for every row. A table's axis is 0."""

    source: str | HostArray
    indices: str | HostArray
    axis: int
    wraps: bool


class GatherStage(ChunkStage):
    def __init__(self, step: Step, lookup: Lookup, target: str, kind: ColumnType, cell_shape: tuple[int, ...]) -> None:
        """`cell_shape` is that of what one index picks."""
        super().__init__(step, [part for part in lookup[:2] if isinstance(part, str)], {target: kind})
        self.lookup, self.target, self.kind, self.cell_shape = lookup, target, kind, cell_shape
        size = max(16, math.prod(cell_shape) * kind.dtype.itemsize)
        self._zeros = np.zeros(size, np.uint8)
        # A null index gives a null at the depth of what it would have picked.
        self._null = np.full(size, max(1, 1 + len(kind.cell_shape) - len(cell_shape)), np.uint8)

    def describe(self) -> str:
        source, indices = (
            repr(part) if isinstance(part, str) else f"an array of shape {part.shape}" for part in self.lookup[:2]
        )
        return f"{self.target!r} = {source} at {indices}, on axis {self.lookup.axis}"

    def most_cells(self, name: str, rows: int, cells: Mapping[str, int]) -> int:
        if self.kind.is_sequence and self.kind.length is None and self.lookup.axis < 2:
            return cells[str(self.lookup.indices)]
        return super().most_cells(name, rows, cells)

    def run(self, context: ChunkContext) -> None:
        source, indices, axis, _ = self.lookup
        device, cells_in = context.device, len(context[self.reads[0]].values)
        null_rows = either_null(*(context[name].null_rows for name in self.reads))
        column = context[source] if isinstance(source, str) else Column(self.kind, device.constant(source))
        if axis > 1:
            entries, rows, offsets = self._inside_cells(context, column)
        else:
            rows = Rows.between(column.offsets) if axis else Rows(1, width=len(column.values))
            entries, offsets = self._along_rows(context, null_rows)

        status = Status(device, 1)

        def picked(buffer: Array, fill: HostArray) -> Array:
            cells = buffer.reshape(len(buffer) * math.prod(buffer.shape[1 : max(axis, 1)]), *self.cell_shape)
            return gather(device, entries, rows, cells, fill, status)

        values = picked(column.values, self._zeros)
        nulls = column.nulls
        if nulls is None and entries.nulls is not None and (axis > 1 or context[str(indices)].type.is_sequence):
            nulls = device.zeros(column.values.shape, np.uint8)
        if (entry := status.fault()) is not None:
            raise self._error(context, entries, rows, entry)
        result = self._result(context, values, None if nulls is None else picked(nulls, self._null), offsets, null_rows)
        context[self.target] = result._replace(dictionary=column.dictionary)
        context.count(self.step, self.target, cells_in, len(result.values))

    def _along_rows(self, context: ChunkContext, null_rows: HostArray | None) -> tuple[Entries, Array | None]:
        """Return the entries, and the result's offsets where its rows are the indices'."""
        device, indices, wraps = context.device, self.lookup.indices, self.lookup.wraps
        if not isinstance(indices, str):
            rows, total = Rows(context.rows, width=indices.size), context.rows * indices.size
            if null_rows is not None:
                offsets = offsets_of(~null_rows * indices.size)
                rows, total = Rows.between(device.put(offsets)), int(offsets[-1])
            return Entries(device.constant(indices), rows, total, is_shared=True, wraps=wraps), None
        if not (column := context[indices]).type.is_sequence:
            skipped = None if null_rows is None else device.put(null_rows)
            return Entries(column.values, Rows(context.rows, width=1), context.rows, skipped, wraps=wraps), None
        if null_rows is not column.null_rows:
            column = with_null_rows(device, column, null_rows)
        rows = Rows(1, width=column.values.size)
        if self.lookup.axis:
            rows = Rows.between(scaled_offsets(device, column.offsets, column.type.cell_elements))
        return Entries(column.values, rows, column.values.size, column.nulls, wraps=wraps), column.offsets

    def _inside_cells(self, context: ChunkContext, column: Column) -> tuple[Entries, Rows, Array]:
        _, indices, axis, wraps = self.lookup
        rows = Rows(math.prod(column.values.shape[: axis - 1]), width=column.values.shape[axis - 1])
        if isinstance(indices, str):
            context.require_aligned(
                self.step, self.reads, "On this axis the indices begin with the shape of the axes before it."
            )
            values, nulls = context[indices].values, context[indices].nulls
            share = math.prod(values.shape[axis - 1 :])
        else:
            values, nulls, share = context.device.constant(indices), None, indices.size
        entries = Entries(
            values, Rows(rows.rows, width=share), rows.rows * share, nulls, not isinstance(indices, str), wraps
        )
        return entries, rows, column.offsets

    def _result(
        self,
        context: ChunkContext,
        values: Array,
        nulls: Array | None,
        offsets: Array | None,
        null_rows: HostArray | None,
    ) -> Column:
        device, kind = context.device, self.kind
        is_shared = not isinstance(self.lookup.indices, str)
        if not kind.is_sequence:
            return self._scalars(context, values, nulls, null_rows, is_shared)
        if offsets is None and is_shared and null_rows is not None:
            offsets = device.put(offsets_of(~null_rows * (kind.length or 0)))
        even = offsets is None
        offsets = even_offsets(device, context.rows, kind.length or 0) if offsets is None else offsets
        cells = values.size // kind.cell_elements if kind.cell_elements else int(device.get(offsets[-1:])[0])
        shape = (cells, *kind.cell_shape)
        column = Column(kind, values.reshape(shape), offsets, null_rows, self._nulls(context, nulls, shape))
        return with_null_rows(device, column, null_rows) if even else column

    def _nulls(self, context: ChunkContext, nulls: Array | None, shape: tuple[int, ...]) -> Array | None:
        """Depths count from the outside, so they change where the result has more or fewer axes than the source."""
        source = self.lookup.source
        if nulls is None or not isinstance(source, str) or len(shape) == context[source].values.ndim:
            return None if nulls is None else nulls.reshape(shape)
        depths = context.device.get(nulls).reshape(shape)
        picked, added = len(shape) - len(self.cell_shape), len(shape) - context[source].values.ndim
        inside = np.maximum(depths.astype(np.int16) + added, 1) if self.lookup.axis == 1 or added < 0 else picked
        shifted = np.where(depths < self.lookup.axis, depths, np.maximum(inside, depths.astype(np.int16) + added))
        return context.device.put(np.where(depths == 0, 0, np.minimum(shifted, len(shape))).astype(np.uint8))

    def _scalars(
        self, context: ChunkContext, values: Array, nulls: Array | None, null_rows: HostArray | None, is_shared: bool
    ) -> Column:
        missing = None if nulls is None else context.device.get(nulls) != 0
        if is_shared and null_rows is not None:
            # Null rows got no entry.
            spread, is_missing = np.zeros(context.rows, values.dtype), null_rows.copy()
            spread[~null_rows], is_missing[~null_rows] = (
                context.device.get(values),
                False if missing is None else missing,
            )
            return Column(self.kind, context.device.put(spread), null_rows=is_missing)
        return Column(self.kind, values, null_rows=either_null(null_rows, missing))

    def _error(self, context: ChunkContext, entries: Entries, source: Rows, entry: int) -> Exception:
        device, (name, indices, axis, wraps) = context.device, self.lookup
        row = (
            entry // entries.rows.width if entries.rows.offsets is None else row_at(device, entries.rows.offsets, entry)
        )
        size = source.width if source.offsets is None else length_at(device, source.offsets, row)
        at = entry % entries.indices.size
        index = device.get(entries.indices.reshape(entries.indices.size)[at : at + 1])[0]
        if axis > 1:
            column = context[str(name)]
            row = row_at(device, column.offsets, row // math.prod(column.values.shape[1 : axis - 1]))
        elif axis == 0:
            column = context[str(indices)]
            row = (
                entry if column.offsets is None else row_at(device, column.offsets, entry // column.type.cell_elements)
            )
        hint = "--wrap lets a negative index count from the end." if index < 0 and not wraps else None
        cause = f"the index {index} is outside [{-size * wraps}, {size})"
        return context.error(self.step, row, indices if isinstance(indices, str) else str(name), cause, hint)
