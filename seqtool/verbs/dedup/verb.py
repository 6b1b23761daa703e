from collections.abc import Sequence

from seqtool.compute.minhash import LEAST_SIMILARITY, Banding
from seqtool.errors import UsageError
from seqtool.options.kinds import COLUMNS, FLAG, NAME, NUMBER, option
from seqtool.plan.planner import Planner
from seqtool.stages.hashing import DropMarked
from seqtool.verbs.base import Example, Verb
from seqtool.verbs.dedup.clustering import ClusteringStage
from seqtool.verbs.dedup.exact import DigestRows, FindEqual
from seqtool.verbs.dedup.near import FindSimilar, SketchRows
from seqtool.verbs.keys import NGRAM, key_columns, ngram_column


class Dedup(Verb):
    """Keep the first of the rows that are equal, or with --near, similar.

    Rows are compared by their only sequence column, and where there is none, by all columns. Null equals null, NaN
    equals NaN, and -0.0 equals 0.0.

    With --near J, two rows are similar if their sets of N-grams have a Jaccard similarity of J or more, and a cluster
    is the rows that such pairs connect. It finds 99% of the pairs from J + 0.1 up, and joins none below J - 0.15. A
    row shorter than N is one N-gram.
    """

    name = "dedup"
    examples = (
        Example("dedup", {"x": [[5, 6], [7], [5, 6]]}, {"x": [[5, 6], [7]]}),
        Example(
            "dedup --near 0.5 --ngram 2 --cluster-as first",
            {"x": [[1, 2, 3, 4], [7], [1, 2, 3, 4, 5]]},
            {"x": [[1, 2, 3, 4], [7], [1, 2, 3, 4, 5]], "first": [0, 1, 0]},
        ),
    )

    columns: Sequence[str] = option(COLUMNS, "The columns to compare, of any type.", default=(), short="-c")
    near: float | None = option(NUMBER._replace(metavar="J"), f"The least similarity, from {LEAST_SIMILARITY} to 1.")
    ngram: int = option(NGRAM, "For --near: the cells in an N-gram.", default=5)
    cluster_as: str | None = option(NAME, "Keep every row, and add the row number of its cluster's first.")
    replace: bool = option(FLAG, "Let a new column replace one of its name.", default=False)

    def check(self) -> None:
        self.only_with(self.near is not None, "--near", "ngram")
        if self.near is not None and not LEAST_SIMILARITY <= self.near <= 1:
            raise UsageError(f"--near takes a similarity from {LEAST_SIMILARITY} to 1, not {self.near:g}")

    def plan(self, planner: Planner) -> None:
        step, hashes, is_numbered = planner.step, planner.hidden("hashes"), self.cluster_as is not None
        marks = (
            planner.hidden("repeats") if self.cluster_as is None else planner.new_name(self.cluster_as, self.replace)
        )
        clustering: ClusteringStage
        if self.near is None:
            planner.add(DigestRows(step, key_columns(planner, self.columns, "-c", [marks]), hashes), hidden=True)
            clustering = FindEqual(step, hashes, marks, is_numbered)
        else:
            column, banding = ngram_column(planner, self.columns, "--near"), Banding.for_similarity(self.near)
            planner.add(SketchRows(step, column, hashes, self.ngram, banding), hidden=True)
            clustering = FindSimilar(step, hashes, marks, is_numbered, banding)
        planner.add(clustering, {marks: []}, hidden=not is_numbered)
        if not is_numbered:
            planner.add(DropMarked(step, marks, "all but the first row of each cluster"))
