from collections.abc import Mapping
from typing import Any

from seqtool.compute.key_table import is_key_type
from seqtool.errors import UsageError
from seqtool.options.kinds import COLUMN, SEED, choice, option, whole_number
from seqtool.plan.planner import Planner
from seqtool.verbs.base import ColumnVerb, Example
from seqtool.verbs.mix.draw import DrawRows, Mixture
from seqtool.verbs.mix.stages import FindSources, UseRows
from seqtool.verbs.mix.weights import WEIGHTS, sources_of
from seqtool.verbs.shuffle import Shuffle


class Mix(ColumnVerb):
    """Draw rows so that a column's values have given shares, and shuffle them.

    Each share is met to within a row. Without --total the result is the largest mixture that repeats no row. With it,
    a row is repeated only when all rows of its value have been used as often. Every value needs a weight, which may
    be 0; null is spelled null.
    """

    name = "mix"
    examples = (
        Example(
            "mix --by s --weights a=1,b=1 --total 4",
            {"x": [[5, 6], [7]], "s": ["a", "b"]},
            {"x": [[7], [7], [5, 6]], "s": ["b", "b", "a"]},
        ),
    )

    by: str = option(COLUMN, "The column that says which source a row is from.")
    weights: str | Mapping[Any, Any] = option(WEIGHTS, "Each value's weight. They need not add up to 1.")
    unit: str = option(
        choice("cells", "rows"), "What the shares are of: the selected column's cells, or rows.", default="cells"
    )
    total: int | None = option(whole_number(0, 10**15), "The cells or rows of the result.")
    seed: int = option(SEED, "Chooses the rows and their order.", default=0)

    def check(self) -> None:
        self.require("by", "weights")

    def plan(self, planner: Planner) -> None:
        kind = planner.find(self.by)
        if kind.is_sequence or not is_key_type(kind.element):
            raise UsageError(f"--by needs one text, number or time a row, and this is {kind}", column=self.by)
        assert isinstance(self.weights, Mapping)
        mixture = Mixture(self.by, sources_of(self.weights, self.by, kind), self.total, self.seed)
        sized = self._sized(planner)
        source, uses = planner.hidden("source"), planner.hidden("uses")
        size = planner.hidden("size") if sized else None
        planner.add(FindSources(planner.step, mixture, sized, source, size), hidden=True)
        planner.add(DrawRows(planner.step, mixture, source, size, uses), hidden=True)
        planner.add(UseRows(planner.step, uses))
        Shuffle(seed=self.seed).plan(planner)

    def _sized(self, planner: Planner) -> list[str]:
        """Return the columns whose cells are shared out."""
        if self.unit == "rows":
            planner.names(self.columns)
            return []
        if not self.columns and not planner.sequences():
            hint = "For shares of the rows add --unit rows. For shares of the tokens, tokenize first."
            raise UsageError("there is no sequence column whose cells could be shared out", hint=hint)
        return self.select(planner)
