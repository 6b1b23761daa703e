"""A chain called on data in memory."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seqtool.api.collate import Collate
from seqtool.api.draws import fresh_salt, salt_of
from seqtool.api.frameworks import Place
from seqtool.api.inputs import Inputs
from seqtool.api.options import check_call_options
from seqtool.api.ragged import Ragged, column_of, for_caller, place_of, ragged_of, tracked_values
from seqtool.api.repeat import Repeat
from seqtool.api.streams import torch_handle_if_current
from seqtool.api.tables import MemoryInput, TableOutput, has_bfloat16, refuse_bfloat16
from seqtool.compute.join import copied
from seqtool.compute.rows import first_set, row_at
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, ArrowColumn, Column
from seqtool.data.from_arrow import arrow_column, as_column
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import Schema
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST
from seqtool.devices.gpu import Gpu
from seqtool.engine.alignment import AlignmentWatch, alignment_warnings
from seqtool.engine.context import ShardContext
from seqtool.engine.executor import can_run_inline, final_plan, run_inline
from seqtool.engine.runner import Runner
from seqtool.engine.warning import warn
from seqtool.errors import DataError, UsageError
from seqtool.options.run import RunOptions
from seqtool.plan.pipeline import Pipeline
from seqtool.plan.plan import Plan, make_plan
from seqtool.stages.chunk_context import ChunkContext
from seqtool.verbs.base import Verb

MAX_CACHED = 256  # plans of a chain, and batch sizes of a plan
# Options that the inline mode cannot keep to.
_LIMITS = ("max_dropped", "memory", "device_memory", "chunk_rows")
_NO_OPTIONS = RunOptions()
_HOST = Place()


class _CachedPlan:
    """A plan, and what a call would otherwise work out from it each time."""

    def __init__(self, plan: Plan, source: Schema) -> None:
        self.plan = plan
        self.runs_inline = not plan.is_partial and all(map(can_run_inline, [*plan.prepasses, plan.main]))
        # The columns that the chain may take out of alignment.
        self.watched = AlignmentWatch(plan, source).names
        self.collate_for = functools.lru_cache(MAX_CACHED)(lambda gpu, rows: Collate.of(gpu, plan, rows))


class Caller:
    """Keeps a chain's plans, by the types that it has been called with."""

    def __init__(self, verbs: Sequence[Verb], source: Schema | None = None) -> None:
        """`source` is the table that a loader's batches are from."""
        self._verbs, self._source = verbs, source
        self._plans: dict[object, _CachedPlan] = {}
        self._repeats: dict[int, Repeat] = {}  # by the number of rows
        _refuse_trained_options(verbs)

    def __call__(self, data: Any, options: RunOptions | None, seed: int | None = None) -> Any:
        if self._repeats and options is None and seed is None and isinstance(data, Ragged):
            repeat = self._repeats.get(len(data))
            if repeat is not None and (result := repeat(data)) is not None:
                return result
        if options is not None:
            check_call_options(options)
        options = options or _NO_OPTIONS
        salt = fresh_salt() if seed is None else salt_of(seed)
        if hasattr(data, "__arrow_c_stream__"):
            return self._through_engine(MemoryInput.of_stream(data), options, salt).table
        named, is_named, nested = Inputs.of(data)
        places = [place_of(column) for column in named.values()]
        place = places[0] if len(places) == 1 else max(places, key=_rank, default=_HOST)
        if options.device != "auto" and options.device not in (str(place), str(place).partition(":")[0]):
            raise UsageError(f"the arrays are on {place}, and are worked on there, not on {options.device}")
        with place.working(has_cupy_arrays=(False, place.gpu) in places):
            chunk = _chunk_of({name: column_of(column, place) for name, column in named.items()})
            tracked = _tracked(named, chunk, place) if place.is_torch else {}
            if tracked:
                results, tracked = self._with_gradients(chunk, tracked, place, options, salt)
            else:
                results = self._on_chunk(chunk, place, options, salt)
            _refuse_new_text(chunk, results)
            results, tracked = _unshared(results, place.device), _unshared_tensors(tracked)
            given = {name: for_caller(column, place, tracked.get(name)) for name, column in results.items()}
            if isinstance(data, Ragged) and place.is_torch and place.gpu is not None and options is _NO_OPTIONS:
                self._prepare_repeat(data, chunk, place.gpu)
        if nested:
            given = _as_nested(given, [(named[name], offsets) for name, offsets in nested.items()])
        if is_named or len(given) != 1:
            return given
        ((name, column),) = results.items()
        if isinstance(data, Ragged) and isinstance(column, Column) and column.type.is_sequence:
            return ragged_of(column, place, tracked.get(name))
        return given[name]

    def _prepare_repeat(self, data: Ragged, chunk: Chunk, gpu: int) -> None:
        cached = self._cached(chunk.columns, _NO_OPTIONS)
        if chunk.rows in self._repeats or not cached.runs_inline or cached.plan.warnings:
            return
        collate = cached.collate_for(data._place.device, chunk.rows)
        if collate is not None and collate.columns.keys() == set(collate.names):
            if len(self._repeats) >= MAX_CACHED:
                self._repeats.clear()
            self._repeats[chunk.rows] = Repeat(collate, data, torch_handle_if_current(gpu))

    def _with_gradients(
        self, chunk: Chunk, tensors: dict[str, Any], place: Place, options: RunOptions, salt: str
    ) -> tuple[dict[str, AnyColumn], dict[str, Any]]:
        """Return the results, and the tensors of those that gradients flow through."""
        from seqtool.api.gradients.tracking import run_tracked

        device = place.device
        if options is not _NO_OPTIONS and options.given(*_LIMITS):
            self._via_host(chunk, place, options, salt)
        try:
            plan, result, tracked = run_tracked(
                lambda facts: self._cached(chunk.columns, options, facts).plan, chunk, tensors, place, salt
            )
        except DataError:
            # The usual way names the lowest bad row.
            self._on_chunk(chunk, place, options, salt)
            raise
        results = _results(plan, ChunkContext(result, device))
        _warn(self._cached(chunk.columns, options), chunk.columns, results, device)
        return results, tracked

    def on_batch(self, chunk: Chunk, place: Place, shared_salt: str, own_salt: str) -> dict[str, AnyColumn]:
        """Run on a stretch of a larger batch, with its numbers on the device. Call it while the device is working.

        The stretches share a salt, and differ in their `start`, unless a step changes the rows and so their numbers.
        """
        plan = self._cached(chunk.columns, _NO_OPTIONS).plan
        if plan.is_partial or any(stage.changes_rows for stage in plan.stages):
            chunk, shared_salt = chunk._replace(start=0), own_salt
        results = self._on_chunk(chunk, place, _NO_OPTIONS, shared_salt)
        return _unshared({name: finished(name, column, place.device) for name, column in results.items()}, place.device)

    def _on_chunk(self, chunk: Chunk, place: Place, options: RunOptions, salt: str) -> dict[str, AnyColumn]:
        device, columns = place.device, chunk.columns
        cached = self._cached(columns, options)
        if not cached.runs_inline or (options is not _NO_OPTIONS and options.given(*_LIMITS)):
            return self._via_host(chunk, place, options, salt)
        collate = cached.collate_for(device, chunk.rows) if isinstance(device, Gpu) else None
        results = collate(columns) if collate else None
        if results is None:
            try:
                results = self._inline(chunk, cached.plan, device, options, salt)
            except DataError:
                if has_bfloat16(chunk):
                    raise
        if results is None:
            # A row was refused. As for files, it takes a stream to tell which error comes first.
            return self._via_host(chunk, place, options, salt)
        _warn(cached, columns, results, device)
        return results

    def _inline(self, chunk: Chunk, plan: Plan, device: Device, options: RunOptions, salt: str) -> dict[str, AnyColumn]:
        def state_of(prepass: Pipeline) -> Any:
            assert prepass.aggregate is not None
            result = run_inline(prepass, chunk, device, salt).finish(prepass.aggregate.columns)
            return prepass.aggregate.partial(result.fetched(device.get))

        if plan.prepasses:
            plan = final_plan(lambda facts: self._cached(chunk.columns, options, facts).plan, state_of)
        return _results(plan, run_inline(plan.main, chunk, device, salt))

    def _via_host(self, chunk: Chunk, place: Place, options: RunOptions, salt: str) -> dict[str, AnyColumn]:
        refuse_bfloat16(chunk)
        device = place.device
        source = MemoryInput(self._schema(chunk.columns), [chunk.fetched(device.get)])
        output = self._through_engine(
            source, dataclasses.replace(self._for_output(options), device=str(place)), salt, chunk.start
        )
        results = {name: arrow_column(output.table[name], kind) for name, kind in output.schema.types.items()}
        return {name: finished(name, column, device) for name, column in results.items()}

    def _for_output(self, options: RunOptions) -> RunOptions:
        """A loader has made tensors of the nested lists that have one shape, so the others stay lists."""
        return options if self._source else dataclasses.replace(options, output_cells="arrays")

    def _schema(self, columns: Mapping[str, AnyColumn]) -> Schema:
        metadata = self._source.metadata if self._source else {}
        return Schema({name: column.type for name, column in columns.items()}, metadata, {})

    def _cached(
        self, columns: Mapping[str, AnyColumn], options: RunOptions, facts: Mapping[str, Any] = {}
    ) -> _CachedPlan:
        types = [(name, column.type) for name, column in columns.items()]
        key = (*types, options is _NO_OPTIONS or str(options), *facts.items())
        cached = self._plans.get(key)
        if cached is None:
            if len(self._plans) >= MAX_CACHED:
                self._plans.clear()
            schema = self._schema(columns)
            cached = self._plans[key] = _CachedPlan(
                make_plan(self._verbs, schema, self._for_output(options), facts), schema
            )
        return cached

    def _through_engine(self, source: MemoryInput, options: RunOptions, salt: str, start: int = 0) -> TableOutput:
        output = TableOutput()
        with Runner(options) as runner:
            report = runner.run(self._verbs, source, output.for_schema, ShardContext(rows_before={0: start}, salt=salt))
        warn(report.warnings)
        return output


def _rank(place: Place) -> tuple[bool, bool]:
    return place.gpu is not None, place.is_torch


def _chunk_of(columns: Mapping[str, AnyColumn]) -> Chunk:
    rows = {column.rows for column in columns.values()}
    if len(rows) != 1:
        counts = ", ".join(f"{name!r} has {column.rows}" for name, column in columns.items())
        raise DataError(f"the columns need the same number of rows: {counts or 'there is none'}")
    return Chunk(columns, rows.pop())


def _tracked(named: Mapping[str, Any], chunk: Chunk, place: Place) -> dict[str, Any]:
    """Return the values that need gradients, by column, on the device that the chain runs on."""
    found = {name: tracked_values(named[name], column) for name, column in chunk.columns.items()}
    return {name: tensor.to(str(place)) for name, tensor in found.items() if tensor is not None}


def _results(plan: Plan, context: ChunkContext) -> dict[str, AnyColumn]:
    return {
        name: finished(name, context[name] if kind.fits_array else context.columns[name], context.device)
        for name, kind in plan.schema.types.items()
    }


def _unshared(columns: dict[str, AnyColumn], device: Device) -> dict[str, AnyColumn]:
    """Copy columns that share memory with an earlier one, as after `set labels=ids`: callers write to them."""
    own, spans = dict(columns), list[tuple[int, int]]()
    for name, column in columns.items():
        if isinstance(column, Column) and column.values.size:
            side = HOST if isinstance(column.values, np.ndarray) else device
            start = side.address(column.values)
            stop = start + column.values.nbytes
            if any(start < other_stop and other_start < stop for other_start, other_stop in spans):
                own[name] = column._replace(values=copied(side, column.values))
            else:
                spans.append((start, stop))
    return own


def _unshared_tensors(tensors: dict[str, Any]) -> dict[str, Any]:
    """The same for the tensors that gradients flow through."""
    own, seen = {}, set()
    for name, tensor in tensors.items():
        own[name] = tensor.clone() if tensor.data_ptr() in seen else tensor
        seen.add(tensor.data_ptr())
    return own


def _warn(cached: _CachedPlan, before: Mapping[str, AnyColumn], after: Mapping[str, AnyColumn], device: Device) -> None:
    warn(cached.plan.warnings)
    if cached.watched:
        first, last = ({name: it for name, it in side.items() if isinstance(it, Column)} for side in (before, after))
        warn(
            alignment_warnings([name for name in cached.watched if name in first and name in last], first, last, device)
        )


def _refuse_new_text(chunk: Chunk, results: Mapping[str, AnyColumn]) -> None:
    """Whoever gives only arrays gets only arrays."""
    for name, column in results.items():
        if isinstance(column, ArrowColumn) and not any(isinstance(it, ArrowColumn) for it in chunk.columns.values()):
            cause = f"the result is {column.type}, which an array cannot hold"
            raise UsageError(cause, hint="Pass an Arrow table.", column=name)


def _as_nested(results: Mapping[str, Any], inputs: Sequence[tuple[Ragged, Any]]) -> dict[str, Any]:
    """Make nested tensors of the Raggeds. PyTorch combines two only if they have the very same tensor of offsets."""
    shared = {id(ragged._column.offsets): offsets for ragged, offsets in inputs if offsets is not None}
    nested = dict(results)
    for name, result in results.items():
        if isinstance(result, Ragged):
            result.offsets = shared.setdefault(id(result._column.offsets), result.offsets)
            nested[name] = result.to_nested()
    return nested


def _refuse_trained_options(verbs: Sequence[Verb]) -> None:
    for verb in verbs:
        for option in (it for it in verb.options() if getattr(getattr(verb, it.field), "requires_grad", False)):
            hint = "Pass tensor.detach(). Gradients flow to columns: for a trained table, use torch.nn.Embedding."
            raise UsageError(f"{option.flag} requires gradients, and none flow to a step's options", hint=hint)


def finished(name: str, column: AnyColumn, device: Device) -> AnyColumn:
    """Return a result as the caller gets it: numbers on the device and without nulls, and all else as Arrow."""
    if column.type.fits_array:
        return without_nulls(name, column if isinstance(column, Column) else _put(column, device), device)
    if isinstance(column, ArrowColumn):
        return column
    return ArrowColumn(column.type, as_arrow(column.map_buffers(device.get)))


def _put(column: ArrowColumn, device: Device) -> Column:
    return as_column(column).map_buffers(device.put)


def without_nulls(name: str, column: Column, device: Device, first_row: int = 0) -> Column:
    """Return the column without its null masks, or raise for its first null."""
    row = None
    if column.null_rows is not None and column.null_rows.any():
        row = int(column.null_rows.argmax())
    elif column.nulls is not None:
        element = first_set(device, column.nulls)
        row = None if element is None else row_at(device, column.offsets, element // column.type.cell_elements)
    if row is not None:
        hint = "Settle it with null_rows=, null_fill= or where(x is null, 0, x), or work on Arrow tables."
        raise DataError(
            "the result has a null, which an array cannot hold", hint=hint, row=first_row + row, column=name
        )
    return column if column.nulls is None and column.null_rows is None else column._replace(nulls=None, null_rows=None)
