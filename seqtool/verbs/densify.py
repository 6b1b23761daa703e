from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.compute import densify as kernel
from seqtool.compute.columns import either_null, with_null_rows
from seqtool.compute.layout import Status
from seqtool.compute.rows import even_offsets, first_set, row_at
from seqtool.data.cell import Cell
from seqtool.data.column import Array, Column, HostArray
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError, null_hint
from seqtool.options.kinds import COLUMN, FLAG, NAME, POSITIVE, VALUE, choice, option
from seqtool.plan import values as value_rules
from seqtool.plan.planner import Planner
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.verbs.base import Example, Verb


class Densify(Verb):
    """Turn each row's indices, and values, into a dense row of a fixed width."""

    name = "densify"
    examples = (
        Example(
            "densify --indices i --values v --width 4",
            {"i": [[0, 3], [1]], "v": [[7, 8], [9]]},
            {"i": [[0, 3], [1]], "v": [[7, 8], [9]], "dense": [[7, 0, 0, 8], [0, 9, 0, 0]]},
        ),
    )

    indices: str = option(COLUMN, "The positions to set. One outside [0, W) is an error.")
    values: str | None = option(COLUMN, "The cell for each index. Without it: 1, as uint8.")
    width: int = option(POSITIVE._replace(metavar="W"), "The cells in each dense row.")
    fill: Any = option(VALUE, "The cell everywhere else. By default 0.")
    duplicates: str | None = option(
        choice("last", "sum", "error"), "What an index that repeats in a row gets. With --values, error by default."
    )
    as_: str = option(NAME, "The new column.", default="dense")
    replace: bool = option(FLAG, "Let it replace a column of its name.", default=False)

    def check(self) -> None:
        self.require("indices", "width")

    @property
    def results_version(self) -> int:
        return int(self.values is not None and self.duplicates is None)

    def plan(self, planner: Planner) -> None:
        indices = planner.sequence(self.indices, "--indices")
        if not indices.is_integer or indices.cell_shape:
            raise UsageError(f"--indices needs a list of integers, and this is {indices}", column=self.indices)
        cells = ColumnType(pa.uint8(), True) if self.values is None else planner.sequence(self.values, "--values")
        if self.duplicates == "sum" and (not cells.is_numeric or cells.dtype.kind == "b"):
            raise UsageError(f"only numbers can be summed, and this is {cells}", column=self.values)
        if cells.cell_elements == 0:
            raise UsageError(f"--values has cells with nothing in them: {cells}", column=self.values)
        planner.prefer_tensors([self.values] if self.values and self.fill is None else ())
        kind, target = cells.with_length(self.width), planner.new_name(self.as_, self.replace)
        (fill,) = value_rules.fills(self.fill, "--fill", {self.values or target: kind}, planner.visible).values()
        # Without values, a repeated index only sets the same 1 again.
        duplicates = self.duplicates or ("last" if self.values is None else "error")
        stage = DensifyStage(planner.step, self.indices, self.values, target, kind, fill, duplicates)
        planner.add(stage, {target: stage.reads}, drops=False)


_ONE = np.ones(16, np.uint8)


class DensifyStage(ChunkStage):
    def __init__(
        self, step: Step, indices: str, values: str | None, target: str, kind: ColumnType, fill: Cell, duplicates: str
    ) -> None:
        super().__init__(step, [indices] if values is None else [indices, values], {target: kind})
        self.indices, self.values, self.target = indices, values, target
        self.kind, self.fill, self.duplicates = kind, fill, duplicates
        self.width = kind.length or 0

    def describe(self) -> str:
        return f"{self.target!r} = rows of {self.width} cells, set at {self.indices!r}"

    def estimate_bytes(self, rows: int, cells: dict[str, int]) -> int:
        return super().estimate_bytes(rows, cells) + self._scratch_bytes(rows, cells)

    def _scratch_bytes(self, rows: int, cells: Mapping[str, int]) -> int:
        entries = cells[self.indices] * self.kind.cell_elements
        return 8 * rows * self.width + 32 * entries if self.duplicates == "sum" else 0

    def run(self, context: ChunkContext) -> None:
        with context.aligned(self.step, self.reads):
            column = self._dense(context)
        null_rows = either_null(*(context[name].null_rows for name in self.reads))
        entries = len(context[self.indices].values)
        context[self.target] = column = with_null_rows(context.device, column, null_rows)
        context.count(self.step, self.target, entries, len(column.values))

    def _dense(self, context: ChunkContext) -> Column:
        device, indices = context.device, context[self.indices]
        self._refuse_nulls(context, self.indices, "an index is null")
        status = Status(device, 3)
        values = None if self.values is None else context[self.values]
        if self.duplicates == "sum":
            values = self._summed(context, values)
        fill, dictionary = self.fill.added_to(None if values is None else values.dictionary)

        def buffer(source: Array, pattern: HostArray, one_value: bool = False) -> Array:
            flags = {"one_value": one_value, "find_duplicates": self.duplicates == "error"}
            return kernel.densify(device, indices.offsets, indices.values, source, pattern, self.width, status, **flags)

        dense = buffer(device.constant(_ONE) if values is None else values.values, fill.pattern, values is None)
        nulls = None
        if values is not None and values.nulls is not None:
            nulls = buffer(values.nulls, fill.null_pattern)
        elif fill.nulls is not None:
            nulls = buffer(device.zeros((1, *self.kind.cell_shape), np.uint8), fill.null_pattern, one_value=True)
        offsets = even_offsets(device, context.rows, self.width)
        self._check(context, status)
        return Column(self.kind, dense, offsets, None, nulls, dictionary)

    def _summed(self, context: ChunkContext, values: Column | None) -> Column:
        device, indices, status = context.device, context[self.indices], Status(context.device, 3)
        if values is None:
            values = Column(self.kind, device.put(np.ones(len(indices.values), np.uint8)))
        elif self.values is not None:
            self._refuse_nulls(context, self.values, "a value to sum is null")
        entries = indices.offsets, indices.values
        kernel.densify(device, *entries, device.constant(_ONE), _ONE, self.width, status, one_value=True)
        self._check(context, status)
        status = Status(device, 3)
        summed = kernel.sum_duplicates(device, *entries, values.values, self.width, status)
        if (row := status.fault(kernel.OVERFLOWED)) is not None:
            cause = f"the sum at one index does not fit {self.kind.dtype}"
            raise context.error(
                self.step, row, self.values or self.indices, cause, "Give --values a wider type, with cast."
            )
        return values._replace(values=summed, nulls=None)

    def _refuse_nulls(self, context: ChunkContext, name: str, cause: str) -> None:
        column = context[name]
        if column.nulls is not None and (at := first_set(context.device, column.nulls)) is not None:
            row = row_at(context.device, column.offsets, at // column.type.cell_elements)
            raise context.error(self.step, row, name, cause, null_hint(name))

    def _check(self, context: ChunkContext, status: Status) -> None:
        rows = [row for word in (kernel.OUT_OF_RANGE, kernel.DUPLICATED) if (row := status.fault(word)) is not None]
        if not rows:
            return
        row = min(rows)
        indices = context.on_host(self.indices).slice(row, row + 1).values
        outside = indices[(indices < 0) | (indices >= self.width)]
        if outside.size:
            cause, hint = (
                f"the index {outside[0]} is outside [0, {self.width})",
                "Raise --width, or filter the indices.",
            )
        else:
            ordered = np.sort(indices)
            cause = f"the index {ordered[1:][ordered[1:] == ordered[:-1]][0]} comes more than once"
            hint = "--duplicates last or --duplicates sum accepts that."
        raise context.error(self.step, row, self.indices, cause, hint)
