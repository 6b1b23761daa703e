"""A column's bare values, written at offsets that are known in order, by jobs that run side by side."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.column import Column, HostArray
from seqtool.data.from_arrow import as_column, row_offsets
from seqtool.data.types import ColumnType
from seqtool.errors import DataError, UsageError
from seqtool.formats.arrays.npy import header_bytes
from seqtool.formats.output_file import OutputFile

Job = Callable[[], None]
LENGTH = ColumnType(pa.int64())


def array_dtype(kind: ColumnType) -> np.dtype[Any] | None:
    """None where NumPy has no type with the same bits and meaning."""
    if isinstance(kind.element, pa.TimestampType | pa.DurationType):
        return np.dtype(f"{'M' if isinstance(kind.element, pa.TimestampType) else 'm'}8[{kind.element.unit}]")
    return kind.dtype if kind.is_numeric else None


def check_storable(name: str, kind: ColumnType, format_name: str) -> None:
    if array_dtype(kind) is None:
        hint = "Write Parquet or Arrow, or leave the column out with --keep or --drop."
        raise UsageError(f"{format_name} cannot hold the type {kind}", hint=hint, column=name)


def at_row(chunk: Chunk, row: int, name: str, cause: str, hint: str) -> DataError:
    return DataError(cause, hint=hint, path=chunk.origin.path, row=chunk.origin.file_row(row), column=name)


def row_lengths(chunk: Chunk, name: str) -> HostArray:
    return np.diff(row_offsets(chunk.columns[name]))


class ValueSink:
    def __init__(self, file: OutputFile, start: int, name: str, kind: ColumnType, format_name: str, flat: bool) -> None:
        """The values begin at byte `start`. Unless they are `flat`, all rows must have one length."""
        self.name = name
        self.rows = 0
        self.cells = 0
        self._file = file
        self._start = start
        self._kind = kind
        self._format_name = format_name
        self._flat = flat
        self._length = kind.length

    def place(self, chunk: Chunk) -> Job:
        """Takes the room for the next chunk, and returns the job that fills it."""
        cells = chunk.rows
        uneven: int | None = None
        if self._kind.is_sequence:
            lengths = row_lengths(chunk, self.name)
            cells = int(lengths.sum())
            if self._length is None:
                self._length = int(lengths[0])
            if not self._flat and (wrong := np.flatnonzero(lengths != self._length)).size:
                uneven = int(wrong[0])
        offset = self._start + self.cells * self._kind.cell_bytes
        self.rows, self.cells = self.rows + chunk.rows, self.cells + cells

        def job() -> None:
            column = as_column(chunk.columns[self.name])
            self._check(chunk, column, uneven)
            self._file.write_at(offset, np.ascontiguousarray(column.values))

        return job

    def _check(self, chunk: Chunk, column: Column, uneven: int | None) -> None:
        """Raises for the lowest row that the format cannot hold."""
        faults: list[tuple[int, str, str]] = []
        cannot = f"which {self._format_name} cannot hold"
        if column.null_rows is not None and column.null_rows.any():
            settle = "--null-rows empty or drop" if self._kind.is_sequence else "--null-fill V"
            hint = f"Settle nulls with {settle}, or write Parquet or Arrow."
            faults.append((int(column.null_rows.argmax()), f"the row is null, {cannot}", hint))
        if column.offsets is not None and column.nulls is not None and column.nulls.any():
            cell = int((column.nulls != 0).argmax()) // self._kind.cell_elements
            row = int(np.searchsorted(column.offsets, cell, side="right")) - 1
            hint = "Replace null cells with --null-fill V, or write Parquet or Arrow."
            faults.append((row, f"the cell at position {cell - column.offsets[row]} is null, {cannot}", hint))
        if uneven is not None:
            length = row_lengths(chunk, self.name)[uneven]
            cause = f"the row has {length} cells and those before it {self._length}, {cannot}"
            hint = "Bring the rows to one length with `pad --to N`, or write flat values with --lengths-out F."
            faults.append((uneven, cause, hint))
        if faults:
            row, cause, hint = min(faults, key=lambda fault: fault[0])
            raise at_row(chunk, row, self.name, cause, hint)


class NpySink(ValueSink):
    def __init__(self, file: OutputFile, name: str, kind: ColumnType, flat: bool, format_name: str = ".npy") -> None:
        super().__init__(file, 0, name, kind, format_name, flat)
        self._start = len(self._header())

    def finish(self) -> None:
        self._file.write_at(0, self._header())

    def _header(self) -> bytes:
        is_dense = self._kind.is_sequence and not self._flat
        leading = (self.rows, self._length or 0) if is_dense else (self.cells,)
        dtype = array_dtype(self._kind)
        assert dtype is not None, "the plan has checked the type"
        return header_bytes(dtype, (*leading, *self._kind.cell_shape))


class LengthSink(NpySink):
    """The lengths of a column's rows, as an .npy file."""

    def __init__(self, file: OutputFile, name: str) -> None:
        super().__init__(file, name, LENGTH, flat=True)

    def place(self, chunk: Chunk) -> Job:
        return super().place(chunk.with_columns({self.name: Column(LENGTH, row_lengths(chunk, self.name))}))


def all_of(jobs: list[Job]) -> Job:
    def run() -> None:
        for job in jobs:
            job()

    return run
