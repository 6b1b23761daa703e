"""Runs one shard. This is all that a thread or a worker does, and doing it twice does no harm."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from seqtool.data.chunk import Chunk
from seqtool.data.types import Schema
from seqtool.datasets.output_layout import COLUMN, NUMBER, part_name
from seqtool.datasets.outputs import Output, OutputOptions, plan_output
from seqtool.engine.report import Report
from seqtool.engine.runner import Runner
from seqtool.errors import RunError, SeqtoolError, UsageError
from seqtool.formats.writer import NothingToWrite, SinkCapabilities
from seqtool.options.formats import CSV_NAME, FORMATS, format_of_kind
from seqtool.options.run import RunOptions
from seqtool.runtime.parallel import serial_map
from seqtool.runtime.resources import Resources
from seqtool.shards import claim, in_place, records
from seqtool.shards.fingerprint import Fingerprint
from seqtool.shards.layout import Folder, Shard, unnumbered
from seqtool.shards.pace import Pace
from seqtool.shards.records import OutputRecord, Record, has_content
from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote
from seqtool.storage.commit import Commit, remove_durably
from seqtool.storage.source import changed
from seqtool.verbs.base import Verb


class FolderJob(NamedTuple):
    """What all the shards of a run share."""

    verbs: Sequence[Verb]
    options: RunOptions
    folder: Folder
    chain: Fingerprint
    claim: str  # the file that the run holds
    is_crowded: bool = False  # there are shards enough to keep every core busy

    def or_per_file(self, way_out: str) -> str:
        """Return a hint that also offers --per-file, unless a step writes one table for all files."""
        if any(verb.side_paths for verb in self.verbs):
            return f"{way_out}."
        return f"{way_out}, or add --per-file to take each file by itself."


class ShardOutcome(NamedTuple):
    record: Record | None = None  # of a shard that was run for good
    report: Report | None = None
    error: SeqtoolError | None = None
    answer: Any = None  # to a pass over all files


class Stopped(Exception):
    """The run no longer wants this shard."""


# What a thread or a worker does with a shard. The last argument says whether the run has stopped wanting it.
ShardTask = Callable[[FolderJob, Shard, Runner, Callable[[], bool]], ShardOutcome]
# Does a task for each shard. Without --keep-going it ends at the first failure.
ShardPool = Callable[[ShardTask, Sequence[Shard]], dict[str, ShardOutcome]]
# The same, under a label for the progress bar.
LabelledPool = Callable[[ShardTask, Sequence[Shard], str], dict[str, ShardOutcome]]
# Failures with a known cause. A task returns them, so that they can be listed.
FAILURES = (SeqtoolError, MemoryError, OSError)


def run_shard(job: FolderJob, shard: Shard, runner: Runner, is_stopped: Callable[[], bool]) -> ShardOutcome:
    """Write a shard and its record."""
    try:
        return _write(job, shard, runner, is_stopped)
    except claim.Displaced:
        raise
    except FAILURES as error:
        return failed(job, shard, error)


def try_shard(job: FolderJob, shard: Shard, runner: Runner, is_stopped: Callable[[], bool]) -> ShardOutcome:
    """Write a shard and throw it away, to learn whether it would fail."""
    try:
        with Commit() as commit:
            commit.cancel()
            return ShardOutcome(report=_ShardSink(job, shard, commit, is_stopped).run(runner))
    except FAILURES as error:
        return ShardOutcome(error=known_error(error, shard))


def known_error(error: Exception, shard: Shard) -> SeqtoolError:
    """Return the failure as an error that names a file and can come back from a worker."""
    if isinstance(error, MemoryError):
        error = RunError("out of memory", hint="Lower --memory or --threads.")
    elif not isinstance(error, SeqtoolError):
        error = RunError(str(getattr(error, "strerror", None) or error))
    error.path = error.path or shard.path
    return error.with_traceback(None)


def failed(job: FolderJob, shard: Shard, failure: Exception) -> ShardOutcome:
    """Return a failed shard's outcome, which --keep-going also records."""
    error = known_error(failure, shard)
    record = Record(shard.relative, "", job.chain.chain, [], error=str(error).partition("\n")[0])
    # In place, the old record may be all that tells a result from an input.
    if job.options.keep_going and not shard.is_in_place:
        with contextlib.suppress(SeqtoolError):
            earlier = records.load(job.folder, shard.relative)
            record = record._replace(outputs=earlier.outputs if earlier else [])
            with contextlib.suppress(SeqtoolError):
                record = record._replace(input_stamp=records.measure_input(shard)[1])
            records.save(job.folder, record)
    return ShardOutcome(record, error=error)


def shard_output(job: FolderJob, shard: Shard, kind: str, schema: Schema) -> Output:
    options, folder = job.options, job.folder
    name = options.format or ("parquet" if CSV_NAME.search(shard.relative) else format_of_kind(kind))
    if not FORMATS[name].writer:
        raise UsageError("CSV cannot be written", hint="Choose another format, as with --format parquet.")
    part = NUMBER if options.writes_parts else None
    lengths_out = folder.lengths_out(shard, options.lengths_out, name, part)
    try:
        own = OutputOptions.of(options)._replace(format=name, lengths_out=lengths_out, is_shard=True)
        return plan_output(folder.output(shard, part), own, schema)
    except SeqtoolError as error:
        error.hint = error.hint and error.hint.replace(f"{COLUMN} in the name", f"{COLUMN}/ after the folder's name")
        raise


class _ShardSink:
    """The runner's sink. It fills a commit and leaves it open, for the record may have to come first."""

    description = ""

    def __init__(self, job: FolderJob, shard: Shard, commit: Commit, is_stopped: Callable[[], bool]) -> None:
        self._job, self._shard, self._commit = job, shard, commit
        # Before the reading, so that a file which changes meanwhile does not pass for finished.
        size, self.input_stamp = records.measure_input(shard)
        if shard.keys_stamp not in ("", self.input_stamp):
            raise changed(shard.path)
        self._pace = Pace(size, is_remote(shard.path), job.is_crowded)
        self.parts: int | None = None
        self.is_left_out = False  # it has no rows, and its format has no empty file
        self._has_rows = False
        self._is_stopped = is_stopped

    def run(self, runner: Runner) -> Report:
        """Run the chain on the shard's input, into this sink."""
        job, shard = self._job, self._shard
        context = shard.context._replace(salt=shard.relative if job.options.per_file else "")
        with self._pace.computing(runner.resources), runner.open(job.verbs, [shard.path], shard.context) as source:
            return runner.run(job.verbs, source, partial(self._planned, source.kind), context)

    def _planned(self, kind: str, schema: Schema) -> "_ShardSink":
        self.output = shard_output(self._job, self._shard, kind, schema)
        return self

    @property
    def capabilities(self) -> SinkCapabilities:
        return self.output.capabilities

    def write(self, chunks: Iterable[Chunk], resources: Resources) -> int:
        try:
            written = self.output.fill(self._commit, serial_map(self._noted, chunks), resources)
            if self._job.options.writes_parts:
                self.parts = max(series.parts for series in written)
        except NothingToWrite:
            if self._has_rows or self._shard.is_in_place:
                raise
            self.is_left_out = True
            return 0
        return self._commit.size

    def _noted(self, chunk: Chunk) -> Chunk:
        if self._is_stopped():
            raise Stopped
        self._has_rows |= chunk.rows > 0
        self._pace.note_output(chunk.nbytes)
        return chunk


def _write(job: FolderJob, shard: Shard, runner: Runner, is_stopped: Callable[[], bool]) -> ShardOutcome:
    with Commit() as commit:
        sink = _ShardSink(job, shard, commit, is_stopped)
        report = sink.run(runner)
        record = Record(
            shard.relative,
            sink.input_stamp,
            job.chain.chain,
            outputs=[],
            rows_in=report.rows_in,
            rows_out=report.rows_out,
            cells_dropped=_dropped(report),
            source=records.source_of(shard),
            context=shard.context_digest,
            answers=dict(shard.answers),
        )
        superseded = _superseded(job.folder, shard, set(commit.paths), sink.parts)
        if sink.is_left_out:
            commit.cancel()
            remove_durably([*commit.paths, *superseded])
            records.save(job.folder, record)
            return ShardOutcome(record, report)
        for path in superseded:
            commit.remove(path)
        commit.prepare()
        claim.check_held(job.folder, job.claim, has_written=False)
        if shard.is_in_place:
            # No crash may leave a result that looks like an input, or the chain would be applied to it again.
            record = in_place.record_of_result(job.folder, shard, record, job.chain, commit.files)
            records.save(job.folder, record, durably=True)
    if not shard.is_in_place:
        root = job.folder.root
        files = [OutputRecord(path.removeprefix(root), *(filesystem.stamp(path) or (0, ""))) for path in commit.paths]
        records.save(job.folder, record := record._replace(outputs=files))
    claim.check_held(job.folder, job.claim, has_written=True)
    return ShardOutcome(record, report._replace(warnings=[*report.warnings, *sink.output.warnings]))


def _superseded(folder: Folder, shard: Shard, new: set[str], parts: int | None) -> list[str]:
    """Return this shard's files from a run that cut it otherwise. Left there, their rows would be read twice."""
    families = {unnumbered(shard, path) for path in new}
    earlier = records.load(folder, shard.relative)
    left = {path: file for file in (earlier.outputs if earlier else []) if (path := folder.root + file.path) not in new}
    old = [path for path, file in left.items() if unnumbered(shard, path) in families and has_content(folder, file)]
    if parts is not None:
        # A run that was killed may have left parts and no record.
        old += itertools.takewhile(
            filesystem.is_file, (folder.output(shard, part_name(n)) for n in itertools.count(parts))
        )
    return [path for path in old if path not in shard.inputs]


def _dropped(report: Report) -> dict[str, int]:
    total: Counter[str] = Counter()
    for step in report.steps:
        total.update({name: cells.dropped for name, cells in step.columns.items() if cells.dropped})
    return dict(total)
