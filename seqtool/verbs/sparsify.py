from typing import Any

from seqtool.data.cell import Cell
from seqtool.errors import UsageError
from seqtool.options.kinds import NAME, VALUE, option
from seqtool.plan.planner import Planner
from seqtool.stages.selection import KeepDifferent
from seqtool.verbs.base import Example, ResultVerb


class Sparsify(ResultVerb):
    """Keep the cells that differ from a fill, and give their positions. densify undoes it.

    NaN equals NaN, -0.0 equals 0.0, and a null equals only a null. --format csr writes a matrix for scipy.
    """

    name = "sparsify"
    examples = (
        Example(
            "sparsify --indices-as i", {"x": [[7, 0, 0, 8], [0, 9, 0, 0]]}, {"x": [[7, 8], [9]], "i": [[0, 3], [1]]}
        ),
    )

    fill: Any = option(VALUE, "The cell to leave out. By default 0 for numbers, and otherwise null.")
    indices_as: str = option(NAME, "The new column of positions, as int64.")

    def check(self) -> None:
        self.require("indices_as")

    @property
    def takes_several(self) -> bool:
        return False

    def plan(self, planner: Planner) -> None:
        names = self.select(planner)
        if len(names) > 1:
            raise UsageError(f"sparsify takes one column, and {len(names)} are selected")
        ((source, target),) = self.targets(planner, names).items()
        indices = planner.new_name(self.indices_as, self.replace)
        if indices == target:
            raise UsageError(f"the step writes {indices!r} twice")
        fill = self.fills(planner, names)[source]
        width = _matrix_width(planner, source, fill) if planner.writes_matrix else None
        stage = KeepDifferent(planner.step, source, target, planner.types[source], fill, indices)
        planner.add(stage, {target: [source], indices: []}, drops=False)
        if width is not None:
            planner.matrix_widths[indices] = width


def _matrix_width(planner: Planner, source: str, fill: Cell) -> int:
    """Return the length of the longest row, which is 0 until a pre-pass has found it."""
    if fill.values.any() or fill.nulls is not None:
        hint = "Leave out --fill, or write Parquet or Arrow."
        raise UsageError("a sparse matrix leaves out zeros, and this step another value", hint=hint, column=source)
    planner.fuse([source])
    return planner.longest({source: planner.moved(source, source)})[source] or 0
