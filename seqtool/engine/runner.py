"""Runs whole jobs. One runner has one set of threads, buffers and devices, however many jobs it runs."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from traceback import clear_frames
from typing import Any, Protocol

from seqtool.data.chunk import Chunk
from seqtool.data.types import Schema
from seqtool.datasets.files import DataFile, ListingOptions
from seqtool.datasets.inputs import BadRows, Input, InputOptions
from seqtool.datasets.open_input import open_input
from seqtool.datasets.outputs import Output, OutputOptions, plan_output
from seqtool.devices.sharing import JobDevices, RunDevices
from seqtool.engine.alignment import AlignmentWatch
from seqtool.engine.context import WHOLE_INPUT, ShardContext
from seqtool.engine.executor import Execution, final_plan
from seqtool.engine.handover import capabilities_of, copied_columns
from seqtool.engine.report import Report, dropped_shares, step_reports
from seqtool.engine.side_outputs import SideOutputs
from seqtool.errors import DataError, SeqtoolError
from seqtool.formats.reader import TextOptions
from seqtool.options.run import RunOptions
from seqtool.plan.pipeline import Pipeline
from seqtool.plan.plan import Plan
from seqtool.plan.reuse import LatestPlan
from seqtool.runtime.resources import Resources
from seqtool.stages.base import Advance, Run
from seqtool.verbs.base import Verb


class Sink(Protocol):
    description: str

    def write(self, chunks: Iterable[Chunk], resources: Resources) -> int: ...


# A path, or what makes a sink for a schema.
Destination = str | Callable[[Schema], Sink]


class Observer:
    """Hears how far a run has read. Calls may come from any thread."""

    def begin_pass(self, rows: int | None, is_prepass: bool) -> None:
        pass

    def advance(self, rows: int, size: int) -> None:
        pass

    def begin_step_pass(self, label: str, rows: int | None) -> Advance:
        """Note that a step begins a pass of its own over so many rows, and return what hears how far that is."""
        return lambda rows, size: None

    def begin_shards(self, count: int, label: str) -> None:
        """Note the start of a pass over the shards, which a run that writes a folder has in place of `begin_pass`."""

    def end_shard(self) -> None:
        pass


class Runner:
    def __init__(self, options: RunOptions, observer: Observer | None = None) -> None:
        self.options = options
        self.resources = Resources(options.threads, options.memory, options.chunk_rows)
        self._observer = observer or Observer()
        self.plans = LatestPlan(options)
        self.devices = RunDevices(options, self.resources)
        self._watch_inputs: Callable[[float, float], None] | None = None

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.devices.close()
        self.resources.__exit__(kind, error, None)
        if isinstance(error, SeqtoolError):
            # A caller may keep the error, whose frames would keep spill files, threads and the GPU's memory.
            clear_frames(error.__traceback__)

    def begin_inputs(self, size: int | None) -> None:
        """Begin a round of jobs on inputs of so many bytes in all, which --device auto then judges as one pass."""
        self._watch_inputs = self.devices.watch(size)

    def open(
        self, verbs: Sequence[Verb], paths: Sequence[str], context: ShardContext = WHOLE_INPUT
    ) -> contextlib.AbstractContextManager[Input]:
        """Open the files as one input, with the columns of --with."""
        reading = self._input_options(context)._replace(
            extra_columns=tuple((entry.partition("=")[0], entry.partition("=")[2]) for entry in self.options.with_),
            extra_rows=None if context.total_rows is None else (context.rows_before[0], context.total_rows),
            source_as=self.options.source_as,
            source=context.source,
            may_stop_early=any(verb.stops_early for verb in verbs),
            on_listed=partial(self._warm_up, verbs),
        )
        return open_input(paths, reading, any(verb.reads_twice for verb in verbs), self.resources)

    def _warm_up(self, verbs: Sequence[Verb], files: Sequence[DataFile]) -> None:
        slow = [verb for verb in verbs if verb.warms_up]
        if slow and not self.options.uses_cluster:
            size = sum(os.path.getsize(file.path) for file in files if os.path.isfile(file.path))
            for verb in slow:
                verb.warm_up(size, self.resources)

    def open_bare(self, paths: Sequence[str], context: ShardContext) -> contextlib.AbstractContextManager[Input]:
        """Open the files with their own columns only."""
        return open_input(paths, self._input_options(context), False, self.resources)

    def _open_table(self, path: str) -> contextlib.AbstractContextManager[Input]:
        """Open a table that a step names. The options for the run's inputs do not apply to it."""
        return open_input([path], InputOptions(), False, self.resources)

    def _input_options(self, context: ShardContext) -> InputOptions:
        options = self.options
        return InputOptions(
            lengths_from=options.lengths_from,
            offsets_from=options.offsets_from,
            dtypes=tuple(options.dtype),
            listing=ListingOptions.of(options),
            inferred_schema=context.schema,
            scans=context.scans,
            text=TextOptions.of(options),
            is_beside_other_formats=context.is_beside_other_formats,
            files=context.files,
        )

    def explain(self, verbs: Sequence[Verb], source: Input, output: Destination) -> str:
        from seqtool.plan.explain import explain

        plan = self.whole_plan(verbs, source, WHOLE_INPUT)
        sink = self._sink(output, plan)
        SideOutputs().check(plan)
        capabilities = capabilities_of(sink)
        device = self.devices.describe()
        copied = copied_columns(plan, capabilities, AlignmentWatch(plan, source.schema).names)
        read = source.copying(copied).ways(plan.reads, self.resources, plan.main.row_limit)
        written = {**capabilities.ways, **{name: read[name] for name in copied if "copied" in read.get(name, "")}}
        schemas = source.schema, sink.schema if isinstance(sink, Output) else plan.schema
        return explain(plan, schemas, source.description, sink.description, device, (read, written))

    def run(
        self,
        verbs: Sequence[Verb],
        source: Input,
        output: Destination,
        context: ShardContext = WHOLE_INPUT,
        side_outputs: SideOutputs | None = None,
    ) -> Report:
        """Run the chain on the input, pre-passes first, and write the result.

        The steps' own tables wait in `side_outputs` for the caller to publish. Without that they appear at the end.
        """
        if side_outputs is None:
            with SideOutputs() as own:
                return self.run(verbs, source, output, context, own)
        began = time.perf_counter()
        plan = self.whole_plan(verbs, source, context)
        side_outputs.check(plan)
        sink = self._sink(output, plan)
        if plan.prepasses:
            plan = self.final_plan(verbs, source, context)
            sink = self._sink(output, plan)
        capabilities, alignment = capabilities_of(sink), AlignmentWatch(plan, source.schema)
        source = self._copying(source, copied_columns(plan, capabilities, alignment.names))
        execution, chunks = self.start(
            plan.main, source, context, capabilities.on_device, alignment, is_written=True, side_outputs=side_outputs
        )

        def results() -> Generator[Chunk, None, None]:
            with contextlib.closing(chunks):
                yield from alignment.watch_output(chunks)
            self._finish_side_outputs(_as_run(plan.main, context), source, context, side_outputs)
            # Here an error still keeps the output from appearing.
            self.devices.device()
            self._check_dropped(dropped_shares(plan, execution.counters(), source.bad_rows.share), source.bad_rows)

        with taking_turns(execution.run, source.size or 0):
            size = sink.write(results(), execution.run.resources)
        counters = execution.counters()
        usage, steps = self.devices.take_usage(), step_reports(plan, counters, execution.rows_after)
        counts = (
            execution.rows_in,
            execution.rows_out,
            size,
            steps,
            dropped_shares(plan, counters, source.bad_rows.share),
        )
        warnings = source.warnings(plan.reads) + plan.warnings + alignment.warnings()
        seconds = time.perf_counter() - began
        report = Report(
            usage.device, usage.device_description, seconds, *counts, warnings, device_bytes=usage.device_bytes
        )
        if self.options.bad_rows == "skip":
            return report._replace(bad_rows=source.bad_rows.lines, first_bad_row=source.bad_rows.first)
        return report

    def _finish_side_outputs(
        self, pipeline: Pipeline, source: Input, context: ShardContext, side_outputs: SideOutputs
    ) -> None:
        """Run the stages that owe a table because nothing asked them for a row, as before `head -n 0`."""
        for count, stage in reversed(list(enumerate(pipeline.stages, 1))):
            if not all(map(side_outputs.has, stage.side_outputs)):
                first_stages = pipeline._replace(stages=pipeline.stages[:count])
                _, chunks = self.start(first_stages, source, context, side_outputs=side_outputs)
                with contextlib.closing(chunks):
                    next(chunks, None)

    def whole_plan(self, verbs: Sequence[Verb], source: Input, context: ShardContext) -> Plan:
        """Return a plan of all steps. It is provisional, unless the pre-passes were needed to get that far."""
        plan = self.plans.of(verbs, source.schema, context.facts)
        plan = self.final_plan(verbs, source, context) if plan.is_partial else plan
        source.check_text_keys(plan.text_keys)
        return plan

    def final_plan(self, verbs: Sequence[Verb], source: Input, context: ShardContext) -> Plan:
        """Return the plan, after the pre-passes whose facts the context lacks."""
        plan_with = partial(self.plans.of, verbs, source.schema)
        return final_plan(plan_with, lambda prepass: self.aggregate(prepass, source, context), context.facts)

    def aggregate(self, prepass: Pipeline, source: Input, context: ShardContext) -> Any:
        """Run a pre-pass, and return its aggregate's state for this input."""
        aggregate = prepass.aggregate
        assert aggregate is not None
        source.make_rereadable(self.resources)
        run = self.new_run(source.rows, context.salt, is_idle=not prepass.stages, may_share=prepass.may_share_devices)
        execution = self._execution(prepass, source, run, (), context, None)
        states = execution.states(self._read(source, prepass, execution.run.resources))
        with taking_turns(run, source.size or 0), contextlib.closing(states):
            return aggregate.merge(states)

    @contextlib.contextmanager
    def results(self, pipeline: Pipeline, source: Input, context: ShardContext) -> Iterator[Iterator[Chunk]]:
        """Give the pipeline's chunks, on the host."""
        execution, chunks = self.start(pipeline, source, context)
        with taking_turns(execution.run, source.size or 0), contextlib.closing(chunks):
            yield chunks

    def start(
        self,
        pipeline: Pipeline,
        source: Input,
        context: ShardContext = WHOLE_INPUT,
        resident: Collection[str] = (),
        alignment: AlignmentWatch | None = None,
        is_written: bool = False,
        side_outputs: SideOutputs | None = None,
    ) -> tuple[Execution, Generator[Chunk, None, None]]:
        """Return an execution of the pipeline, and its chunks. Nothing is read until the first is asked for."""
        is_idle = not (pipeline.stages or is_written)
        run = self.new_run(source.rows, context.salt, side_outputs, is_idle, pipeline.may_share_devices)
        run = run._replace(input_bytes=source.size)
        execution = self._execution(pipeline, source, run, resident, context, alignment)
        chunks = self._read(source, pipeline, execution.run.resources)
        return execution, execution.stream(chunks if alignment is None else alignment.watch_input(chunks))

    def new_run(
        self,
        rows: int | None = None,
        salt: str = "",
        side_outputs: SideOutputs | None = None,
        is_idle: bool = False,
        may_share: bool = True,
    ) -> Run:
        """Return what the stages of one pass share. An idle pass has nothing to compute or encode, so needs no GPU."""
        devices = JobDevices(self.devices, may_use_gpu=not is_idle, may_share=may_share)
        run = Run(
            devices.device, self.resources.on(devices), {}, salt, rows=rows, spill_dir=self.options.local_spill_dir
        )
        write = None if side_outputs is None else side_outputs.write
        return run._replace(on_pass=self._begin_step_pass, open_table=self._open_table, write_side_output=write)

    def _begin_step_pass(self, label: str, rows: int | None) -> Advance:
        show, watch = self._observer.begin_step_pass(label, rows), self.devices.watch(rows, is_metered=False)

        def advance(rows: int, size: int) -> None:
            show(rows, size)
            watch(rows, 0)

        return advance

    def _execution(
        self,
        pipeline: Pipeline,
        source: Input,
        run: Run,
        resident: Collection[str],
        context: ShardContext,
        alignment: AlignmentWatch | None,
    ) -> Execution:
        return Execution(_as_run(pipeline, context), run, resident, context.rows_before)

    def _copying(self, source: Input, forms: Mapping[str, object]) -> Input:
        return source.copying(forms)

    def _read(self, source: Input, pipeline: Pipeline, resources: Resources) -> Iterator[Chunk]:
        rows = min((rows for rows in (source.rows, pipeline.row_limit) if rows is not None), default=None)
        self._observer.begin_pass(rows, pipeline.aggregate is not None)
        watch, row_weight = self._watch_inputs, (source.size or 0) / (source.rows or math.inf)
        if watch is None:
            watch, row_weight = self.devices.watch(rows), 1
        later_passes = pipeline.later_passes
        with contextlib.closing(source.chunks(pipeline.reads, resources, pipeline.row_limit)) as chunks:
            for chunk in chunks:
                self._observer.advance(chunk.rows, chunk.nbytes)
                if resources.devices is not None and resources.may_use_gpu:
                    watch(chunk.rows * row_weight, later_passes)
                    resources.devices.await_turn()
                yield chunk

    def _sink(self, output: Destination, plan: Plan) -> Sink:
        if not isinstance(output, str):
            return output(plan.schema)
        return plan_output(output, OutputOptions.of(self.options), plan.schema)

    def _check_dropped(self, shares: dict[str, float], bad_rows: BadRows) -> None:
        limit = self.options.max_dropped
        for name, share in shares.items():
            # The margin absorbs rounding, and is less than one cell in a trillion.
            if limit is not None and share > limit / 100 + 1e-14:
                cause = f"the chain drops {100 * share:.4g}% of its cells, more than --max-dropped {limit:g}"
                if bad_rows.lines:
                    cause += f"; that counts the bad rows, {bad_rows.lines:,} in all, from {bad_rows.first} on"
                raise DataError(cause, hint="Keep more, or raise the limit. --report counts each step's.", column=name)


def taking_turns(run: Run, size: int | None) -> contextlib.AbstractContextManager[None]:
    assert run.resources.devices is not None
    return run.resources.devices.taking_turns(size)


def _as_run(pipeline: Pipeline, context: ShardContext) -> Pipeline:
    """Return the pipeline as one file of a larger input runs it."""
    if not context.marks:
        return pipeline
    from seqtool.engine.stored_marks import with_stored_marks

    return with_stored_marks(pipeline, context.marks)
