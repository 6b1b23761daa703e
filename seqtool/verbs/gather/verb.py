from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.data.column import HostArray
from seqtool.data.types import ColumnType
from seqtool.data.values import load_array
from seqtool.errors import UsageError
from seqtool.options.kinds import ARRAY, AXIS, COLUMN, FLAG, INTEGER, Kind, list_of, option
from seqtool.plan.planner import Planner
from seqtool.verbs.base import Example, ResultVerb, axis_of
from seqtool.verbs.gather.stage import GatherStage, Lookup


def _positions(value: Any) -> Any:
    is_array = isinstance(value, np.ndarray) or (isinstance(value, str) and value.startswith("@"))
    return value if is_array else list_of(INTEGER).convert(value)


class Gather(ResultVerb):
    """Pick cells by position: each row's own indices, the same for all rows, or rows of a table.

    An index out of range is an error, and a null index gives a null.
    """

    name = "gather"
    examples = (
        Example(
            "gather --indices i",
            {"x": [[5, 6, 7], [8, 9]], "i": [[2, 0], [1]]},
            {"x": [[7, 5], [9]], "i": [[2, 0], [1]]},
        ),
        Example("gather --at 0,-1 --wrap", {"x": [[5, 6, 7], [8, 9]]}, {"x": [[5, 7], [8, 9]]}),
    )

    indices: str | None = option(COLUMN, "Each row's indices. On a later axis they begin with the shape before it.")
    at: Any = option(
        Kind("N,N..|@FILE.npy", _positions, path_pattern="^@(.+)"), "The same indices for every row, of any rank."
    )
    table: Any = option(ARRAY, "Look --indices up in this array's rows, as for an embedding. It needs --as.")
    axis: int = option(AXIS, "The axis to pick along. A negative one counts from the last.", default=1)
    wrap: bool = option(FLAG, "Let a negative index count from the end.", default=False)

    def check(self) -> None:
        self.require_one_of(("indices", "table"), "at")
        if self.table is not None:
            self.require("indices", "as_")
            self.only_with(False, "a column to pick from, and not --table", "axis")

    def plan(self, planner: Planner) -> None:
        if self.indices is not None and not (kind := planner.find(self.indices)).is_integer:
            raise UsageError(f"--indices needs integers, and this is {kind}", column=self.indices)
        if self.table is not None:
            self._plan_table(planner, str(self.indices), str(self.as_))
            return
        indices = self.indices if self.indices is not None else self._at()
        targets = self.targets(planner, self.select(planner, self.indices))
        planner.prefer_tensors(targets if self.axis < 0 else ())
        # The indices may be among the columns, and must stay as they are until the others have used them.
        for name in sorted(targets, key=lambda name: targets[name] == self.indices):
            kind = planner.types[name]
            if (axis := axis_of(self.axis, name, kind)) == 0:
                raise UsageError("gather picks within rows, on axis 1 or later", hint="For whole rows, use --table.")
            picked = kind.cell_shape[axis - 1 :]
            result = (
                self._along_rows(planner, kind, indices) if axis == 1 else self._inside(planner, name, indices, axis)
            )
            stage = GatherStage(planner.step, Lookup(name, indices, axis, self.wrap), targets[name], result, picked)
            planner.add(stage, {targets[name]: [name]}, drops=False)

    def _plan_table(self, planner: Planner, indices: str, target: str) -> None:
        table = load_array(self.table)
        if table.ndim == 0:
            raise UsageError("--table needs an array with rows, and this is one number")
        source = ColumnType(pa.from_numpy_dtype(table.dtype), True, table.shape[1:])
        lookup, kind = Lookup(table, indices, 0, self.wrap), self._along_rows(planner, source, indices)
        stage = GatherStage(planner.step, lookup, planner.new_name(target, self.replace), kind, table.shape[1:])
        planner.add(stage, {target: [indices]}, drops=False)

    def _at(self) -> HostArray:
        at = (
            np.array(self.at, np.int64)
            if isinstance(self.at, tuple)
            else load_array(self.at.removeprefix("@") if isinstance(self.at, str) else self.at)
        )
        if at.dtype.kind not in "iu":
            raise UsageError(f"--at needs integers, and these are {at.dtype}")
        return at

    def _along_rows(self, planner: Planner, source: ColumnType, indices: str | HostArray) -> ColumnType:
        if not isinstance(indices, str):
            return ColumnType.of_rows(source.element, indices.shape + source.cell_shape)
        if not (kind := planner.types[indices]).is_sequence:
            return ColumnType.of_rows(source.element, source.cell_shape)
        return kind._replace(element=source.element, cell_shape=kind.cell_shape + source.cell_shape)

    def _inside(self, planner: Planner, name: str, indices: str | HostArray, axis: int) -> ColumnType:
        source = planner.types[name]
        before, size, after = source.cell_shape[: axis - 2], source.cell_shape[axis - 2], source.cell_shape[axis - 1 :]
        if not isinstance(indices, str):
            if (outside := indices[(indices >= size) | (indices < -size * self.wrap)]).size:
                raise UsageError(f"the index {outside[0]} is outside [{-size * self.wrap}, {size})", column=name)
            return source._replace(cell_shape=before + indices.shape + after)
        if not (kind := planner.types[indices]).is_sequence or kind.cell_shape[: axis - 2] != before:
            cause = f"on axis {axis} of {source}, the indices must begin with the shape of the axes before it"
            raise UsageError(f"{cause}, and they are {kind}", column=indices)
        return source._replace(cell_shape=kind.cell_shape + after)
