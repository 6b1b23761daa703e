"""Writes one column as an .npy file or as bare values, with its lengths in a second file if that is asked for."""

from abc import abstractmethod

from seqtool.data.chunk import Chunk
from seqtool.data.types import ColumnType
from seqtool.formats.arrays.sink import Job, LengthSink, NpySink, ValueSink, all_of, check_storable
from seqtool.formats.commit import Commit
from seqtool.formats.writer import Target, Writer
from seqtool.runtime.resources import Resources


def only_column(target: Target) -> tuple[str, ColumnType]:
    (column,) = target.schema.types.items()
    return column


class ColumnWriter(Writer[None]):
    holds_one_column = True
    takes_lengths_out = True

    @classmethod
    def check(cls, target: Target) -> None:
        check_storable(*only_column(target), cls.kind)

    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None:
        self._values = self._open(target, commit)
        self._sinks = [self._values]
        if target.lengths_out is not None:
            self._sinks.append(LengthSink(commit.create(target.lengths_out, seekable=True), self._values.name))

    @abstractmethod
    def _open(self, target: Target, commit: Commit) -> ValueSink: ...

    def encode(self, chunk: Chunk) -> Job:
        return all_of([sink.place(chunk) for sink in self._sinks])

    def finish(self) -> None:
        for sink in self._sinks:
            if isinstance(sink, NpySink):
                sink.finish()


class NpyWriter(ColumnWriter):
    kind = ".npy"

    def _open(self, target: Target, commit: Commit) -> ValueSink:
        file = commit.create(target.path, seekable=True)
        return NpySink(file, *only_column(target), flat=target.lengths_out is not None)


class BinWriter(ColumnWriter):
    kind = "a file of bare values"

    def _open(self, target: Target, commit: Commit) -> ValueSink:
        return ValueSink(commit.create(target.path, seekable=True), 0, *only_column(target), self.kind, flat=True)
