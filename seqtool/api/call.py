"""A chain called on data in memory."""

import dataclasses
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
from seqtool.engine.runner import Runner
from seqtool.engine.warning import warn
from seqtool.errors import DataError, UsageError
from seqtool.options.run import RunOptions
from seqtool.plan.plan import Plan, make_plan
from seqtool.stages.base import AtOnceStage, ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.verbs.base import Verb

MAX_CACHED_PLANS = 256
# Only the engine keeps to these.
_LIMITS = ("max_dropped", "memory", "device_memory", "chunk_rows")
_NO_OPTIONS = RunOptions()
_HOST = Place()


class Caller:
    """Keeps a chain's plans, by the types that it has been called with."""

    def __init__(self, verbs: Sequence[Verb]) -> None:
        self._verbs = verbs
        self._plans: dict[object, Plan] = {}
        self._collates: dict[object, Collate | None] = {}
        self._watched: dict[object, list[str]] = {}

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
            if is_named or len(results) != 1:
                return {name: array_or_ragged(column, place) for name, column in results.items()}
            (column,) = results.values()
            return (
                ragged_of(column, place)
                if isinstance(data, Ragged) and column.type.is_sequence
                else array_or_ragged(column, place)
            )

    def _on_columns(
        self, columns: dict[str, Column], place: Place, options: RunOptions, salt: str
    ) -> dict[str, Column]:
        device, rows = place.device, {column.rows for column in columns.values()}
        if len(rows) != 1:
            counts = ", ".join(f"{name!r} has {column.rows}" for name, column in columns.items())
            raise DataError(f"the columns need the same number of rows: {counts or 'there is none'}")
        (count,) = rows
        results = None
        if options is _NO_OPTIONS or not options.given(*_LIMITS):
            if isinstance(device, Gpu):
                results = self._collated(columns, count, device, options)
            if results is None:
                results = self._at_once(Chunk(columns, count), device, options, salt)
        if results is None:
            return self._via_host(Chunk(columns, count), place, options, salt)
        if len(columns) > 1 and (names := self._watched_names(Chunk(columns, count), options)):
            warn(alignment_warnings(names, columns, results, device))
        return results

    def _via_host(self, chunk: Chunk, place: Place, options: RunOptions, salt: str) -> dict[str, Column]:
        if any(column.type.element is BFLOAT16 for column in chunk.columns.values()):
            cause = "bfloat16 cannot go through a step or option that works on the whole input"
            raise UsageError(cause, hint="View it as int16, or convert it to float32.")
        device = place.device
        source = MemoryInput(_schema(chunk), [chunk.fetched(device.get)])
        output = self._through_engine(source, dataclasses.replace(options, device=str(place)), salt)
        results = {
            name: as_column(arrow_column(output.table[name], kind)) for name, kind in output.schema.types.items()
        }
        return {name: without_nulls(name, column.map_buffers(device.put), device) for name, column in results.items()}

    def _watched_names(self, chunk: Chunk, options: RunOptions) -> list[str]:
        """The columns that the chain may take out of alignment."""
        key = _plan_key(chunk.columns, options)
        if (names := self._watched.get(key)) is None:
            if len(self._watched) >= MAX_CACHED_PLANS:
                self._watched.clear()
            schema = _schema(chunk)
            names = self._watched[key] = AlignmentWatch(make_plan(self._verbs, schema, options), schema).names
        return names

    def _collated(
        self, columns: dict[str, Column], rows: int, gpu: Gpu, options: RunOptions
    ) -> dict[str, Column] | None:
        key = gpu, rows, _plan_key(columns, options)
        if (collate := self._collates.get(key, False)) is False:
            if len(self._collates) >= MAX_CACHED_PLANS:
                self._collates.clear()
            plan = self._plan(Chunk(columns, rows), options, {})
            collate = self._collates[key] = None if plan.warnings else Collate.of(gpu, plan, rows)
        return collate(columns) if isinstance(collate, Collate) else None

    def _at_once(self, chunk: Chunk, device: Device, options: RunOptions, salt: str) -> dict[str, Column] | None:
        """On this thread and in one piece, or None if that cannot be."""
        surveyed: dict[str, int] = {}
        while True:
            plan = self._plan(chunk, options, surveyed)
            stages = [stage for stage in plan.stages if isinstance(stage, ChunkStage | AtOnceStage)]
            if len(stages) < len(plan.stages) or (context := _worked(stages, chunk, device, salt)) is None:
                return None
            results = {name: context[name] for name in plan.schema.types}
            if not plan.is_prepass:
                warn(plan.warnings)
                return {name: without_nulls(name, column, device) for name, column in results.items()}
            surveyed |= {name: int(device.get(column.values).max(initial=0)) for name, column in results.items()}

    def _plan(self, chunk: Chunk, options: RunOptions, surveyed: dict[str, int]) -> Plan:
        key = _plan_key(chunk.columns, options), *surveyed.items()
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= MAX_CACHED_PLANS:
                self._plans.clear()
            plan = self._plans[key] = make_plan(self._verbs, _schema(chunk), options, surveyed)
        return plan

    def _through_engine(self, source: MemoryInput, options: RunOptions, salt: str) -> TableOutput:
        output = TableOutput()
        with Runner(options) as runner:
            report = runner.run(self._verbs, source, output.for_schema, salt)
        warn(report.warnings)
        return output


def _rank(place: Place) -> tuple[bool, bool]:
    return place.gpu is not None, place.is_torch


def _plan_key(columns: Mapping[str, AnyColumn], options: RunOptions) -> object:
    return *[(name, it.type) for name, it in columns.items()], options is _NO_OPTIONS or str(options)


def _schema(chunk: Chunk) -> Schema:
    return Schema({name: column.type for name, column in chunk.columns.items()}, {}, {})


def _worked(stages: Sequence[ChunkStage | AtOnceStage], chunk: Chunk, device: Device, salt: str) -> ChunkContext | None:
    """None if a row is refused and rows are regrouped: it takes the engine to tell which error comes first."""
    context = ChunkContext(chunk, device, salt)
    try:
        for stage in stages:
            if isinstance(stage, AtOnceStage):
                context = ChunkContext(stage.at_once(context), device, salt)
            else:
                stage.run(context)
    except DataError as error:
        if any(isinstance(stage, AtOnceStage) for stage in stages):
            return None
        # As in a run on files, it is the lowest bad row that is reported.
        if error.row:
            on_host = {name: as_column(column).map_buffers(device.get) for name, column in chunk.columns.items()}
            _worked(stages, chunk._replace(columns=on_host).slice(0, error.row), device, salt)
        raise
    return context


def without_nulls(name: str, column: Column, device: Device, first_row: int = 0) -> Column:
    row = None
    if column.null_rows is not None and column.null_rows.any():
        row = int(column.null_rows.argmax())
    elif column.nulls is not None and (at := first_set(device, column.nulls)) is not None:
        row = row_at(device, column.offsets, at // column.type.cell_elements)
    if row is not None:
        hint = "Settle it with null_rows=, null_fill= or where(x is null, 0, x), or work on Arrow tables."
        raise DataError(
            "the result has a null, which an array cannot hold", hint=hint, row=first_row + row, column=name
        )
    return column if column.nulls is None and column.null_rows is None else column._replace(nulls=None, null_rows=None)
