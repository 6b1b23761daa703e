from seqtool.errors import UsageError
from seqtool.options.kinds import FLAG, NAME, POSITIVE, choice, option
from seqtool.options.run import SPLIT
from seqtool.plan.planner import Planner
from seqtool.verbs.base import ColumnVerb, Example
from seqtool.verbs.pack.best_fit import PackByBestFit
from seqtool.verbs.pack.flat import PackValues
from seqtool.verbs.pack.stage import PackByCutting, Packing


class Pack(ColumnVerb):
    """Pack rows together into rows of at most N cells.

    The strategy concat lays all rows end to end and cuts anywhere. best-fit keeps rows whole: it takes the longest
    first, and adds each to the fullest row that has room. Columns that are not sequences cannot be packed, so leave
    them out with --keep or --drop. Empty and null rows add no cells. A flat .npy file is cut into rows.
    """

    name = "pack"
    examples = (
        Example(
            "pack --to 4 --positions-as pos",
            {"x": [[1, 2, 3], [4, 5], [6]]},
            {"x": [[1, 2, 3, 4], [5, 6]], "pos": [[0, 1, 2, 0], [0, 0]]},
        ),
        Example(
            "pack --to 4 --strategy best-fit --lengths-as n",
            {"x": [[1, 2, 3], [4, 5], [6]]},
            {"x": [[1, 2, 3, 6], [4, 5]], "n": [[3, 1], [2]]},
        ),
    )

    to: int = option(POSITIVE, "The most cells in a row.")
    strategy: str = option(choice("concat", "best-fit"), "How rows are joined.", default="concat")
    remainder: str = option(
        choice("keep", "drop"), "For concat: what to do with a short last row. drop gives a fixed size.", default="keep"
    )
    buffer_rows: int = option(POSITIVE, "For best-fit: how many rows are packed together.", default=10_000)
    overflow: str = option(
        choice("error", "split", "truncate", "drop"), "For best-fit: what to do with a longer row.", default="error"
    )
    lengths_as: str | None = option(NAME, "Add a column that lists the lengths of each row's pieces.")
    positions_as: str | None = option(NAME, "Add a column that counts from 0 in each piece. A cut starts a new piece.")
    offsets_as: str | None = option(NAME, "Add a column of the pieces' bounds, from 0: FlashAttention's cu_seqlens.")
    replace: bool = option(FLAG, "Let a new column replace one of its name.", default=False)

    def check(self) -> None:
        self.require("to")
        self.only_with(self.strategy == "concat", "--strategy concat", "remainder")
        self.only_with(self.strategy == "best-fit", "--strategy best-fit", "buffer_rows", "overflow")

    def plan(self, planner: Planner) -> None:
        names = self._flat_values(planner) or self.select(planner, all_by_default=True)
        is_flat = not planner.types[names[0]].is_sequence
        new_names = (self.lengths_as, self.positions_as, self.offsets_as)
        added = [planner.new_name(name, self.replace) for name in new_names if name]
        if len(set(added)) < len(added):
            raise UsageError(f"the step writes {max(added, key=added.count)!r} twice")
        names = [name for name in names if name not in added]
        if not names:
            raise UsageError(f"{added[0]!r} would replace the only column to pack", hint="Choose another name.")
        types = {name: planner.types[name]._replace(is_sequence=True) for name in names}
        by_default = not self.given("columns", "all_columns")
        split = planner.split_type([*names, *added])
        packing = Packing(types, by_default, self.to, *new_names, split)

        carried = names if split is None else [*names, SPLIT]
        left_out = [name for name in planner.visible if name not in carried and name not in added]
        packed = [name for name in dict.fromkeys([*planner.visible, *carried]) if name in carried]
        planner.keep_only(packed, "pack joins rows, and carries only the sequence columns that it packs", left_out)
        sources: dict[str, list[str]] = {name: [] for name in added}
        if is_flat:
            planner.add(PackValues(planner.step, packing, self.remainder == "keep"), sources)
        elif self.strategy == "concat":
            planner.add(PackByCutting(planner.step, packing, self.remainder == "keep"), sources)
        else:
            planner.add(PackByBestFit(planner.step, packing, self.buffer_rows, self.overflow), sources)

    def _flat_values(self, planner: Planner) -> list[str]:
        """Return the columns of -c, or else the only one, if they have one number a row."""
        names = planner.names(self.columns) or [name for name in planner.visible if name != SPLIT]
        if self.all_columns or not (self.columns or len(names) == 1):
            return []
        if not all(planner.types[name].is_scalar for name in names):
            return []
        for flag in self.given("strategy", "lengths_as", "positions_as", "offsets_as"):
            hint = "Cut them into rows with --lengths-from, or take each .npy file for one with --npy-as row."
            raise UsageError(f"{flag} needs rows of cells, and these are flat values", hint=hint, column=names[0])
        return names
