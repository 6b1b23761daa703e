"""Steps such as `dedup` under `-o DIR/`: every file gives its keys, and gets back its part of the marks of them all."""

import contextlib
import copy
import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn
from seqtool.data.types import ColumnType, Schema
from seqtool.datasets.files import DataFile
from seqtool.engine.exchange import Exchange, Stretch
from seqtool.engine.executor import open_stages
from seqtool.engine.runner import Observer, Runner
from seqtool.engine.side_outputs import SideOutputs
from seqtool.engine.stored_marks import StoredMarks
from seqtool.errors import UsageError
from seqtool.options.run import SPLIT
from seqtool.plan.pipeline import Pipeline, project
from seqtool.plan.plan import Plan, make_plan
from seqtool.runtime.parallel import closing_source
from seqtool.shards import records
from seqtool.shards.job import FolderJob
from seqtool.shards.layout import Shard
from seqtool.shards.workers import caller_options, shared_folder
from seqtool.stages.base import Run
from seqtool.stages.hashing import HashingStage
from seqtool.stages.marking import MarkingStage
from seqtool.stages.spill import buffers_of
from seqtool.storage.spill_folder import SpillFolder


class KeysRequest(NamedTuple):
    """What each file is asked for."""

    folder: SpillFolder
    stage: int  # its place among the marking stages
    # Of the first file: all its columns, those that the keys are made from, and the keys.
    columns: Sequence[str]
    reads: Sequence[str]
    keys: Sequence[str]


class FileKeys(NamedTuple):
    stretch: Stretch
    stamp: str  # of the file before it was read


def marking_stages(plan: Plan) -> list[MarkingStage]:
    return [stage for stage in plan.stages if isinstance(stage, MarkingStage)]


def keys_pipeline(plan: Plan, stage: MarkingStage) -> Pipeline:
    """Return the pass that gives only the stage's keys."""
    return project(plan.reads, list(map(copy.copy, plan.stages[: plan.stages.index(stage)])), stage.reads)


def refuse_keys_in_folder_names(
    job: FolderJob, files: Sequence[DataFile], source: Schema, facts: Mapping[str, Any]
) -> None:
    """Refuse keys that in a run to one file would take in a Hive partition or the split, which no shard's job has."""
    values = [{**file.partition, SPLIT: file.split and file.split.name} for file in files]
    varying = {name for name in values[0] if len({each.get(name) for each in values}) > 1}
    names = [name for name in values[0] if name not in source.types and (name != SPLIT or name in varying)]
    if not names:
        return
    whole = source._replace(types=source.types | dict.fromkeys(names, ColumnType(pa.string())))
    plan = make_plan(job.verbs, whole, dataclasses.replace(job.options, drop=[*job.options.drop, *names]), facts)
    for stage in marking_stages(plan):
        for name in varying & set(names) & set(keys_pipeline(plan, stage).reads):
            cause = f"it compares all columns, and under -o DIR/ {name!r} is only in the folders' names"
            hint = job.or_per_file("Name the columns to compare with -c, or write numbered parts with {n} in the name")
            raise UsageError(cause, hint=hint, step=str(stage.step))
    # A hash that gives the result itself changes even with a value that all rows share.
    for hashing in (each for each in plan.stages if isinstance(each, HashingStage)):
        is_result = hashing.target in plan.lineage.get(hashing.step.number, {})
        for name in set(names) & set(hashing.reads if is_result else ()):
            cause = f"it hashes all columns, and under -o DIR/ {name!r} is only in the folders' names"
            hint = "Name the columns with --by, or write numbered parts with {n} in the name."
            raise UsageError(cause, hint=hint, step=str(hashing.step))


def keys_of(request: KeysRequest, job: FolderJob, shard: Shard, runner: Runner) -> FileKeys:
    """Write the keys of one file to the spill folder."""
    request.folder.check_shared()
    stamp = records.measure_input(shard)[1]
    with runner.open(job.verbs, [shard.path], shard.context) as source:
        plan = runner.plans.of(job.verbs, _in_order(source.schema, request.columns), shard.context.facts)
        stages = marking_stages(plan)[request.stage :]
        pipeline = keys_pipeline(plan, stages[0]) if stages else None
        if pipeline is None or (set(pipeline.reads), stages[0].reads) != (set(request.reads), request.keys):
            cause = "its columns are not those of the first file, so their rows cannot be compared"
            raise UsageError(cause, hint=job.or_per_file("Name the step's columns with -c"))
        with Exchange(request.folder).writing() as writer, runner.results(pipeline, source, shard.context) as chunks:
            for chunk in chunks:
                writer.add(0, writer.with_origin_columns(chunk.only(stages[0].reads)))
    return FileKeys(writer.stretch(0), stamp)


def _in_order(schema: Schema, names: Sequence[str]) -> Schema:
    """Put a file's columns in the order that they have in the whole input, since a key may be made of them all."""
    return schema._replace(types={name: schema.types[name] for name in names if name in schema.types} | schema.types)


class Marker:
    """Works out marks in the calling process, whose commit takes the steps' own tables, and keeps them for the run."""

    def __init__(self, job: FolderJob, observer: Observer, side_outputs: SideOutputs) -> None:
        self._job, self._observer, self._side_outputs = job, observer, side_outputs
        self._stack = contextlib.ExitStack()
        self._folder: SpillFolder | None = None

    def close(self) -> None:
        self._stack.close()

    def request(self, plan: Plan, stage: MarkingStage, source: Schema) -> KeysRequest:
        self._side_outputs.check(plan)
        if self._folder is None:
            self._folder = self._stack.enter_context(shared_folder(self._job.options))
        place = marking_stages(plan).index(stage)
        return KeysRequest(self._folder, place, list(source.types), keys_pipeline(plan, stage).reads, stage.reads)

    def marks(self, stage: MarkingStage, keys: Sequence[Stretch]) -> list[StoredMarks]:
        """Return each file's marks."""
        assert self._folder is not None
        exchange, digests = Exchange(self._folder), [_Digest() for _ in keys]
        open_stages([stage])
        with self._run(stage) as run, exchange.writing() as writer:
            run.begin_pass("deciding")
            with closing_source(exchange.marks(stage, keys, run)) as marks:
                for number, chunk in marks:
                    writer.add(number, chunk)
                    digests[number].add(chunk)
        self._folder.remove(stretch.file for stretch in keys)
        return [
            StoredMarks(stage.step.number, list(stage.writes), str(digest), self._folder, writer.stretch(number))
            for number, digest in enumerate(digests)
        ]

    @contextlib.contextmanager
    def _run(self, stage: MarkingStage) -> Iterator[Run]:
        with Runner(caller_options(self._job.options), self._observer) as runner:
            yield runner.new_run(side_outputs=self._side_outputs)._replace(step=stage.step)


class _Digest:
    """A digest of marks. For numbers it does not depend on where the chunks end, which spares --resume work."""

    def __init__(self) -> None:
        self._rows = 0
        self._hashes: dict[tuple[str, str], Any] = {}

    def add(self, chunk: Chunk) -> None:
        for name, column in chunk.columns.items():
            for part, data in _parts(column, self._rows).items():
                self._hashes.setdefault((name, part), hashlib.sha256()).update(data)
        self._rows += chunk.rows

    def __str__(self) -> str:
        parts = [self._rows, *((key, self._hashes[key].hexdigest()) for key in sorted(self._hashes))]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _parts(column: AnyColumn, start: int) -> Mapping[str, Any]:
    """Return a column's bytes, for a chunk that begins at this row, as streams that can each be joined."""
    values, offsets, null_rows, nulls = buffers_of(column)
    parts = {"values": values, "null rows": b"" if null_rows is None else np.flatnonzero(null_rows) + start}
    if offsets is not None:
        parts["lengths"] = np.diff(offsets.view(np.int64))
    if nulls is not None and nulls.any():
        parts["nulls"] = np.int64(start).tobytes() + nulls.tobytes()
    return parts
