"""The passes over all files that let each shard hold what a run to one file would have given it.

The columns' types, the longest row and a row's number depend on the other files. Each pass asks every file one
question. A shard's record keeps its answers, so --resume does not ask a finished file again.
"""

import base64
import dataclasses
import functools
import hashlib
import itertools
import json
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.data.from_arrow import column_type
from seqtool.data.types import Schema
from seqtool.datasets import merging, pandas_index
from seqtool.datasets.files import DataFile
from seqtool.datasets.listing import check_order
from seqtool.datasets.merging import FileSchema
from seqtool.engine.context import ShardContext
from seqtool.engine.runner import Runner
from seqtool.engine.stored_marks import StoredMarks, marks_for
from seqtool.errors import DataError, SeqtoolError, UsageError
from seqtool.formats.arrays.npy import npy_at
from seqtool.options.formats import EXTENSIONS
from seqtool.plan.pipeline import Pipeline
from seqtool.plan.plan import Plan, make_plan
from seqtool.shards.job import FAILURES, FolderJob, LabelledPool, ShardOutcome, known_error, shard_output
from seqtool.shards.layout import Shard
from seqtool.shards.marks import Marker, keys_of, keys_pipeline, marking_stages, refuse_keys_in_folder_names
from seqtool.shards.records import Record
from seqtool.shards.totals import total_error
from seqtool.stages.aggregates import RowCount
from seqtool.stages.base import Aggregate
from seqtool.stages.hashing import HashingStage
from seqtool.stages.marking import MarkingStage
from seqtool.storage.spill_folder import NotShared

TYPES = "types"
FACTS = "facts"  # that a job of an array has found in its own files


class Prepared(NamedTuple):
    shards: list[Shard]  # this job's, with their contexts
    failures: dict[str, ShardOutcome]  # of the files that a pass could not read, under --keep-going
    columns: list[str] | None  # that are written; None where no file is left to tell
    spans_files: bool = False  # a step's result for one file depends on the others


def context_for_explaining(job: FolderJob) -> ShardContext:
    """Return a context that fits the arrays of --with, without a look at the other files."""
    if not job.options.with_ or job.options.per_file:
        return ShardContext()
    return ShardContext(rows_before={0: 0}, total_rows=npy_at(next(iter(job.options.with_)).partition("=")[2]).rows)


def check_jobs_agree(job: FolderJob, shards: Sequence[Shard], records: Sequence[Record]) -> None:
    """Refuse to close an array's folder if a job knew too few of the files to find their common types."""
    files = _descriptions(shards, {record.input: record.answers.get(TYPES) for record in records})
    typed = _with_types(shards, files, job.options.per_file)
    for shard, record in zip(typed, records, strict=True):
        facts = record.answers.get(FACTS, {})
        if facts != records[0].answers.get(FACTS, {}):
            cause = f"its job has found other inner lengths in the nested lists than that of {typed[0].path}"
            raise DataError(cause, hint="Run without --shard, which names the row that differs.", path=shard.path)
        shard = shard._replace(context=shard.context._replace(facts=facts))
        if TYPES in record.answers and record.context != context_digest(shard):
            cause = "other jobs' files have shown further keys or wider types than its shard was written with"
            hint = "Run every job again with --resume, which now knows them all."
            raise DataError(cause, hint=hint, path=shard.path)


def _descriptions(shards: Sequence[Shard], answers: Mapping[str, Any]) -> dict[str, FileSchema]:
    """Return the schema of each file that has answered the pass for types."""
    known = ((shard.relative, answers.get(shard.relative)) for shard in shards)
    return {name: FileSchema(name, _decoded(answer[0]), *answer[1:]) for name, answer in known if answer}


def _with_types(shards: Sequence[Shard], files: Mapping[str, FileSchema], per_file: bool) -> list[Shard]:
    """Return the shards with the types that the described files have together."""
    merged = merging.common_schema(files.values())
    common = {field.name: field for field in merged}

    def with_schema(shard: Shard) -> Shard:
        file = files.get(shard.relative)
        if file is None:
            return shard
        if file.is_inferred:
            # A file without rows has no types of its own.
            schema = file.schema if per_file and file.schema.names else merged
            return shard._replace(
                context=shard.context._replace(schema=schema), is_retyped=not schema.equals(file.schema)
            )
        # A type that is only spelled another way is left as it is.
        widened = [
            common[field.name]
            for field in file.schema
            if common.get(field.name, field).type != field.type
            and column_type(common[field.name].type)._replace(large=False)
            != column_type(field.type)._replace(large=False)
        ]
        if per_file or not widened:
            return shard
        return shard._replace(context=shard.context._replace(schema=pa.schema(widened)), is_retyped=True)

    return [with_schema(shard) for shard in shards]


def context_digest(shard: Shard) -> str:
    """Return a digest of what the other files decide of this shard's result, or nothing if they have no say."""
    context = shard.context
    fields = context.schema if context.schema is not None and shard.is_retyped else []
    types = [[field.name, str(field.type)] for field in fields]
    facts: list[object] = [types, sorted(context.rows_before.items()), sorted(context.facts.items())]
    if context.source:
        facts.append(context.source)
    if context.marks:
        facts.append([marks.digest for marks in context.marks])
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32] if any(facts) else ""


class Passes:
    """Checks the chain against the first file, and gives each of this job's shards its context. It writes nothing."""

    def __init__(
        self,
        job: FolderJob,
        shards: Sequence[Shard],
        finished: Mapping[str, Record],
        pool: LabelledPool,
        marker: Marker,
    ) -> None:
        self._job = job
        self._all = shards
        self._shards = list(job.options.own_share(shards))
        self._finished = finished
        self._pool = pool
        self._marker = marker
        self._failures: dict[str, ShardOutcome] = {}
        self._is_one_input = not job.options.per_file

    def run(self, files: Sequence[DataFile]) -> Prepared:
        options = self._job.options
        described = self._merge_types()
        if options.with_ and self._is_one_input:
            self._refuse_under_shard("--with")
            check_order(files)
        # A range index that only counts the rows of all files is no column.
        has_index = options.shard is None and any(
            pandas_index.UNNAMED in file.schema.names for file in described.values()
        )
        if self._is_one_input and (options.with_ or has_index):
            self._count_rows(0, needs_total=True)
        first = self._first_plan()
        if first is None:
            return Prepared(self._shards, self._failures, None)
        source, plan = first
        if not self._is_one_input:
            for table in (table for stage in plan.stages for table in stage.side_outputs):
                cause = f"{table.flag} writes one table, and with --per-file each file has its own"
                raise UsageError(cause, hint="Leave one of the two out.")
            return Prepared(self._shards, self._failures, list(plan.schema.types))
        has_prepasses = bool(plan.prepasses)
        while plan.is_partial:
            self._refuse_spanning_steps(plan)
            self._run_prepass(plan, source)
            plan = self._plan(source)
        self._refuse_other_meanings(described, plan.reads)
        self._refuse_spanning_steps(plan)
        if any(isinstance(stage, MarkingStage | HashingStage) for stage in plan.stages):
            refuse_keys_in_folder_names(self._job, files, source, self._shards[0].context.facts)
        while self._run_prepass(self._plan(source), source):
            pass
        spans_files = has_prepasses or any(stage.scope in ("numbered", "dataset") for stage in plan.stages)
        return Prepared(self._shards, self._failures, list(plan.schema.types), spans_files)

    def _merge_types(self) -> dict[str, FileSchema]:
        asked = [shard for shard in self._shards if self._is_one_input or _may_be_text(shard)]
        # The other jobs of an array have left their answers, as far as they have come.
        answers = {name: record.answers.get(TYPES) for name, record in self._finished.items()}
        files = _descriptions(self._all, answers | self._ask(TYPES, _types_of, asked))
        present = {shard.relative: shard for shard in self._shards}
        typed = _with_types([present.get(shard.relative, shard) for shard in self._all], files, not self._is_one_input)
        self._shards = list(self._job.options.own_share(typed))
        return files

    def _refuse_other_meanings(self, files: Mapping[str, FileSchema], reads: Sequence[str]) -> None:
        """Refuse to read a column of one type whose values mean different things in two files."""
        faults = merging.meaning_conflicts(list(files.values()))
        for name in reads:
            if name in faults:
                faults[name].hint = f"{faults[name].hint} --per-file keeps each file's own."
                raise faults[name]

    def _first_plan(self) -> tuple[Schema, Plan] | None:
        """Return the schema and plan of the first file that the chain fits. Only --keep-going looks past a misfit."""
        errors: list[SeqtoolError] = []
        job = self._job
        with Runner(dataclasses.replace(job.options, device="cpu")) as runner:
            for shard in self._shards:
                if self._is_replaced(shard) or shard.relative in self._failures:
                    continue
                try:
                    with runner.open((), [shard.path], shard.context) as source:
                        plan = make_plan(job.verbs, source.schema, job.options)
                        if plan.is_partial and not self._is_one_input:
                            plan = runner.final_plan(job.verbs, source, shard.context)
                        if not plan.is_partial:
                            shard_output(job, shard, source.kind, plan.schema)
                        return source.schema, plan
                except SeqtoolError as error:
                    error.path = error.path or shard.path
                    if not job.options.keep_going:
                        raise
                    errors.append(error)
        if errors and all(isinstance(error, UsageError) for error in errors):
            raise errors[0]
        return None

    def _refuse_spanning_steps(self, plan: Plan) -> None:
        for stage in plan.stages:
            if isinstance(stage, MarkingStage):
                self._refuse_under_shard(str(stage.step))
                self._refuse_marks_in_place(stage)
            elif stage.scope == "dataset" and len(self._all) > 1:
                cause = "it needs the rows of all files at once, and -o DIR/ writes each file's rows apart"
                hint = self._job.or_per_file("Write numbered parts with {n} in the name")
                raise UsageError(cause, hint=hint, step=str(stage.step))
            if stage.scope == "numbered":
                self._refuse_under_shard(" + ".join(map(str, stage.steps)))

    def _refuse_marks_in_place(self, stage: MarkingStage) -> None:
        replaced = [shard for shard in self._all if shard.is_in_place]
        if replaced and len(self._all) > 1:
            cause = (
                "it needs all files as they were, so a run that stopped after replacing some could never be finished"
            )
            hint = self._job.or_per_file("Write to another folder")
            raise UsageError(cause, hint=hint, path=replaced[0].path, step=str(stage.step))

    def _refuse_under_shard(self, what: str) -> None:
        if len(self._shards) < len(self._all):
            hint = self._job.or_per_file("Spread the work with --workers or --scheduler instead")
            raise UsageError(f"{what} depends on the files that --shard leaves to other jobs", hint=hint)

    def _plan(self, source: Schema) -> Plan:
        return make_plan(self._job.verbs, source, self._job.options, self._shards[0].context.facts)

    def _run_prepass(self, plan: Plan, source: Schema) -> bool:
        """Run the next pass that the steps need, in the order of the steps. Return whether there was one."""
        # A lone file runs its own passes, unless they make a table, which is this process's to write.
        has_tables = any(stage.side_outputs for stage in plan.stages)
        is_alone = len(self._all) == 1 and (not has_tables or self._all[0].is_in_place) and not plan.is_partial
        pipeline = plan.prepasses[0] if plan.prepasses and not is_alone else plan.main
        unmarked = None if is_alone else self._first_unmarked(plan, pipeline)
        if unmarked is not None:
            pipeline = keys_pipeline(plan, unmarked)
        missing = [level for level in pipeline.numbered_levels() if level not in self._shards[0].context.rows_before]
        if missing:
            self._count_rows(missing[0])
        elif unmarked is not None:
            self._find_marks(plan, unmarked, source)
        elif pipeline.aggregate is not None:
            self._find_facts(pipeline.aggregate)
        else:
            return False
        return True

    def _first_unmarked(self, plan: Plan, pipeline: Pipeline) -> MarkingStage | None:
        """Return the first marking stage whose marks are still to be found, if it comes before the pipeline's end."""
        stored = self._shards[0].context.marks
        stage = next((stage for stage in marking_stages(plan) if marks_for(stage, stored) is None), None)
        if stage is None or pipeline.aggregate is None:
            return stage
        needed = [other.step.number for other in pipeline.stages if isinstance(other, MarkingStage)]
        return stage if stage.step.number <= max(needed, default=-1) else None

    def _find_marks(self, plan: Plan, stage: MarkingStage, source: Schema) -> None:
        """Give each file its marks. They depend on every file, so even --keep-going passes over none."""
        self._require_all(self._failures, stage)
        names = [shard.relative for shard in self._shards]
        recorded = [self._finished.get(name) for name in names]
        question = self._marks_question(stage, [record.input_stamp if record else "" for record in recorded])
        # A run with nothing left to do reads no keys, unless it must write a table.
        has_tables = any(other.side_outputs for other in plan.stages)
        if not has_tables and all(record and question in record.answers for record in recorded):
            digests = [record.answers[question] for record in recorded if record]
            marks = [StoredMarks(stage.step.number, list(stage.writes), digest) for digest in digests]
            stamps = [record.input_stamp for record in recorded if record]
        else:
            task = partial(_ask_file, partial(keys_of, self._marker.request(plan, stage, source)))
            outcomes = self._pool(task, self._shards, f"{stage.step}: keys")
            self._require_all({name: it for name, it in outcomes.items() if it.error is not None}, stage)
            stretches, stamps = map(list, zip(*(outcomes[name].answer for name in names), strict=True))
            marks = self._marker.marks(stage, stretches)
            question = self._marks_question(stage, stamps)
        self._shards = [
            shard._replace(
                context=shard.context._replace(marks=[*shard.context.marks, own]),
                answers={**shard.answers, question: own.digest},
                keys_stamp=shard.keys_stamp or stamp,
            )
            for shard, own, stamp in zip(self._shards, marks, stamps, strict=True)
        ]

    def _marks_question(self, stage: MarkingStage, stamps: Sequence[str]) -> str:
        """Return the key in a record of the marks' digest. It names all files, as they are and in their order."""
        files = [(shard.relative, context_digest(shard)) for shard in self._shards]
        return f"marks {stage.step.number} {hashlib.sha256(json.dumps([files, stamps]).encode()).hexdigest()[:32]}"

    def _require_all(self, failures: Mapping[str, ShardOutcome], stage: MarkingStage) -> None:
        errors = [outcome.error for outcome in failures.values() if outcome.error is not None]
        if errors and (not self._job.options.keep_going or isinstance(errors[0], NotShared)):
            raise errors[0]
        if errors:
            error = total_error(errors, len(self._shards), is_in_place=False)
            cause = f"No shard was written, since {stage.step} needs every file."
            error.hint = f"{cause} Mend these, or leave them out with --exclude."
            raise error

    def _count_rows(self, level: int, needs_total: bool = False) -> None:
        is_needless = len(self._all) == 1 and not needs_total
        counts = self._ask(RowCount(level).name, partial(_rows_of, level), [] if is_needless else self._shards)
        ends = list(itertools.accumulate((counts.get(shard.relative, 0) for shard in self._shards), initial=0))
        starts = {shard.relative: start for shard, start in zip(self._shards, ends, strict=False)}
        self._update(
            lambda shard: shard.context._replace(
                rows_before={**shard.context.rows_before, level: starts[shard.relative]},
                total_rows=ends[-1] if needs_total else shard.context.total_rows,
            )
        )

    def _find_facts(self, aggregate: Aggregate[Any]) -> None:
        if not aggregate.ends_early:
            self._refuse_under_shard(f"the pre-pass of {aggregate.step}")
        states = self._ask(aggregate.name, _state_of, self._shards).values()
        state = aggregate.merge(state for state in states if state is not None)
        if not aggregate.is_final(state):
            self._refuse_under_shard(f"the pre-pass of {aggregate.step}")
        facts = aggregate.finish(state)
        self._update(lambda shard: shard.context._replace(facts={**shard.context.facts, **facts}))
        if self._job.options.shard is not None:
            # As they come back from a record, where a tuple is a list.
            found = json.loads(json.dumps(self._shards[0].context.facts))
            self._shards = [shard._replace(answers={**shard.answers, FACTS: found}) for shard in self._shards]

    def _update(self, context_of: Callable[[Shard], ShardContext]) -> None:
        self._shards = [shard._replace(context=context_of(shard)) for shard in self._shards]

    def _is_replaced(self, shard: Shard) -> bool:
        """Return whether the file is this chain's result by now, and no longer its input."""
        return shard.is_in_place and shard.relative in self._finished

    def _ask(self, question: str, answer: "_Question", shards: Sequence[Shard]) -> dict[str, Any]:
        """Return each shard's answer, from its record or else from the file, and note it for the record to come."""
        keys = {shard.relative: f"{question} {context_digest(shard)}".strip() for shard in shards}
        answers, scans, asked = {}, {}, []
        for shard in shards:
            record = self._finished.get(shard.relative)
            if record is not None and keys[shard.relative] in record.answers:
                answers[shard.relative] = record.answers[keys[shard.relative]]
            elif self._is_replaced(shard):
                if question != TYPES:
                    raise changed_context(shard)
            elif shard.relative not in self._failures:
                asked.append(shard)
        for name, outcome in self._pool(partial(_ask_file, answer), asked, "first pass").items():
            if outcome.error is None:
                answers[name] = outcome.answer
                if question == TYPES:
                    answers[name], scans[name] = outcome.answer
            elif self._job.options.keep_going:
                self._failures[name] = outcome
            else:
                raise outcome.error
        self._update(lambda shard: shard.context._replace(scans=scans.get(shard.relative, shard.context.scans)))
        self._shards = [
            shard._replace(answers={**shard.answers, keys[shard.relative]: answers[shard.relative]})
            if shard.relative in answers
            else shard
            for shard in self._shards
        ]
        return answers


def changed_context(shard: Shard) -> UsageError:
    cause = "it has already been changed in place, and the other files now call for other types, lengths or row numbers"
    return UsageError(cause, hint="Move the new files to another folder, and run on them there.", path=shard.path)


_Question = Callable[[FolderJob, Shard, Runner], Any]


def _ask_file(
    question: _Question, job: FolderJob, shard: Shard, runner: Runner, is_stopped: Callable[[], bool]
) -> ShardOutcome:
    try:
        return ShardOutcome(answer=question(job, shard, runner))
    except FAILURES as error:
        return ShardOutcome(error=known_error(error, shard))


def _types_of(job: FolderJob, shard: Shard, runner: Runner) -> tuple[tuple[str, bool, bool], Mapping[str, object]]:
    """Return the file's schema as text, a `FileSchema`'s flags, and the scan that later openings reuse."""
    context = ShardContext(pa.schema([]), is_beside_other_formats=shard.context.is_beside_other_formats)
    with runner.open_bare([shard.path], context) as source:
        schema = pa.schema([]) if source.stored_schema is None else source.stored_schema
        # pandas' entry counts the file's rows, and without it most files have one schema.
        metadata = {key: value for key, value in (schema.metadata or {}).items() if key != pandas_index.KEY}
        packed = zlib.compress(schema.with_metadata(metadata).serialize(), 1)
        return (base64.b64encode(packed).decode(), source.is_inferred, source.is_untyped), source.scans


def _rows_of(level: int, job: FolderJob, shard: Shard, runner: Runner) -> Any:
    if level == 0:
        with runner.open_bare([shard.path], shard.context) as source:
            counting = Pipeline([], [], RowCount(level))
            return runner.aggregate(counting, source, shard.context) if source.rows is None else source.rows
    with runner.open((), [shard.path], shard.context) as source:
        plan = runner.plans.of(job.verbs, source.schema, shard.context.facts)
        return runner.aggregate(plan.main.counting_rows(level), source, shard.context)


def _state_of(job: FolderJob, shard: Shard, runner: Runner) -> Any:
    """Return the file's state for the next pre-pass, or None if its types make that needless."""
    with runner.open((), [shard.path], shard.context) as source:
        plan = runner.plans.of(job.verbs, source.schema, shard.context.facts)
        return runner.aggregate(plan.prepasses[0], source, shard.context) if plan.prepasses else None


def _may_be_text(shard: Shard) -> bool:
    return EXTENSIONS.get(os.path.splitext(shard.path)[1].lower(), "jsonl") == "jsonl"


@functools.lru_cache(maxsize=64)
def _decoded(answer: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(zlib.decompress(base64.b64decode(answer))))
