"""A chain called on data in memory."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from seqtool.compute.rows import first_set, row_at
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, Column
from seqtool.data.from_arrow import arrow_column, as_column
from seqtool.data.types import BFLOAT16, Schema
from seqtool.devices.base import Device
from seqtool.devices.gpu import Gpu
from seqtool.engine.runner import Runner
from seqtool.errors import DataError, UsageError
from seqtool.memory.collate import Collate
from seqtool.memory.frameworks import Place
from seqtool.memory.ragged import Ragged, array_or_ragged, column_of, place_of, ragged_of
from seqtool.memory.tables import MemoryInput, TableOutput
from seqtool.plan.plan import Plan, make_plan
from seqtool.run_options import FOLDER_OPTIONS, RunOptions
from seqtool.stages.base import AtOnceStage, ChunkStage
from seqtool.stages.work import Work
from seqtool.verbs.base import Verb

MAX_CACHED_PLANS = 256
FOR_OUTPUT_FILES = ("format", "compression", "row_group_size", "lengths_out", "report", *FOLDER_OPTIONS)
_FOR_FILES = (*FOR_OUTPUT_FILES, "lengths_from", "offsets_from", "with_")
_NO_OPTIONS = RunOptions()
_HOST = Place()


class Caller:
    """Keeps a chain's plans, by the types that it has been called with."""

    def __init__(self, verbs: Sequence[Verb]) -> None:
        self._verbs = verbs
        self._plans: dict[object, Plan] = {}
        self._collates: dict[object, Collate | None] = {}

    def __call__(self, data: Any, options: RunOptions | None) -> Any:
        if options is not None and (flags := options.given(*_FOR_FILES)):
            raise UsageError(f"{flags[0]} is for files", hint="Use Chain.run.")
        options = options or _NO_OPTIONS
        if hasattr(data, "__arrow_c_stream__"):
            return self._through_engine(MemoryInput.of_stream(data), options).table
        is_named = not isinstance(data, Ragged) and isinstance(data, Mapping)
        named = data if is_named else {"values": data}
        place = max(map(place_of, named.values()), key=_rank, default=_HOST) if is_named else place_of(data)
        if options.device != "auto" and not str(place).startswith(options.device):
            raise UsageError(f"the arrays are on {place}, and are worked on there, not on {options.device}")
        with place.working():
            results = self._on_columns({name: column_of(it, place) for name, it in named.items()}, place, options)
            if is_named or len(results) != 1:
                return {name: array_or_ragged(column, place) for name, column in results.items()}
            (column,) = results.values()
            return (
                ragged_of(column, place)
                if isinstance(data, Ragged) and column.type.is_sequence
                else array_or_ragged(column, place)
            )

    def _on_columns(self, columns: dict[str, Column], place: Place, options: RunOptions) -> dict[str, Column]:
        device, rows = place.device, {column.rows for column in columns.values()}
        if len(rows) != 1:
            counts = ", ".join(f"{name!r} has {column.rows}" for name, column in columns.items())
            raise DataError(f"the columns need the same number of rows: {counts or 'there is none'}")
        (count,) = rows
        if isinstance(device, Gpu) and (results := self._collated(columns, count, device, options)) is not None:
            return results
        chunk = Chunk(columns, count)
        results = self._at_once(chunk, device, options)
        if results is None:
            on_host = chunk._replace(columns={name: column.map_buffers(device.get) for name, column in columns.items()})
            if any(column.type.element is BFLOAT16 for column in columns.values()):
                cause = "bfloat16 cannot go through a step or option that works on the whole input"
                raise UsageError(cause, hint="View it as int16, or convert it to float32.")
            output = self._through_engine(
                MemoryInput(_schema(chunk), [on_host]), dataclasses.replace(options, device=str(place))
            )
            kinds = output.schema.types.items()
            results = {
                name: as_column(arrow_column(output.table[name], kind)).map_buffers(device.put) for name, kind in kinds
            }
        return {name: without_nulls(name, column, device) for name, column in results.items()}

    def _collated(
        self, columns: dict[str, Column], rows: int, gpu: Gpu, options: RunOptions
    ) -> dict[str, Column] | None:
        key = gpu, rows, _plan_key(columns, options)
        if (collate := self._collates.get(key, False)) is False:
            if len(self._collates) >= MAX_CACHED_PLANS:
                self._collates.clear()
            plan = self._plan(Chunk(columns, rows), options, {})
            collate = self._collates[key] = Collate.of(gpu, plan, rows) if options.max_dropped is None else None
        return collate(columns) if isinstance(collate, Collate) else None

    def _at_once(self, chunk: Chunk, device: Device, options: RunOptions) -> dict[str, Column] | None:
        """On this thread and in one piece, or None if that cannot be."""
        surveyed: dict[str, int] = {}
        while options.max_dropped is None:
            plan = self._plan(chunk, options, surveyed)
            stages = [stage for stage in plan.stages if isinstance(stage, ChunkStage | AtOnceStage)]
            if len(stages) < len(plan.stages) or plan.warnings:
                break
            if (work := _worked(stages, chunk, device)) is None:
                break
            results = {name: work[name] for name in plan.schema.types}
            if not plan.is_survey:
                return results
            surveyed |= {name: int(device.get(column.values).max(initial=0)) for name, column in results.items()}
        return None

    def _plan(self, chunk: Chunk, options: RunOptions, surveyed: dict[str, int]) -> Plan:
        key = _plan_key(chunk.columns, options), *surveyed.items()
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= MAX_CACHED_PLANS:
                self._plans.clear()
            plan = self._plans[key] = make_plan(self._verbs, _schema(chunk), options, surveyed)
        return plan

    def _through_engine(self, source: MemoryInput, options: RunOptions) -> TableOutput:
        output = TableOutput()
        with Runner(options) as runner:
            report = runner.run(self._verbs, source, output.for_schema)
        for warning in report.warnings:
            warnings.warn(warning, stacklevel=4)
        return output


def _rank(place: Place) -> tuple[bool, bool]:
    return place.gpu is not None, place.is_torch


def _plan_key(columns: Mapping[str, AnyColumn], options: RunOptions) -> object:
    return *[(name, it.type) for name, it in columns.items()], options is _NO_OPTIONS or str(options)


def _schema(chunk: Chunk) -> Schema:
    return Schema({name: column.type for name, column in chunk.columns.items()}, {}, {})


def _worked(stages: Sequence[ChunkStage | AtOnceStage], chunk: Chunk, device: Device) -> Work | None:
    """None if a row is refused and rows are regrouped: it takes the engine to tell which error comes first."""
    work = Work(chunk, device)
    try:
        for stage in stages:
            if isinstance(stage, AtOnceStage):
                work = Work(stage.at_once(work), device)
            else:
                stage.run(work)
    except DataError as error:
        if any(isinstance(stage, AtOnceStage) for stage in stages):
            return None
        # As in a run on files, it is the lowest bad row that is reported.
        if error.row:
            on_host = {name: as_column(column).map_buffers(device.get) for name, column in chunk.columns.items()}
            _worked(stages, chunk._replace(columns=on_host).slice(0, error.row), device)
        raise
    return work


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
