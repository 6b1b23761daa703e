from typing import Any

import numpy as np

from seqtool.compute.steps import largest_parts
from seqtool.data.cell import Cell
from seqtool.data.column import HostArray
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError
from seqtool.options.kinds import AXIS, FLAG, INTEGER, VALUE, list_of, option, or_column, or_word
from seqtool.plan import values
from seqtool.plan.planner import Planner
from seqtool.stages.program import Op
from seqtool.verbs.base import Example, ResultVerb, axis_of


class Roll(ResultVerb):
    """Shift cells along one or more axes, wrapping around or filling in behind them.

    On axis 1 each row wraps at its own length. Axis 0 rolls the rows of the whole input, and flat rolls all its values
    and keeps the shape; both take any column.
    """

    name = "roll"
    examples = (
        Example("roll --by 1", {"x": [[5, 6, 7], [8, 9]]}, {"x": [[7, 5, 6], [9, 8]]}),
        Example("roll --by -1 --fill -100", {"x": [[5, 6, 7], [8, 9]]}, {"x": [[6, 7, -100], [9, -100]]}),
    )

    by: Any = option(or_column(list_of(INTEGER)), "Position p goes to (p + N) mod the size. One number for each axis.")
    axis: Any = option(or_word(list_of(AXIS), "flat"), "The axes. A negative one counts from the last.", default=(1,))
    inverse: bool = option(FLAG, "Roll the other way, which undoes it.", default=False)
    fill: Any = option(VALUE, "Fill in behind, so that nothing wraps round.")

    def check(self) -> None:
        self.require("by")
        shifts, axes = (1 if isinstance(given, str) else len(given) for given in (self.by, self.axis))
        if shifts != axes:
            raise UsageError(f"--by needs one shift for each axis, and there are {shifts} for {axes}")

    def plan(self, planner: Planner) -> None:
        takes_any = self.axis == "flat" or all(axis <= 0 for axis in self.axis)
        names = self.select(planner, any_kind=takes_any)
        targets = self.targets(planner, names)
        if isinstance(self.by, str):
            planner.row_number(self.by, "--by")
        planner.prefer_tensors(names if self.axis == "flat" or min(self.axis) < 0 else ())
        types = {name: planner.types[name] for name in names}
        if self.axis == "flat":
            types = {name: ColumnType(kind.element) for name, kind in types.items()}
        fills = {} if self.fill is None else values.fills(self.fill, "--fill", types, planner.visible)
        shifts = {name: self._shifts(name, planner.types[name]) for name in names}

        whole = {name: by for name, by in shifts.items() if 0 in by}
        if whole:
            self._plan_whole(planner, targets, whole, fills)
        for name, target in targets.items():
            rest = {axis: by for axis, by in shifts[name].items() if axis}
            if rest:
                self._plan_within(planner, target if name in whole else name, target, rest, fills.get(name))

    def _shifts(self, name: str, kind: ColumnType) -> dict[int, Any]:
        """Return the shift on each axis, where flat counts as 0. Shifts on one axis add up."""
        axes = [0] if self.axis == "flat" else [axis_of(axis, name, kind) for axis in self.axis]
        if isinstance(self.by, str):
            if axes == [0]:
                raise UsageError("the whole input is rolled by one number, and not by a column")
            return {axes[0]: self.by}
        if self.fill is not None and len(set(axes)) < len(axes):
            raise UsageError("with --fill, an axis may come only once")
        sums = {axis: sum(by for at, by in zip(axes, self.by, strict=True) if at == axis) for axis in axes}
        if any(abs(by) >= 2**63 - 1 for by in sums.values()):
            raise UsageError("the shifts on one axis add up to more than 64 bits hold")
        return {axis: -by if self.inverse else by for axis, by in sums.items()}

    def _plan_whole(
        self, planner: Planner, targets: dict[str, str], shifts: dict[str, dict[int, int]], fills: dict[str, Cell]
    ) -> None:
        from seqtool.verbs.roll.stage import RollInput, WholeRoll

        rolls = {
            targets[name]: WholeRoll(name, by[0], self.axis == "flat", fills.get(name), is_counted=len(by) == 1)
            for name, by in shifts.items()
        }
        stage = RollInput(planner.step, rolls, planner.types, planner.split_type([*shifts, *rolls]))
        planner.add(stage, {name: [roll.source] for name, roll in rolls.items()}, drops=False)

    def _plan_within(
        self, planner: Planner, source: str, target: str, shifts: dict[int, Any], fill: Cell | None
    ) -> None:
        by, inner = shifts.get(1), {axis: by for axis, by in shifts.items() if axis > 1}
        if inner and isinstance(self.by, str):
            from seqtool.verbs.roll.by_column import plan_inner_roll

            plan_inner_roll(planner, source, target, next(iter(inner)), self.by, self.inverse, fill)
            return
        inverse = int(self.inverse and isinstance(by, str))
        is_huge = isinstance(by, str) and planner.types[by].dtype == "u8"
        op = (
            Op("Shift", by or 0, inverse, fill)
            if fill
            else Op("Rotate", by or 0, inverse, refusal=_too_far if is_huge else None)
        )
        if inner:
            # The inside of a cell is rearranged last, which must not happen to a fill, so a fill needs a second pass.
            planner.fuse([source])
            program = planner.moved(source, target, op if fill is None else Op("Shift", fill=fill))
            planner.assign(target, program._replace(inner=(_parts(program.type, inner, fill), fill)), [source])
        if not inner or (by is not None and fill is not None):
            planner.move({target if inner else source: target}, {target if inner else source: [op]})


def _parts(kind: ColumnType, shifts: dict[int, int], fill: Cell | None) -> HostArray:
    sources = np.arange(max(kind.cell_elements, 1))
    if kind.cell_elements:
        sources = sources.reshape(kind.cell_shape)
        for axis, by in shifts.items():
            size = kind.cell_shape[axis - 2]
            sources = np.roll(sources, by % size, axis - 2)
            if fill is not None:
                vacated = slice(None, by) if by >= 0 else slice(by, None)
                np.moveaxis(sources, axis - 2, 0)[vacated] = -1
    return largest_parts(sources)


def _too_far(_: int, by: int, __: int) -> tuple[str, None]:
    return f"the shift {by} is too large", None
