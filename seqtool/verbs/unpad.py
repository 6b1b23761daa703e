from typing import Any

from seqtool.errors import UsageError
from seqtool.options.kinds import COLUMN, COUNT, SIDE, VALUE, option, or_column
from seqtool.plan.planner import Planner
from seqtool.stages.program import Op
from seqtool.stages.selection import KeepUnmasked, StrippedLengths
from seqtool.verbs.base import Example, ResultVerb


class Unpad(ResultVerb):
    """Remove padding: cells at the ends, or what lengths, a mask or a value mark as padding."""

    name = "unpad"
    examples = (
        Example("unpad --before 1 --after 1", {"x": [[1, 7, 8, 2], [1, 2]]}, {"x": [[7, 8], []]}),
        Example("unpad --value 0", {"x": [[7, 0, 8, 0], [9, 0, 0, 0]]}, {"x": [[7, 0, 8], [9]]}),
    )

    before: int | None = option(COUNT, "Remove this many cells from the start. A row that is too short is an error.")
    after: int | None = option(COUNT, "Remove this many from the end.")
    lengths: int | str | None = option(or_column(COUNT), "Keep this many cells. A length outside the row is an error.")
    mask: str | None = option(COLUMN, "Keep the cells where this column is not 0. It is trimmed too.")
    value: Any = option(VALUE, "Strip the run of this cell.")
    side: str = option(SIDE, "Where the padding is, for --lengths and --value.", default="right")

    def check(self) -> None:
        self.require_one_of(("before", "after"), "lengths", "mask", "value")

    def plan(self, planner: Planner) -> None:
        names = self.select(planner, self.lengths, self.mask)
        targets = self.targets(planner, names)
        self.warn_if_idle(planner, self.given("lengths", "value"), "--lengths or --value", "side")
        keep = "First" if self.side == "right" else "Last"
        if self.mask is not None:
            self._plan_mask(planner, self.mask, targets)
        elif self.lengths is not None:
            op = Op(keep, planner.row_number(self.lengths, "--lengths"), 1, refusal=_outside, drops=False)
            planner.move(targets, {name: [op] for name in names})
        elif self.value is not None:
            lengths = {name: planner.hidden(f"lengths of {name}") for name in names}
            for name, value in self.fills(planner, names, "value").items():
                planner.add(StrippedLengths(planner.step, name, lengths[name], value, self.side == "left"), hidden=True)
            planner.move(targets, {name: [Op(keep, lengths[name], drops=False)] for name in names})
        else:
            op = Op("Trim", self.before or 0, self.after or 0, refusal=too_short, drops=False)
            planner.move(targets, {name: [op] for name in names})

    def _plan_mask(self, planner: Planner, mask: str, targets: dict[str, str]) -> None:
        kind = planner.sequence(mask, "--mask")
        if not kind.is_numeric or kind.cell_shape:
            raise UsageError(f"--mask needs one number or bool for each cell, and this is {kind}", column=mask)
        sources = {target: source for source, target in targets.items()}
        if self.as_ is None:
            sources[mask] = mask
        stage = KeepUnmasked(planner.step, mask, sources, planner.types)
        planner.add(stage, {target: [source] for target, source in sources.items()}, drops=False)


def too_short(length: int, before: int, after: int) -> tuple[str, str]:
    cause = f"the row has {length} cells, fewer than --before {before} and --after {after} together"
    return cause, f'To leave such rows out, put this first: filter --where "len(COL) >= {before + after}" then ...'


def _outside(length: int, wanted: int, _: int) -> tuple[str, str]:
    return f"the length {wanted} is outside the row, which has {length} cells", "slice --first keeps at most that many."
