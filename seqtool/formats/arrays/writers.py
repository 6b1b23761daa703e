"""Writes one column as an .npy file or as bare values, with its lengths in a second file if that is asked for."""

import os
import struct

from seqtool.data.chunk import Chunk
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError
from seqtool.formats.arrays.sink import LengthSink, NpySink, Stored, ValueSink, WriteJob, all_of, stored_as
from seqtool.formats.writer import Target, Writer
from seqtool.runtime.resources import Resources
from seqtool.storage import filesystem
from seqtool.storage.commit import Commit
from seqtool.storage.source import reading

# Megatron's tokens, llm.c's and bare values are all named .bin, so an output looks at what it would replace.
MEGATRON_MAGIC = b"MMIDIDX\0\0"
LLMC_SIGNATURES = {"uint16": struct.pack("<ii", 20240520, 1), "uint32": struct.pack("<ii", 20240801, 7)}


def only_column(target: Target) -> tuple[str, ColumnType]:
    (name,) = ColumnWriter.main_columns(target.schema)
    return name, target.schema.types[name]


def only_stored(target: Target, format_name: str) -> Stored:
    return stored_as(target.schema, only_column(target)[0], format_name)


class ColumnWriter(Writer[None]):
    holds_one_column = True
    takes_lengths_out = True

    @classmethod
    def check(cls, target: Target) -> None:
        only_stored(target, cls.kind)

    @classmethod
    def cell_bytes(cls, target: Target) -> int:
        column = only_stored(target, cls.kind)
        return max(1, column.type.cell_elements * column.dtype.itemsize)

    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None:
        self._file = commit.create(target.path, seekable=True)
        self._values = self._sink(target, only_stored(target, self.kind))
        self._sinks = [self._values]
        for index in _megatron_indexes(target.path):
            commit.remove(index)
        if target.lengths_out is not None:
            self._sinks.append(LengthSink(commit.create(target.lengths_out, seekable=True), self._values.name))

    def _sink(self, target: Target, column: Stored) -> ValueSink:
        return ValueSink(self._file, self.flat_header or 0, column, self.kind, flat=True)

    def encode(self, chunk: Chunk) -> WriteJob:
        return all_of([sink.place(chunk) for sink in self._sinks])

    def finish(self) -> None:
        for sink in self._sinks:
            sink.finish()


class NpyWriter(ColumnWriter):
    kind = ".npy"

    def _sink(self, target: Target, column: Stored) -> ValueSink:
        return NpySink(self._file, column, flat=target.lengths_out is not None)


class BinWriter(ColumnWriter):
    kind = "a file of bare values"
    flat_header = 0

    @classmethod
    def check(cls, target: Target) -> None:
        super().check(target)
        if target.is_format_stated:
            return
        indexes = _megatron_indexes(target.path)
        if indexes:
            cause = f"this file holds the tokens of the Megatron index {indexes[0]}, and .bin means bare values"
            hint = "Add --format megatron to write both files, or --format bin to remove the index."
            raise UsageError(cause, hint=hint, path=target.path)
        if is_llmc(target.path):
            hint = "Add --format llmc to write a header, or --format bin to go without."
            raise UsageError("this file has llm.c's header, and .bin means bare values", hint=hint, path=target.path)


def is_llmc(path: str) -> bool:
    return _head_of(path)[:8] in LLMC_SIGNATURES.values()


def _head_of(path: str) -> bytes:
    """Return the first bytes of a file. Empty for anything else, such as a pipe."""
    if path == "-" or not filesystem.is_file(path):
        return b""
    with reading(path):
        return filesystem.read_bytes(path, len(MEGATRON_MAGIC)) or b""


def _megatron_indexes(path: str) -> list[str]:
    """Return the indexes that describe this file's tokens, under its own name or that of its link's target."""
    names = [path, os.path.realpath(path)] if os.path.islink(path) else [path]
    indexes = [name.removesuffix(".bin") + ".idx" for name in names if name.endswith(".bin")]
    return [index for index in indexes if _head_of(index) == MEGATRON_MAGIC]
