"""Runs one shard. This is all that a thread or a worker does, and doing it twice does no harm."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from seqtool.data.chunk import Chunk
from seqtool.data.types import Schema
from seqtool.engine.report import Report
from seqtool.engine.runner import Runner
from seqtool.errors import RunError, SeqtoolError
from seqtool.formats import storage
from seqtool.formats.addresses import is_remote
from seqtool.formats.commit import Commit
from seqtool.formats.outputs import COLUMN, Output, OutputOptions, plan_output
from seqtool.formats.writer import Intake
from seqtool.run_options import RunOptions
from seqtool.runtime.resources import Resources
from seqtool.shards import records
from seqtool.shards.layout import FORMAT_OF_KIND, Folder, Shard
from seqtool.shards.pace import Pace
from seqtool.shards.parts import PartTooLarge, fill_parts
from seqtool.shards.records import File, Record
from seqtool.verbs.base import Verb

PART_NUMBER = re.compile(r"^-\d{5,}")


class Job(NamedTuple):
    """What all the shards of a run share."""

    verbs: Sequence[Verb]
    options: RunOptions
    folder: Folder
    chain: str  # the fingerprint
    is_crowded: bool = False  # there are shards enough to keep every core busy


class Outcome(NamedTuple):
    record: Record
    report: Report | None = None
    error: SeqtoolError | None = None


class Stopped(Exception):
    """The run no longer wants this shard."""


def run_shard(job: Job, shard: Shard, runner: Runner, is_stopped: Callable[[], bool] = lambda: False) -> Outcome:
    """A failure with a known cause is returned, so that it can come back from a worker and be listed."""
    record = Record(shard.relative, "", job.chain, [])
    try:
        earlier = records.load(job.folder, shard)
        record = record._replace(outputs=earlier.outputs if earlier else [])
        # Before the reading, so that a file which changes meanwhile does not pass for finished.
        size, stamp = records.measure_input(shard)
        record = record._replace(input_stamp=stamp)
        least_ratio = 0.0
        while True:
            try:
                return _attempt(_Attempt(job, shard, size, least_ratio, is_stopped), runner, record)
            except PartTooLarge as error:
                least_ratio = error.ratio
    except SeqtoolError as error:
        failure = error
    except MemoryError:
        failure = RunError("out of memory", hint="Lower --memory or --threads.")
    except OSError as error:
        failure = RunError(str(error.strerror or error))
    return failed(job, shard, record, failure)


def failed(job: Job, shard: Shard, record: Record, error: SeqtoolError) -> Outcome:
    error.path = error.path or shard.path
    record = record._replace(error=str(error).partition("\n")[0])
    # In place, the old record may be all that tells a result from an input.
    if job.options.keep_going and not shard.is_in_place:
        with contextlib.suppress(SeqtoolError):
            records.save(job.folder, shard, record)
    return Outcome(record, error=error.with_traceback(None))


def shard_output(job: Job, shard: Shard, kind: str, schema: Schema, part: int | None) -> Output:
    it, folder = job.options, job.folder
    name = it.format or FORMAT_OF_KIND[kind]
    lengths_out = folder.lengths_out(shard, it.lengths_out, name, part)
    try:
        options = OutputOptions(name, it.compression, it.row_group_size, lengths_out)
        return plan_output(folder.output(shard, part), options, schema)
    except SeqtoolError as error:
        error.hint = error.hint and error.hint.replace(f"{COLUMN} in the name", f"{COLUMN}/ after the folder's name")
        raise


class _Attempt:
    """The runner's sink. It fills a commit and leaves it open, for the record may have to come first."""

    description = ""

    def __init__(self, job: Job, shard: Shard, size: int, least_ratio: float, is_stopped: Callable[[], bool]) -> None:
        self.job, self.shard = job, shard
        self.commit = Commit()
        self.pace = Pace(size, is_remote(shard.path), job.is_crowded)
        self.parts: int | None = None
        self._least_ratio = least_ratio
        self._is_stopped = is_stopped

    def planned(self, kind: str, schema: Schema) -> "_Attempt":
        self._output_of = partial(shard_output, self.job, self.shard, kind, schema)
        self._first = self._output_of(None if self.job.options.max_file_size is None else 0)
        return self

    @property
    def intake(self) -> Intake:
        # A part may end inside a row group, so parts copy nothing.
        intake = self._first.intake
        return intake if self.job.options.max_file_size is None else intake._replace(copied={})

    def write(self, chunks: Iterable[Chunk], resources: Resources) -> int:
        wanted = self._while_wanted(chunks)
        if (limit := self.job.options.max_file_size) is None:
            self._first.fill(self.commit, wanted, resources)
        else:
            self.parts = fill_parts(self._output_of, self.commit, wanted, resources, limit, self._least_ratio)
        return self.commit.size

    def _while_wanted(self, chunks: Iterable[Chunk]) -> Generator[Chunk, None, None]:
        try:
            for chunk in chunks:
                if self._is_stopped():
                    raise Stopped
                self.pace.note_output(chunk.nbytes)
                yield chunk
        finally:
            if isinstance(chunks, Generator):
                chunks.close()


def _attempt(attempt: _Attempt, runner: Runner, record: Record) -> Outcome:
    job, shard, root = attempt.job, attempt.shard, attempt.job.folder.root
    with attempt.commit as commit:
        with attempt.pace.computing(runner.resources), runner.open(job.verbs, [shard.path]) as source:
            report = runner.run(job.verbs, source, lambda schema: attempt.planned(source.kind, schema), shard.relative)
        for path in _superseded(attempt, record.outputs):
            commit.remove(path)
        record = record._replace(rows_in=report.rows_in, rows_out=report.rows_out, cells_dropped=_dropped(report))
        if shard.is_in_place:
            # No crash may leave a result that looks like an input, or --resume would apply the chain to it again.
            files = [File(file.path.removeprefix(root), *file.stamp()) for file in commit.files]
            records.save(job.folder, shard, record._replace(outputs=files), durably=True)
    files = [File(file.path.removeprefix(root), *(storage.stamp(file.path) or (0, ""))) for file in commit.files]
    records.save(job.folder, shard, record := record._replace(outputs=files), durably=shard.is_in_place)
    if (limit := job.options.max_file_size) is not None and any(file.bytes > limit for file in files):
        warning = "some parts are larger than --max-file-size, though they hold one row at most"
        report = report._replace(warnings=[*report.warnings, warning])
    return Outcome(record, report)


def _superseded(attempt: _Attempt, earlier: list[File]) -> list[str]:
    """This shard's files from a run that cut it otherwise. Left there, their rows would be read twice."""
    folder, shard = attempt.job.folder, attempt.shard
    new = {file.path for file in attempt.commit.files}
    start = os.path.basename(shard.stem)

    def unnumbered(path: str) -> str:
        parent, name = os.path.split(path)
        return f"{parent}/{PART_NUMBER.sub('', name.removeprefix(start), 1)}"

    families = set(map(unnumbered, new))
    left = {path: file for file in earlier if (path := folder.root + file.path) not in new}
    old = [path for path, file in left.items() if unnumbered(path) in families and records.is_unchanged(folder, file)]
    if attempt.parts is not None:
        # A run that was killed may have left parts and no record.
        old += itertools.takewhile(storage.is_file, (folder.output(shard, n) for n in itertools.count(attempt.parts)))
    return [path for path in old if path not in shard.inputs]


def _dropped(report: Report) -> dict[str, int]:
    total: dict[str, int] = {}
    for step in report.steps:
        for name, cells in step.columns.items():
            if cells.dropped:
                total[name] = total.get(name, 0) + cells.dropped
    return total
