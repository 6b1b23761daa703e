import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.compute.digests import terms
from seqtool.data import arrow_buffers
from seqtool.data.column import ArrowColumn
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError
from seqtool.options.kinds import COLUMNS, FLAG, NAME, SEED, option
from seqtool.options.run import SPLIT
from seqtool.options.weights import shares_of, weights
from seqtool.plan.planner import Planner
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.stages.hashing import HashingStage
from seqtool.verbs.base import Example, Verb
from seqtool.verbs.keys import key_columns


class Split(Verb):
    """Add the text column split, which puts each row in a part such as train or val.

    The part depends only on the seed and the row's --by values, so equal rows stay together and new data never moves
    an old row. The weights are met on average. To write the parts separately, put {split} in -o, or use --format hf.
    """

    name = "split"
    examples = (
        Example(
            "split --into train=2,val=1",
            {"x": [[5, 6], [7], [8], [5, 6]]},
            {"x": [[5, 6], [7], [8], [5, 6]], "split": ["train", "val", "train", "train"]},
        ),
    )

    into: str | Mapping[str, Any] = option(weights("NAME"), "Each part's weight. They need not add up to 1.")
    by: Sequence[str] = option(
        COLUMNS._replace(metavar="COL,.."),
        "The columns that decide. By default the only sequence column, and where there is none, all columns.",
        default=(),
    )
    seed: int = option(SEED, "Chooses the parts.", default=0)
    as_: str = option(NAME, "The new column.", default=SPLIT)
    replace: bool = option(FLAG, "Let a new column replace one of its name.", default=False)

    def check(self) -> None:
        self.require("into")
        if any(not name or "," in name for name in self.into):
            raise UsageError("--into needs a name and a weight for each part, as in train=9,val=1")

    def plan(self, planner: Planner) -> None:
        if planner.has(self.as_) and not self.replace:
            hint = "To deal all rows anew, add --replace. To keep that column, name the new one with --as."
            raise UsageError(f"the column {self.as_!r} exists", hint=hint)
        assert isinstance(self.into, Mapping)
        keys = key_columns(planner, self.by, "--by", [SPLIT, self.as_])
        for key in keys:
            planner.note_key(key, is_ordered=False)
        planner.add(AssignParts(planner.step, keys, self.as_, shares_of(self.into), self.seed), {self.as_: []})


class AssignParts(HashingStage):
    """Lays the parts side by side over the 64-bit numbers, in the order given, and hashes each row to one."""

    def __init__(
        self, step: Step, keys: Mapping[str, ColumnType], target: str, shares: Mapping[str, Fraction], seed: int
    ) -> None:
        super().__init__(step, keys, target, ColumnType(pa.string()))
        shares = {name: share for name, share in shares.items() if share}
        self._names, self._seed = list(shares), seed
        ends = list(itertools.accumulate(shares.values()))[:-1]
        self._bounds = np.array([math.floor(end * 2**64) for end in ends], np.uint64)

    def describe(self) -> str:
        return f"{self.target!r} = {' or '.join(self._names)}, by the hash of {self.listing} with seed {self._seed}"

    def run(self, context: ChunkContext) -> None:
        parts = np.searchsorted(self._bounds, terms(self._seed, self.digests(context))[:, 0], "right")
        names = arrow_buffers.text_array(self._names)
        context[self.target] = ArrowColumn(self.writes[self.target], arrow_buffers.take(names, parts))
