import threading
from collections.abc import Mapping, Sequence

import pyarrow as pa

from seqtool.compute.digests import HashableRows
from seqtool.data.column import Column
from seqtool.data.from_arrow import as_column
from seqtool.data.types import ColumnType
from seqtool.devices.cpu import HOST
from seqtool.errors import SeqtoolError, UsageError
from seqtool.options.kinds import COLUMNS, FILE, FLAG, NAME, option, texts
from seqtool.plan.planner import Planner
from seqtool.stages.base import Run
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.stages.hashing import DropMarked, HashingStage
from seqtool.verbs.base import Example, Verb
from seqtool.verbs.decontaminate.loading import Against, Loaded, load
from seqtool.verbs.keys import NGRAM, ngram_column

TABLES = texts("PATH")._replace(path_pattern=FILE.path_pattern)


class Decontaminate(Verb):
    """Drop the rows that share a run of N cells with a row of another table, such as a benchmark.

    That table's column must have the same name, or be its only sequence column. Its rows that are shorter than N, but
    not empty, match any row that contains them. Both sides must be tokenized alike.
    """

    name = "decontaminate"
    examples = (
        Example(
            "decontaminate --against samples/docs.parquet --ngram 3",
            {"x": [[7, 464, 26450, 1364], [464, 26450, 7]]},
            {"x": [[464, 26450, 7]]},
        ),
    )

    against: Sequence[str] = option(TABLES, "A file or a folder, in any input format. It may repeat.", default=())
    columns: Sequence[str] = option(COLUMNS._replace(metavar="COL"), "The column to compare.", default=(), short="-c")
    ngram: int = option(NGRAM, "The cells in a run.", default=13)
    matched_as: str | None = option(NAME, "Keep every row, and add whether it shares a run, as a bool.")
    replace: bool = option(FLAG, "Let a new column replace one of its name.", default=False)

    def check(self) -> None:
        if not self.against:
            raise UsageError("--against is required")
        if "-" in self.against:
            raise UsageError("--against cannot read standard input", hint="Write that table to a file first.")

    @property
    def tables_read(self) -> list[tuple[str, str]]:
        return [("--against", path) for path in self.against]

    def plan(self, planner: Planner) -> None:
        column, is_kept = ngram_column(planner, self.columns, "the step"), self.matched_as is not None
        marks = (
            planner.hidden("matches") if self.matched_as is None else planner.new_name(self.matched_as, self.replace)
        )
        planner.add(MatchRows(planner.step, column, marks, self.against, self.ngram), {marks: []}, hidden=not is_kept)
        if not is_kept:
            planner.add(DropMarked(planner.step, marks, "the rows that match"))


class MatchRows(HashingStage):
    needs_run = True

    def __init__(
        self, step: Step, column: Mapping[str, ColumnType], target: str, paths: Sequence[str], ngram: int
    ) -> None:
        super().__init__(step, column, target, ColumnType(pa.bool_()))
        self._against = Against(paths, self.reads[0], column[self.reads[0]], ngram)
        # A list, so that a pre-pass's copy of the stage shares what it loads.
        self._loaded: list[Loaded] = []
        self._loading = threading.Lock()

    def describe(self) -> str:
        return f"look up the {self._against.ngram}-grams of {self.listing} in {', '.join(self._against.paths)}"

    def prepare(self, run: Run) -> None:
        with self._loading:
            try:
                self._loaded[:] = self._loaded or [load(self._against, run)]
            except SeqtoolError as error:
                error.step = str(self.step)
                raise

    def run(self, context: ChunkContext) -> None:
        runs = self._loaded[0].runs
        column, device = as_column(self.column(context, self.reads[0])), context.device
        if not runs.suits(device):
            column, device = context.on_host(self.reads[0]), HOST
        context[self.target] = Column(self.writes[self.target], runs.matches(device, HashableRows.of(device, column)))
