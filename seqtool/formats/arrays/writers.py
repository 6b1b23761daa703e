"""Writes one column as an .npy file or as bare values, with its lengths in a second file if that is asked for."""

from abc import abstractmethod

from seqtool.data.chunk import Chunk
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError
from seqtool.formats.arrays.sink import LengthSink, NpySink, Stored, ValueSink, WriteJob, all_of, stored_as
from seqtool.formats.arrays.token_files import head_of, is_llmc, megatron_indexes
from seqtool.formats.writer import Target, Writer
from seqtool.runtime.resources import Resources
from seqtool.storage.commit import Commit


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
        self._values = self._open(target, commit)
        self._sinks = [self._values]
        for index in megatron_indexes(target.path):
            commit.remove(index)
        if target.lengths_out is not None:
            self._sinks.append(LengthSink(commit.create(target.lengths_out, seekable=True), self._values.name))

    @abstractmethod
    def _open(self, target: Target, commit: Commit) -> ValueSink: ...

    def encode(self, chunk: Chunk) -> WriteJob:
        return all_of([sink.place(chunk) for sink in self._sinks])

    def finish(self) -> None:
        for sink in self._sinks:
            if isinstance(sink, NpySink):
                sink.finish()


class NpyWriter(ColumnWriter):
    kind = ".npy"

    def _open(self, target: Target, commit: Commit) -> ValueSink:
        file = commit.create(target.path, seekable=True)
        return NpySink(file, only_stored(target, self.kind), flat=target.lengths_out is not None)


class BinWriter(ColumnWriter):
    kind = "a file of bare values"
    flat_header = 0

    @classmethod
    def check(cls, target: Target) -> None:
        super().check(target)
        if target.is_format_stated:
            return
        indexes = megatron_indexes(target.path)
        if indexes:
            cause = f"this file holds the tokens of the Megatron index {indexes[0]}, and .bin means bare values"
            hint = "Add --format megatron to write both files, or --format bin to remove the index."
            raise UsageError(cause, hint=hint, path=target.path)
        if is_llmc(head_of(target.path)):
            hint = "Add --format llmc to write a header, or --format bin to go without."
            raise UsageError("this file has llm.c's header, and .bin means bare values", hint=hint, path=target.path)

    def _open(self, target: Target, commit: Commit) -> ValueSink:
        file = commit.create(target.path, seekable=True)
        return ValueSink(file, 0, only_stored(target, self.kind), self.kind, flat=True)
