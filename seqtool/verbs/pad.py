from typing import Any

import pyarrow as pa

from seqtool.data.cell import Cell
from seqtool.data.types import MAX_ROW_CELLS, ColumnType
from seqtool.errors import UsageError
from seqtool.options.kinds import COUNT, NAME, POSITIVE, SIDE, VALUE, choice, option, or_word
from seqtool.plan.planner import Planner
from seqtool.stages.program import Op, Program
from seqtool.verbs.base import Example, ResultVerb

MASK = ColumnType(pa.int8(), is_sequence=True)


class Pad(ResultVerb):
    """Add cells at the ends of each row, and fill rows up to a length.

    A row becomes: --before cells, --bos, its own cells, --eos, --after cells. Then it is filled up, on --side.
    """

    name = "pad"
    examples = (
        Example("pad --bos 1 --eos 2", {"x": [[7, 8], []]}, {"x": [[1, 7, 8, 2], [1, 2]]}),
        Example(
            "pad --eos 2 --to 3 --overflow truncate --mask-as mask",
            {"x": [[5, 6, 7, 8], [9]]},
            {"x": [[5, 6, 2], [9, 2, 0]], "mask": [[1, 1, 1], [1, 1, 0]]},
        ),
    )

    before: int = option(COUNT, "Add this many fills at the start.", default=0)
    after: int = option(COUNT, "Add this many at the end.", default=0)
    fill: Any = option(VALUE, "The cell to fill with. By default 0 for numbers, and otherwise null.")
    after_fill: Any = option(VALUE, "The cell for --after, if it is not --fill.")
    bos: Any = option(VALUE, "Add this cell just before the row's own.")
    eos: Any = option(VALUE, "Add this cell just after them.")
    to: int | str | None = option(or_word(COUNT, "longest"), "Fill up to this length. longest reads the input twice.")
    multiple_of: int = option(POSITIVE, "Fill up to a multiple of this.", default=1)
    side: str = option(SIDE, "Where to fill up.", default="right")
    overflow: str = option(
        choice("error", "truncate", "keep"), "What to do with a row longer than --to.", default="error"
    )
    truncate_side: str = option(SIDE, "Where to cut the row's own cells. The added ends survive.", default="right")
    mask_as: str | None = option(NAME, "Add an int8 column: 0 where a row was filled up, and 1 elsewhere.")
    lengths_as: str | None = option(NAME, "Add an int32 column of the lengths before filling up.")

    def check(self) -> None:
        self.only_with(self.to is not None, "--to", "overflow")
        self.only_with(self.overflow == "truncate", "--overflow truncate", "truncate_side")
        if isinstance(self.to, int) and self.overflow != "keep" and self._ends > self.to:
            raise UsageError(f"the {self._ends} cells added at the ends do not fit --to {self.to}")

    @property
    def reads_twice(self) -> bool:
        return self.to == "longest"

    @property
    def _fills_up(self) -> bool:
        return self.to is not None or self.multiple_of > 1

    @property
    def _ends(self) -> int:
        return self.before + self.after + (self.bos is not None) + (self.eos is not None)

    def plan(self, planner: Planner) -> None:
        names = self.select(planner)
        targets = self.targets(planner, names)
        self.warn_if_idle(planner, self._fills_up, "--to or --multiple-of", "side")
        after_fills = self.cells(planner, names, "after_fill")
        uses_fill = self.before or self._fills_up or (self.after and after_fills.keys() != set(names))
        fills = self.fills(planner, names) if uses_fill else self.cells(planner, names, "fill")
        bos, eos = (self.cells(planner, names, field, for_each=True) for field in ("bos", "eos"))

        for name in filter(None, (self.mask_as, self.lengths_as)):
            # If it names a struct's field, that is taken out before the pass begins.
            planner.has(name)

        fused = planner.fuse(names)
        if len(names) > 1 and (self.mask_as is not None or self.lengths_as is not None):
            fused.alignments.append((planner.step, {name: planner.moved(name, name) for name in names}))
        framed = {}
        for name in names:
            ends = self._framing(
                fills.get(name), after_fills.get(name) or fills.get(name), bos.get(name), eos.get(name)
            )
            framed[name] = planner.moved(name, targets[name], *ends)
        lengths = planner.longest(framed) if self.to == "longest" else dict.fromkeys(names, self.to)
        for name in names:
            filled = self._filled(planner, framed[name], targets[name], lengths[name], fills.get(name))
            planner.assign(targets[name], filled, [name])
        if self.mask_as is not None:
            self._add_mask(planner, self.mask_as, framed[names[0]], lengths[names[0]])
        if self.lengths_as is not None:
            planner.assign(planner.new_name(self.lengths_as, self.replace), framed[names[0]].lengths())

    def _add_mask(self, planner: Planner, name: str, framed: Program, length: Any) -> None:
        """Add the mask: the framed row, overwritten with 1 and then filled up with 0."""
        sized = framed._replace(type=MASK.with_length(framed.type.length), ops=framed.measured)
        ones = planner.moved(sized, name, Op("KeepBefore", 0, fill=Cell.full(MASK, 1)))
        mask = self._filled(planner, ones, name, length, Cell.full(MASK, 0))
        planner.assign(planner.new_name(name, self.replace), mask._replace(is_mask=True))

    def _framing(self, fill: Cell | None, after_fill: Cell | None, bos: Cell | None, eos: Cell | None) -> list[Op]:
        ops = []
        if isinstance(self.to, int) and self.overflow == "truncate":
            ops.append(Op("First" if self.truncate_side == "right" else "Last", self.to - self._ends))
        elif isinstance(self.to, int) and self.overflow == "error":
            ops.append(Op("Require", 0, self.to - self._ends, refusal=self._too_long))
        ends = [("Prepend", int(bool(bos)), bos), ("Append", int(bool(eos)), eos)]
        ends += [("Prepend", self.before, fill), ("Append", self.after, after_fill)]
        return ops + [Op(name, count, fill=cell) for name, count, cell in ends if count]

    def _filled(self, planner: Planner, program: Program, target: str, length: Any, fill: Cell | None) -> Program:
        if not self._fills_up:
            return program
        width = -(-(length or 0) // self.multiple_of) * self.multiple_of
        if width > MAX_ROW_CELLS:
            raise UsageError(f"a row can have at most {MAX_ROW_CELLS} cells, and these would have {width}")
        name = "FillRight" if self.side == "right" else "FillLeft"
        ops = [Op(name, width, self.multiple_of, fill, refuses_null_rows=self.to is not None)]
        if self.to == "longest" and length is not None:
            ops.insert(
                0, Op("Require", 0, length, refusal=lambda *_: ("the input changed between its two passes", None))
            )
        filled = planner.moved(program, target, *ops)
        # An input with no cells keeps plain lists, since Parquet has no fixed size of 0.
        is_fixed = width > 0 if self.to == "longest" else self.to is not None and self.overflow != "keep"
        return filled._replace(type=filled.type.with_length(width)) if is_fixed else filled

    def _too_long(self, length: int, *_: int) -> tuple[str, str]:
        ends = f" and {self._ends} added at its ends" if self._ends else ""
        cause = f"the row has {length} cells{ends}, more than --to {self.to}"
        return cause, "Add --overflow truncate to cut such rows, or --overflow keep to leave them longer."
