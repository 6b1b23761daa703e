"""A whole run that writes a folder: which shards are left to do, doing them, and closing the folder."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from seqtool.engine.report import Report
from seqtool.engine.runner import Observer, Runner
from seqtool.errors import SeqtoolError
from seqtool.formats.addresses import is_remote
from seqtool.run_options import RunOptions
from seqtool.shards import closing
from seqtool.shards.fingerprint import chain_fingerprint
from seqtool.shards.job import Job, Outcome, shard_output
from seqtool.shards.layout import Folder, Shard, find_shards
from seqtool.shards.local import run_here
from seqtool.shards.records import Record, current_record, measure_input
from seqtool.shards.totals import total_error, total_report
from seqtool.verbs.base import Verb

REQUESTS_AT_ONCE = 32
# `--device auto` judges a run's size from this many of its files.
SIZE_SAMPLE = 64

Answer = TypeVar("Answer")


def run_folder(
    verbs: Sequence[Verb], paths: Sequence[str], output: str, options: RunOptions, observer: Observer
) -> tuple[Report, SeqtoolError | None]:
    """With --keep-going the failures come back beside the report. Without it, the first is raised."""
    began = time.perf_counter()
    folder = Folder.at(output)
    closing.reopen(folder)
    shards = find_shards(paths, folder, options)
    job = Job(verbs, options, folder, chain_fingerprint(verbs, options))
    mine = options.own_share(shards)
    found = _current_records(job, mine if options.resume else [])
    finished = {record.input: record for record in found if record is not None and record.error is None}
    pending = [shard for shard in mine if shard.relative not in finished]

    observer.begin_shards(len(pending))
    by_name = _run(job, pending, observer) if pending else {}
    outcomes = [by_name[shard.relative] for shard in pending if shard.relative in by_name]
    errors = [outcome.error for outcome in outcomes if outcome.error is not None]
    if errors and not options.keep_going:
        raise errors[0]

    finished |= {outcome.record.input: outcome.record for outcome in outcomes}
    warnings = _close_if_complete(job, shards, finished)
    counts = {"written": len(outcomes) - len(errors), "skipped": len(mine) - len(pending), "failed": len(errors)}
    reports = [outcome.report for outcome in outcomes if outcome.report is not None]
    report = total_report(reports, time.perf_counter() - began, warnings, counts)
    return report, total_error(errors, len(mine)) if errors else None


def explain_folder(verbs: Sequence[Verb], paths: Sequence[str], output: str, options: RunOptions) -> str:
    """The plan of the run's first shard."""
    job = Job(verbs, options, Folder.at(output), "")
    shards = find_shards(paths, job.folder, options)
    mine = options.own_share(shards)
    first, part = (mine or shards)[0], None if options.max_file_size is None else 0
    with Runner(options) as runner, runner.open((), [first.path]) as source:
        runner.choose_device(_size(job, mine))
        plan = runner.explain(verbs, source, lambda schema: shard_output(job, first, source.kind, schema, part))
    return f"Shards: {len(mine):,} of {len(shards):,}, each a job like this one for {first.path}\n{plan}"


def _run(job: Job, shards: Sequence[Shard], observer: Observer) -> dict[str, Outcome]:
    if job.options.workers is None and job.options.scheduler is None:
        return run_here(job, shards, _size(job, shards), observer)
    from seqtool.shards.cluster import run_on_cluster

    return run_on_cluster(job, shards, _size(job, shards), observer)


def _close_if_complete(job: Job, shards: Sequence[Shard], own: dict[str, Record]) -> list[str]:
    """Every job of an array saves its records before it looks at the others', so the last to end sees them all."""
    written = None
    while (records := _all_records(job, shards, own)) is not None and records != written:
        closing.close(job.folder, job.chain, written := records)
        if all(record.error is None for record in records):
            return closing.stray_warnings(job.folder, shards, records)
        # Another job may have mended a failure meanwhile, and its manifest must not lose to this one.
    return []


def _all_records(job: Job, shards: Sequence[Shard], own: dict[str, Record]) -> list[Record] | None:
    known = dict(own)
    # The last files are the likeliest to be unfinished.
    for record in _current_records(job, [shard for shard in reversed(shards) if shard.relative not in own]):
        if record is None:
            return None
        known[record.input] = record
    return [known[shard.relative] for shard in shards]


def _current_records(job: Job, shards: Sequence[Shard]) -> Iterator[Record | None]:
    def look(shard: Shard) -> Record | None:
        try:
            return current_record(job.folder, shard, job.chain)
        except SeqtoolError as error:
            # An input that cannot be read fails when it is run, where --keep-going applies.
            if error.path != shard.path:
                raise
            return None

    return _ask_each(look, job, shards)


def _size(job: Job, shards: Sequence[Shard]) -> int:
    def size_of(shard: Shard) -> int:
        with contextlib.suppress(SeqtoolError):
            return measure_input(shard)[0]
        return 0

    sample = shards[:: len(shards) // SIZE_SAMPLE or 1] if job.options.device == "auto" else []
    return sum(_ask_each(size_of, job, sample)) * len(shards) // max(1, len(sample))


def _ask_each(ask: Callable[[Shard], Answer], job: Job, shards: Sequence[Shard]) -> Iterator[Answer]:
    """A bucket is asked many questions at once, and a disk answers faster one by one."""
    if not (is_remote(job.folder.root) or any(is_remote(shard.path) for shard in shards)):
        yield from map(ask, shards)
        return
    with ThreadPoolExecutor(REQUESTS_AT_ONCE, "seqtool-s3") as requests:
        yield from requests.map(ask, shards)
