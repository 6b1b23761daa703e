"""Writes the tables that steps give besides their rows, such as a vocabulary."""

import copy
from collections.abc import Iterable
from types import TracebackType

from seqtool.data.chunk import Chunk
from seqtool.datasets.output_layout import FIELDS
from seqtool.datasets.outputs import Output, OutputOptions, plan_output
from seqtool.errors import UsageError
from seqtool.plan.plan import Plan
from seqtool.runtime.resources import Resources
from seqtool.stages.base import SideOutput
from seqtool.storage.commit import Commit
from seqtool.storage.pipe_sink import PipeSinks

NAME_HINT = "Name one file that ends in .parquet, .arrow or .jsonl, or for numbers in .npz."


class SideOutputs:
    """Stages the tables. They appear when the `with` block ends without an error, or with a commit that adopts them."""

    def __init__(self, pipes: PipeSinks | None = None) -> None:
        # Not the output's own, since a step writes its table while other threads open and close the output's files.
        self.commit = Commit(pipes)
        self._written: set[str] = set()

    def check(self, plan: Plan) -> None:
        """Refuse a table that its file's format cannot hold."""
        for stage in plan.stages:
            for table in stage.side_outputs:
                self._planned(table)

    def write(self, table: SideOutput, chunks: Iterable[Chunk], resources: Resources) -> None:
        # The step still holds its rows, so the writer gets small row groups.
        share = copy.copy(resources)
        share.divide(4 * resources.jobs)
        self._planned(table).write(chunks, share)
        self._written.add(table.path)

    def has(self, table: SideOutput) -> bool:
        return table.path in self._written

    def _planned(self, table: SideOutput) -> Output:
        try:
            if any(field in table.path for field in FIELDS):
                raise UsageError("it is one file, whose name takes no fields")
            return plan_output(table.path, OutputOptions(), table.schema, self.commit)
        except UsageError as error:
            raise UsageError(f"{table.flag}: {error.cause}", hint=NAME_HINT, path=table.path) from None

    def __enter__(self) -> "SideOutputs":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.commit.__exit__(kind, error, traceback)
