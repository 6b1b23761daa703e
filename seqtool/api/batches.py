"""A run's rows in batches of a fixed size, for a training loop."""

import contextlib
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from seqtool.api.backlog import Backlog
from seqtool.api.dealing import Deal
from seqtool.api.options import check_batch_options
from seqtool.api.workers import worker_turn
from seqtool.data.chunk import Chunk
from seqtool.datasets.inputs import Input
from seqtool.engine.alignment import AlignmentWatch
from seqtool.engine.runner import Runner
from seqtool.engine.warning import warn
from seqtool.options.run import RunOptions
from seqtool.plan.plan import Plan
from seqtool.runtime.resources import Resources
from seqtool.verbs.base import Verb

# Columns with equal lengths in so many rows count as aligned, so the warning need not wait for the epoch's end.
ALIGNED_ROWS = 1000


def batches(
    verbs: Sequence[Verb], paths: Sequence[str], deal: Deal, options: RunOptions, salt: str, split_workers: bool | None
) -> Generator[dict[str, Any], None, None]:
    """Checks the arguments at once. Nothing is read until the first batch is asked for."""
    deal.check()
    check_batch_options(options)
    return _batches(verbs, paths, deal, options, salt, split_workers)


def _batches(
    verbs: Sequence[Verb], paths: Sequence[str], deal: Deal, options: RunOptions, salt: str, split_workers: bool | None
) -> Generator[dict[str, Any], None, None]:
    turn = worker_turn((verbs, paths, deal, options), salt, split_workers)
    with Runner(options) as runner, runner.open(verbs, paths) as source:
        plan = runner.surveyed(verbs, source, salt)
        warn(plan.warnings)
        if source.rows is not None and not any(stage.changes_rows for stage in plan.stages):
            deal.require_equal_batches(source.rows)
        with (
            contextlib.closing(_results(runner, plan, source, salt)) as chunks,
            contextlib.closing(Backlog(plan.schema.types, runner.device())) as backlog,
        ):
            for number, size in enumerate(_batch_sizes(chunks, deal, backlog)):
                if turn.takes(number):
                    yield backlog.take(size)
                else:
                    backlog.skip(size)


def _batch_sizes(chunks: Iterator[Chunk], deal: Deal, backlog: Backlog) -> Iterator[int]:
    """Adds the rank's rows to the backlog, and yields each batch's size once its rows are there."""
    total = 0
    for chunk in chunks:
        backlog.add(chunk, deal.own_rows(total, chunk.rows) if deal.world_size > 1 else None)
        for _ in range(deal.full_batches(total), deal.full_batches(total + chunk.rows)):
            yield deal.rows
        total += chunk.rows
    yield from deal.last_sizes(total)


def _results(runner: Runner, plan: Plan, source: Input, salt: str) -> Generator[Chunk, None, None]:
    """The result's chunks, left on the device. It warns once of columns that are no longer aligned."""
    alignment, device = AlignmentWatch(plan, source.schema), runner.device()
    watched, has_warned = _WatchedInput(source, alignment), False
    with contextlib.closing(runner.stream(plan, watched, salt, to_host=False)) as chunks:
        for chunk in chunks:
            if alignment.names and not has_warned:
                with device.working():
                    alignment.see_output(chunk.only(alignment.names).fetched(device.get, resident=alignment.names))
                if watched.rows_seen >= min(ALIGNED_ROWS, source.rows or ALIGNED_ROWS):
                    warn(messages := alignment.warnings())
                    has_warned = bool(messages)
            yield chunk
    if not has_warned:
        warn(alignment.warnings())


class _WatchedInput(Input):
    """An input whose chunks an AlignmentWatch sees on their way."""

    def __init__(self, source: Input, alignment: AlignmentWatch) -> None:
        self.schema, self.rows, self.size = source.schema, source.rows, source.size
        self.description = source.description
        self.rows_seen = 0
        self._source, self._alignment = source, alignment

    def chunks(
        self, names: Sequence[str], resources: Resources, limit: int | None = None
    ) -> Generator[Chunk, None, None]:
        with contextlib.closing(self._source.chunks(names, resources, limit)) as chunks:
            for chunk in self._alignment.watch_input(chunks):
                self.rows_seen += chunk.rows
                yield chunk
