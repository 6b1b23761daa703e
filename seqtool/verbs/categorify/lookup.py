"""Gives values the ids of a vocabulary that was saved before."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.compute.key_table import BYTES_PER_KEY, Keys, KeyTable, is_key_type
from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_layouts import conform
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, ArrowColumn, Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.rows import joined_chunks
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType, Schema, limits
from seqtool.errors import DataError, RunError, UsageError, shell_word
from seqtool.stages.base import Run, StreamStage
from seqtool.stages.counters import Step
from seqtool.stages.spill import fetch
from seqtool.verbs.categorify.vocabulary import COUNT, FIRST_ID, ID, MAX_ID, UNKNOWN, VALUE, id_type, like

MAKE_ONE = "--vocab-out writes a vocabulary."


class LookUpValues(StreamStage):
    """Each chunk stands alone. It is a stream stage for the sake of `Run`, which opens the vocabulary."""

    scope = "row"
    works_on_device = True
    counts_as_it_goes = True

    def __init__(self, step: Step, source: str, target: str, kind: ColumnType, path: str, min_count: int) -> None:
        super().__init__(step, [source], {target: id_type(kind)})
        self._source, self._target, self._element = source, target, kind.element
        self._path, self._min_count = path, min_count
        self._loading = threading.Lock()
        self._vocabulary: _Vocabulary | None = None  # which the jobs of a run share

    def push_projection(self, needed: list[str]) -> list[str] | None:
        return super().push_projection(needed) if self._target in needed else None

    def describe(self) -> str:
        return f"look the values of {self._source!r} up in {self._path}"

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        with self._loading:
            vocabulary = self._vocabulary = self._vocabulary or self._load(run)

        def look_up(chunk: Chunk) -> Chunk:
            ids = vocabulary.ids_of(fetch(chunk.only(self.reads), run).columns[self._source])
            return chunk.with_columns({self._target: ids}).only(self.needed_after)

        results = run.resources.map(look_up, chunks, lambda chunk: 3 * chunk.nbytes)
        del chunks
        yield from results

    def _load(self, run: Run) -> "_Vocabulary":
        names = [VALUE, ID, *([COUNT] if self._min_count > 1 else [])]
        try:
            table = _read(self._path, names, run)
            if table is None:
                nothing = ArrowColumn(ColumnType(self._element), pa.nulls(0, self._element))
                return _Vocabulary(nothing, np.empty(0, np.int32))
            _check_rows(table)
            ids = as_column(table.columns[ID]).values.astype(np.int32)
            if COUNT in names:
                ids[as_column(table.columns[COUNT]).values < self._min_count] = UNKNOWN
            values, places = _comparable(table.columns[VALUE], ColumnType(self._element), self._source)
            return _Vocabulary(values, ids[places])
        except (UsageError, DataError, RunError) as error:
            error.path, error.step = error.path or self._path, str(self.step)
            raise


class _Vocabulary:
    def __init__(self, values: AnyColumn, ids: HostArray) -> None:
        self._type = values.type
        self._table = KeyTable(Keys.of(values))
        self._ids = np.append(np.int32(UNKNOWN), ids[self._table.firsts])

    def ids_of(self, column: AnyColumn) -> Column:
        if column.type.element == self._type.element:
            return like(column, self._ids.take(self._table.find(Keys.of(column))))
        wide = as_column(column)
        narrow = _rounded(wide, self._type)
        ids = self.ids_of(narrow)
        ids.values[_overflows(wide.values, narrow.values)] = UNKNOWN
        return ids


def _read(path: str, names: list[str], run: Run) -> Chunk | None:
    """Return these columns of the file, or None if it has no rows."""
    assert run.open_table is not None
    chunks, size = [], 0
    with run.open_table(path) as table:
        _check_schema(table.schema, names)
        for chunk in table.chunks(names, run.resources):
            chunks.append(fetch(chunk, run))
            size += 2 * chunk.nbytes + BYTES_PER_KEY * chunk.rows
            if size > run.resources.budget.capacity:
                cause = f"the vocabulary does not fit in the memory budget of {run.resources.memory:,} bytes"
                raise RunError(cause, hint="Raise --memory, or make a smaller one with --min-count.")
    return joined_chunks(chunks) if chunks else None


def _check_schema(schema: Schema, names: list[str]) -> None:
    for name in names:
        kind = schema.types.get(name)
        if kind is None:
            cause = f"a vocabulary needs the column {name!r}, and this has {', '.join(map(repr, schema.types))}"
            raise UsageError(cause, hint=MAKE_ONE)
        if kind.is_sequence or not (is_key_type(kind.element) if name == VALUE else kind.is_integer):
            wanted = "number, time or text" if name == VALUE else "integer"
            raise UsageError(f"a vocabulary has one {wanted} a row here, not {kind}", hint=MAKE_ONE, column=name)


def _check_rows(table: Chunk) -> None:
    for name, column in table.columns.items():
        keys = Keys.of(column)
        if keys.nulls is not None and keys.nulls.any():
            hint = f"Leave the row out: null always has the id {UNKNOWN}."
            raise DataError("it is null", hint=hint, row=int(keys.nulls.argmax()), column=name)
        codes = None if name == COUNT else KeyTable(keys).codes
        if codes is not None and codes[-1] != table.rows:
            row = int((codes != np.arange(1, table.rows + 1)).argmax())
            cause = f"{keys.values[row].as_py()!r} is in row {codes[row] - 1} too"
            raise DataError(cause, hint="A vocabulary has each value once, and each id.", row=row, column=name)
    ids = as_column(table.columns[ID]).values
    is_outside = (ids < FIRST_ID) | (ids > MAX_ID)
    if is_outside.any():
        row = int(is_outside.argmax())
        hint = f"0 is left for padding, and {UNKNOWN} for null, rare and unknown values."
        raise DataError(f"the id {ids[row]} is not from {FIRST_ID} to {MAX_ID}", hint=hint, row=row, column=ID)


def _comparable(values: AnyColumn, wanted: ColumnType, column: str) -> tuple[AnyColumn, HostArray]:
    """Return those of a vocabulary's values that the column could hold, in the type to compare in, and their rows.

    Floats are compared in the narrower of two types, since a text format does not record a float's width.
    """
    kind, everywhere = values.type, np.arange(values.rows)
    if kind == wanted:
        return values, everywhere
    if wanted.element == pa.null():
        return ArrowColumn(wanted, pa.nulls(0)), everywhere[:0]
    if kind.is_numeric and wanted.is_numeric and (kind.dtype.kind == "b") == (wanted.dtype.kind == "b"):
        numbers = as_column(values).values
        if kind.dtype.kind == wanted.dtype.kind == "f":
            if kind.dtype.itemsize < wanted.dtype.itemsize:
                return values, everywhere
            rounded = _rounded(as_column(values), wanted)
            # Of values that round alike the nearest comes first, and so counts.
            with np.errstate(invalid="ignore"):
                order = np.argsort(np.abs(rounded.values - numbers), kind="stable")
            order = order[~_overflows(numbers, rounded.values)[order]]
            return Column(wanted, rounded.values[order]), order
        places = np.flatnonzero(_are_exact(numbers, wanted.dtype))
        return Column(wanted, numbers[places].astype(wanted.dtype)), places
    if _are_alike(kind.element, wanted.element):
        stored = as_arrow(values)
        try:
            if not kind.is_temporal:
                return ArrowColumn(wanted, conform(stored, wanted.element)), everywhere
            times = stored.cast(wanted.element, safe=False)
            back = buffers.flat_values(times.cast(kind.element, safe=False), kind.dtype)
            places = np.flatnonzero(back == as_column(values).values)
            return ArrowColumn(wanted, buffers.take(times, places)), places
        except pa.ArrowException as error:
            raise DataError(f"its values are {kind}, and do not fit {column!r}, which is {wanted}: {error}") from None
    hint = "Make the vocabulary from a column of that type, with --vocab-out."
    if kind.is_numeric and wanted.element in buffers.TEXTS:
        option = shell_word(f"{column}={kind}")
        hint += f" If the input is CSV, --dtype {option} reads it as numbers, and names a line that has none."
    if kind.element in buffers.TEXTS:
        hint += f" If the input is CSV, add --dtype {shell_word(f'{column}=string')} to keep its ids as text."
    raise UsageError(f"its values are {kind}, and those of {column!r} are {wanted}", hint=hint)


def _rounded(column: Column, kind: ColumnType) -> Column:
    """Return floats in a narrower type."""
    with np.errstate(over="ignore", invalid="ignore"):
        return column._replace(type=column.type._replace(element=kind.element), values=column.values.astype(kind.dtype))


def _overflows(wide: HostArray, narrow: HostArray) -> HostArray:
    return np.asarray(np.isinf(narrow) & np.isfinite(wide))


def _are_exact(numbers: HostArray, dtype: np.dtype[Any]) -> HostArray:
    """Return which numbers the type holds exactly."""
    with np.errstate(over="ignore", invalid="ignore"):
        converted = numbers.astype(dtype)
        back: HostArray = converted.astype(numbers.dtype) == numbers
    return back & _are_in_range(numbers, dtype) & _are_in_range(converted, numbers.dtype)


def _are_in_range(numbers: HostArray, dtype: np.dtype[Any]) -> HostArray | bool:
    if dtype.kind == "f":
        return True
    low, high = limits(dtype)
    if numbers.dtype.kind == "f":
        return (numbers >= np.float64(low)) & (numbers < np.float64(high + 1))
    return (numbers >= low) & (numbers <= high)


def _are_alike(stored: pa.DataType, wanted: pa.DataType) -> bool:
    """Return whether values of the two types can mean the same."""
    types = pa.types
    if stored in (pa.string(), pa.large_string()):
        # JSON has times only as text.
        return wanted in buffers.TEXTS or ColumnType(wanted).is_temporal
    if types.is_timestamp(stored) and types.is_timestamp(wanted):
        return (stored.tz is None) == (wanted.tz is None)
    if all(types.is_decimal(kind) or types.is_integer(kind) for kind in (stored, wanted)):
        return True
    kinds = (types.is_date, types.is_time, types.is_duration, lambda kind: kind in buffers.TEXTS)
    return any(is_kind(stored) and is_kind(wanted) for is_kind in kinds)
