"""A checked chain: its passes over the input, and the schema that it writes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import pyarrow as pa

from seqtool.data import provenance
from seqtool.data.limits import type_excess
from seqtool.data.nested_lists import inner_axes
from seqtool.data.text_key import TextKey
from seqtool.data.types import Schema
from seqtool.errors import SeqtoolError, UsageError
from seqtool.options.run import MERGE_REFUSAL, SPLIT, RunOptions
from seqtool.plan import globs
from seqtool.plan.pipeline import Pipeline, prepass, project
from seqtool.plan.planner import Planner, TensorsWanted, split_names
from seqtool.stages.base import Aggregate, Stage, StreamStage
from seqtool.stages.counters import Step

MAX_STEPS = 1000
# Each of these pulls its rows through the one before, on one stack.
MAX_STREAM_STAGES = 100
TEXT_TYPES = (pa.string(), pa.large_string())
READING, WRITING = Step(0, "reading"), Step(0, "writing")
# For each step, the nested lists that it gets as tensor cells, and whether they may stay ragged instead.
Wishes: TypeAlias = dict[Step, dict[str, bool]]


class Plannable(Protocol):
    @property
    def name(self) -> str: ...

    def plan(self, planner: Planner) -> None: ...


class Plan(NamedTuple):
    """While it has `prepasses` it is provisional: the first is run, and the plan is made again with its facts."""

    steps: list[Step]
    prepasses: list[Pipeline]
    main: Pipeline
    schema: Schema
    lineage: Mapping[int, Mapping[str, list[str]]]
    warnings: list[str]
    text_keys: Sequence[TextKey]
    # Whether it ends before a step that needs the shape of nested lists. It is then good only for its pre-passes.
    is_partial: bool = False

    @property
    def stages(self) -> list[Stage]:
        return self.main.stages

    @property
    def reads(self) -> list[str]:
        return self.main.reads


def make_plan(verbs: Sequence[Plannable], schema: Schema, options: RunOptions, facts: Mapping[str, Any] = {}) -> Plan:
    """Check the chain against the schema, and plan it with the `facts` that pre-passes have found so far."""
    if len(verbs) > MAX_STEPS:
        raise UsageError(f"a chain may have at most {MAX_STEPS} steps, and this has {len(verbs)}")
    wishes: Wishes = {}
    while True:
        planner = Planner(schema, facts)
        try:
            return _planned(planner, verbs, schema, options, wishes)
        except TensorsWanted as wanted:
            wish = wanted
        except UsageError as error:
            if not any(map(inner_axes, planner.types.values())):
                raise
            from seqtool.plan.nested_lists import wish_after

            refused = wish_after(planner, error)
            if refused is None or wishes.get(planner.step, {}).get(refused.name) is False:
                raise
            wish = refused
        wishes.setdefault(planner.step, {})[wish.name] = wish.may_be_ragged


def _begin(planner: Planner, step: Step, wishes: Wishes) -> bool:
    """Begin a step, with the tensor cells that it wants. Return False if a pre-pass has to find a shape first."""
    planner.begin(step)
    for name, may_be_ragged in wishes.get(step, {}).items():
        from seqtool.plan.nested_lists import read_as_tensors

        planner.found_ragged.add(name)
        if not read_as_tensors(planner, name, may_be_ragged):
            return False
    return True


def _end(planner: Planner) -> None:
    if planner.fields:
        from seqtool.plan.fields import store_fields

        store_fields(planner)


def _planned(planner: Planner, verbs: Sequence[Plannable], schema: Schema, options: RunOptions, wishes: Wishes) -> Plan:
    planner.writes_splits, planner.writes_matrix = options.writes_splits, options.format == "csr"
    planner.source_column = options.source_as
    _check_types(planner, schema.types)
    steps = [Step(number, verb.name) for number, verb in enumerate(verbs, 1)]

    def partial() -> Plan:
        return _finished(planner, schema, steps, [])._replace(is_partial=True)

    if not _begin(planner, READING, wishes):
        return partial()
    if options.null_rows != "keep" or options.null_fill is not None:
        from seqtool.plan.reading import plan_nulls

        plan_nulls(planner, options.null_rows, options.null_fill)
    for step, verb in zip(steps, verbs, strict=True):
        if not _begin(planner, step, wishes):
            return partial()
        try:
            verb.plan(planner)
            _end(planner)
            _check_types(planner, planner.lineage.get(step.number, {}))
        except SeqtoolError as error:
            error.step = str(step)
            raise
    count = sum(isinstance(stage, StreamStage) for stage in planner.stages)
    if count > MAX_STREAM_STAGES:
        kinds = "steps that span rows, such as head and pack"
        raise UsageError(f"a chain may have at most {MAX_STREAM_STAGES} {kinds}, and this has {count}")
    if not _begin(planner, WRITING, wishes):
        return partial()
    written = _written(planner, options)
    # An error from here on is not about a column's type.
    planner.looked_at.clear()
    _refuse_unasked_losses(planner, options)
    _fit_cells(planner, written, options)
    plan = _finished(planner, schema, steps, written)
    if options.null_fill is not None:
        from seqtool.plan.reading import want_tensors_to_fill

        want_tensors_to_fill(planner, schema, plan.reads, options.null_fill, wishes.get(READING, {}))
    if planner.writes_matrix:
        from seqtool.plan.matrix import with_matrix

        plan = plan._replace(schema=with_matrix(plan.schema, planner, options))
    _refuse_merged_splits(schema, plan.main.stages, written, options, can_keep=SPLIT not in planner.left_out)
    return plan


def _fit_cells(planner: Planner, written: list[str], options: RunOptions) -> None:
    """Bring the written columns' cells to the form that the output takes."""
    if options.output_cells == "any" and planner.read_as_tensors:
        from seqtool.plan.nested_lists import restore_lists

        restore_lists(planner, written)
    if options.output_cells == "arrays where even":
        planner.prefer_tensors(written)
    if options.output_cells == "arrays":
        for name in (name for name in written if inner_axes(planner.types[name])):
            raise TensorsWanted(name, may_be_ragged=False)
    if options.output_cells != "any" and options.null_fill is not None:
        from seqtool.plan.reading import fill_written_nulls

        fill_written_nulls(planner, written, options.null_fill)


def _check_types(planner: Planner, names: Iterable[str]) -> None:
    for name in names:
        cause = type_excess(planner.types[name])
        if cause:
            raise UsageError(cause, column=name)


def _written(planner: Planner, options: RunOptions) -> list[str]:
    dropped, kept = planner.names(_still_there(planner, options.drop)), planner.names(options.keep)
    fields = [name for name in dropped if name not in planner.visible]
    if fields:
        from seqtool.plan.fields import drop_fields

        dropped += drop_fields(planner, fields)
    names = [name for name in kept or planner.visible if name not in dropped]
    if planner.visible and not names:
        raise UsageError("--drop leaves no column to write")
    return _with_split(names, planner, options)


def _refuse_unasked_losses(planner: Planner, options: RunOptions) -> None:
    known = {*planner.left_out, *planner.visible}
    dropped = [name for word in split_names(options.drop, known) for name in _among(planner, word, known)]
    lost = [name for name, why in planner.left_out.items() if why.needs_consent and name not in dropped]
    if options.keep or not lost:
        return
    import shlex

    step, cause, _ = planner.left_out[lost[0]]
    # A name that a later step uses again cannot be dropped without losing that result too.
    is_reused = any(name in planner.visible for name in lost)
    flag, names = (
        ("--keep", [name for name in planner.visible if name not in dropped]) if is_reused else ("--drop", lost)
    )
    words = names if any("," in name for name in names) else [",".join(names)]
    way_out = " ".join(f"{flag} {shlex.quote(word)}" for word in words)
    hint = f"To leave {'it' if len(lost) == 1 else 'them'} out, add {way_out}"
    if SPLIT in lost and not options.writes_splits:
        hint = f"To keep the splits apart, put {{{SPLIT}}} in -o. Without that their rows are mixed.\n{hint}"
    raise UsageError(f"{', '.join(map(repr, lost))} would be lost: {cause}", hint=hint, step=str(step))


def _still_there(planner: Planner, words: Sequence[str]) -> list[str]:
    """Return the names in these words, but for the columns that a step has already left out."""
    gone = planner.left_out.keys() - set(planner.visible)
    known = {*gone, *planner.visible}
    meant = {word: _among(planner, word, known) for word in split_names(words, known)}
    return [word for word, names in meant.items() if not (names and gone.issuperset(names))]


def _among(planner: Planner, word: str, known: Collection[str]) -> list[str]:
    """Return the column that a word names, or those that it matches as a glob."""
    return globs.matches(word, known, planner.types) if word not in known and globs.is_glob(word) else [word]


def _finished(planner: Planner, source: Schema, steps: list[Step], written: list[str]) -> Plan:
    reads, stages, _ = project(list(source.types), planner.stages, written)
    prepasses = [prepass(reads, stages[:at], stage) for at, stage in enumerate(stages) if isinstance(stage, Aggregate)]
    main = Pipeline(reads, [stage for stage in stages if not isinstance(stage, Aggregate)])
    untouched = {name: field for name, field in planner.untouched.items() if name in written}
    metadata = planner.annotations.of_columns({name: planner.types[name] for name in written}).written_into(
        provenance.written_into(source.metadata, planner.provenance, written)
    )
    schema = Schema({name: planner.types[name] for name in written}, metadata, untouched)
    return Plan(steps, prepasses, main, schema, planner.lineage, planner.warnings, planner.text_keys)


def _with_split(written: list[str], planner: Planner, options: RunOptions) -> list[str]:
    """Return the columns that the output gets: those that it writes, and `split` if it sorts the rows by that."""
    field = planner.untouched.get(SPLIT)
    if field is not None and MERGE_REFUSAL in (field.metadata or {}):
        planner.untouched[SPLIT] = field.remove_metadata()
    if not options.writes_splits or SPLIT in written:
        return written
    if options.names_splits and SPLIT in planner.left_out:
        planner.find(SPLIT)
    if SPLIT in planner.visible and (options.names_splits or planner.types[SPLIT].arrow in TEXT_TYPES):
        return [*written, SPLIT]
    return written


def _refuse_merged_splits(
    source: Schema, stages: Iterable[Stage], written: list[str], options: RunOptions, can_keep: bool
) -> None:
    """Refuse a run on a folder of splits that neither writes, uses nor drops their column."""
    field = source.untouched.get(SPLIT)
    refusal = None if field is None else (field.metadata or {}).get(MERGE_REFUSAL)
    if refusal is None or SPLIT in written or options.drops_split:
        return
    # Step 0 settles nulls, in every column.
    if not any(stage.step.number and SPLIT in stage.reads for stage in stages):
        cause, _, hint = refusal.decode(errors="surrogateescape").partition("\0")
        keep = f" keep the column {SPLIT}," if can_keep else ""
        hint += f"\nOr put {{{SPLIT}}} in -o for an output each,{keep} or merge them with --drop {SPLIT}."
        raise UsageError(cause, hint=hint)
