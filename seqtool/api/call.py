"""A chain called on data in memory."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from seqtool.api.collate import Collate
from seqtool.api.draws import fresh_salt, salt_of
from seqtool.api.frameworks import Place
from seqtool.api.options import check_call_options
from seqtool.api.ragged import Ragged, array_or_ragged, column_of, place_of, ragged_of
from seqtool.api.tables import MemoryInput, TableOutput
from seqtool.compute.rows import first_set, row_at
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, Column
from seqtool.data.from_arrow import arrow_column, as_column
from seqtool.data.types import BFLOAT16, Schema
from seqtool.devices.base import Device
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

    def __init__(self, verbs: Sequence[Verb]) -> None:
        self._verbs = verbs
        self._plans: dict[object, _CachedPlan] = {}

    def __call__(self, data: Any, options: RunOptions | None, seed: int | None = None) -> Any:
        if options is not None:
            check_call_options(options)
        options = options or _NO_OPTIONS
        salt = fresh_salt() if seed is None else salt_of(seed)
        if hasattr(data, "__arrow_c_stream__"):
            return self._through_engine(MemoryInput.of_stream(data), options, salt).table
        is_named = not isinstance(data, Ragged) and isinstance(data, Mapping)
        named = data if is_named else {"values": data}
        places = [place_of(column) for column in named.values()]
        place = places[0] if len(places) == 1 else max(places, key=_rank, default=_HOST)
        if options.device != "auto" and options.device not in (str(place), str(place).partition(":")[0]):
            raise UsageError(f"the arrays are on {place}, and are worked on there, not on {options.device}")
        with place.working(has_cupy_arrays=(False, place.gpu) in places):
            columns = {name: column_of(column, place) for name, column in named.items()}
            results = self._on_columns(columns, place, options, salt)
            for name in (name for name, column in results.items() if column.type.is_dictionary):
                cause = f"the result is {results[name].type}, which an array cannot hold"
                raise UsageError(cause, hint="Pass an Arrow table.", column=name)
            if is_named or len(results) != 1:
                return {name: array_or_ragged(column, place) for name, column in results.items()}
            (column,) = results.values()
            if isinstance(data, Ragged) and column.type.is_sequence:
                return ragged_of(column, place)
            return array_or_ragged(column, place)

    def _on_columns(
        self, columns: dict[str, Column], place: Place, options: RunOptions, salt: str
    ) -> dict[str, Column]:
        device, rows = place.device, {column.rows for column in columns.values()}
        if len(rows) != 1:
            counts = ", ".join(f"{name!r} has {column.rows}" for name, column in columns.items())
            raise DataError(f"the columns need the same number of rows: {counts or 'there is none'}")
        (count,) = rows
        chunk, cached = Chunk(columns, count), self._cached(columns, options)
        if not cached.runs_inline or (options is not _NO_OPTIONS and options.given(*_LIMITS)):
            return self._via_host(chunk, place, options, salt)
        collate = cached.collate_for(device, count) if isinstance(device, Gpu) else None
        results = collate(columns) if collate else None
        if results is None:
            try:
                results = self._inline(chunk, cached.plan, device, options, salt)
            except DataError:
                if _has_bfloat16(chunk):
                    raise
        if results is None:
            # A row was refused. As for files, it takes a stream to tell which error comes first.
            return self._via_host(chunk, place, options, salt)
        warn(cached.plan.warnings)
        if cached.watched:
            warn(alignment_warnings(cached.watched, columns, results, device))
        return results

    def _inline(self, chunk: Chunk, plan: Plan, device: Device, options: RunOptions, salt: str) -> dict[str, Column]:
        def state_of(prepass: Pipeline) -> Any:
            assert prepass.aggregate is not None
            result = run_inline(prepass, chunk, device, salt).finish(prepass.aggregate.columns)
            return prepass.aggregate.partial(result.fetched(device.get))

        if plan.prepasses:
            plan = final_plan(lambda facts: self._cached(chunk.columns, options, facts).plan, state_of)
        context = run_inline(plan.main, chunk, device, salt)
        return {name: without_nulls(name, context[name], device) for name in plan.schema.types}

    def _via_host(self, chunk: Chunk, place: Place, options: RunOptions, salt: str) -> dict[str, Column]:
        if _has_bfloat16(chunk):
            cause = "bfloat16 cannot go through a step or option that works on the whole input"
            raise UsageError(cause, hint="View it as int16, or convert it to float32.")
        device = place.device
        source = MemoryInput(_schema(chunk.columns), [chunk.fetched(device.get)])
        output = self._through_engine(source, dataclasses.replace(_for_arrays(options), device=str(place)), salt)
        results = {
            name: as_column(arrow_column(output.table[name], kind)) for name, kind in output.schema.types.items()
        }
        return {name: without_nulls(name, column.map_buffers(device.put), device) for name, column in results.items()}

    def _cached(
        self, columns: Mapping[str, AnyColumn], options: RunOptions, facts: Mapping[str, Any] = {}
    ) -> _CachedPlan:
        types = [(name, column.type) for name, column in columns.items()]
        key = (*types, options is _NO_OPTIONS or str(options), *facts.items())
        cached = self._plans.get(key)
        if cached is None:
            if len(self._plans) >= MAX_CACHED:
                self._plans.clear()
            schema = _schema(columns)
            cached = self._plans[key] = _CachedPlan(make_plan(self._verbs, schema, _for_arrays(options), facts), schema)
        return cached

    def _through_engine(self, source: MemoryInput, options: RunOptions, salt: str) -> TableOutput:
        output = TableOutput()
        with Runner(options) as runner:
            report = runner.run(self._verbs, source, output.for_schema, ShardContext(salt=salt))
        warn(report.warnings)
        return output


def _for_arrays(options: RunOptions) -> RunOptions:
    return dataclasses.replace(options, output_cells="arrays")


def _rank(place: Place) -> tuple[bool, bool]:
    return place.gpu is not None, place.is_torch


def _schema(columns: Mapping[str, AnyColumn]) -> Schema:
    return Schema({name: column.type for name, column in columns.items()}, {}, {})


def _has_bfloat16(chunk: Chunk) -> bool:
    return any(column.type.element is BFLOAT16 for column in chunk.columns.values())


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
