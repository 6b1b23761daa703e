from typing import Any

import pyarrow as pa

from seqtool.data.types import ColumnType
from seqtool.errors import UsageError
from seqtool.options.kinds import COLUMN, FLAG, NAME, POSITIVE, VALUE, choice, option
from seqtool.plan import values as value_rules
from seqtool.plan.planner import Planner
from seqtool.verbs.base import Example, Verb
from seqtool.verbs.densify.stage import DensifyStage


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
        if not (indices := planner.sequence(self.indices, "--indices")).is_integer or indices.cell_shape:
            raise UsageError(f"--indices needs a list of integers, and this is {indices}", column=self.indices)
        cells = ColumnType(pa.uint8(), True) if self.values is None else planner.sequence(self.values, "--values")
        if self.duplicates == "sum" and (not cells.is_numeric or cells.dtype.kind == "b"):
            raise UsageError(f"only numbers can be summed, and this is {cells}", column=self.values)
        if cells.cell_elements == 0:
            raise UsageError(f"--values has cells with nothing in them: {cells}", column=self.values)
        kind, target = cells.with_length(self.width), planner.new_name(self.as_, self.replace)
        (fill,) = value_rules.fills(self.fill, "--fill", {self.values or target: kind}, planner.visible).values()
        # Without values, a repeated index only sets the same 1 again.
        duplicates = self.duplicates or ("last" if self.values is None else "error")
        stage = DensifyStage(planner.step, self.indices, self.values, target, kind, fill, duplicates)
        planner.add(stage, {target: stage.reads})
