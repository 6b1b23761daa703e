"""Writes an .npz file. A zip archive takes its members one after another, so the columns wait on disk."""

import zipfile
from collections.abc import Mapping

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.errors import UsageError
from seqtool.formats.arrays.sink import LengthSink, NpySink, WriteJob, all_of, at_row, row_lengths, stored_as
from seqtool.formats.writer import Target, Writer
from seqtool.runtime.resources import Resources
from seqtool.storage.commit import Commit
from seqtool.storage.output_file import OutputFile


class NpzWriter(Writer[None]):
    """Writes an array for each column.

    With --lengths-out the ragged columns are flat and share their lengths: a key, or a file if it ends in .npy.
    """

    kind = ".npz"
    compressions = ("gzip", "none")
    takes_lengths_out = True

    @classmethod
    def check(cls, target: Target) -> None:
        if not target.schema.types:
            raise UsageError(".npz cannot hold rows without a column", path=target.path)
        for name in target.schema.types:
            stored_as(target.schema, name, cls.kind)
            if "\0" in name or name.startswith("/") or ".." in name.split("/")[:-1]:
                hint = "Copy the column to another name with `set`, and --drop this one."
                raise UsageError("the name would be unsafe as a path in a zip archive", hint=hint, column=name)
        if target.lengths_out in target.schema.types:
            raise UsageError(f"--lengths-out {target.lengths_out!r} is also a column", hint="Give another key.")

    @classmethod
    def lengths_files(cls, target: Target) -> list[str]:
        return [path for path in super().lengths_files(target) if path.endswith(".npy")]

    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None:
        types, lengths_out = target.schema.types, target.lengths_out
        self._file = commit.create(target.path)
        self._compression = target.compression
        sequences = [name for name, kind in types.items() if kind.is_sequence and lengths_out is not None]
        self._flat = [name for name in sequences if types[name].length is None] or sequences
        self._members: dict[str, OutputFile] = {name: commit.scratch(target.path) for name in types}
        self._sinks = [
            NpySink(self._members[name], stored_as(target.schema, name, self.kind), name in self._flat, self.kind)
            for name in types
        ]
        if lengths_out is not None:
            if lengths_out.endswith(".npy"):
                file = commit.create(lengths_out, seekable=True)
            else:
                file = self._members[lengths_out] = commit.scratch(target.path)
            self._sinks.append(LengthSink(file, self._flat[0]))

    def encode(self, chunk: Chunk) -> WriteJob:
        return all_of([*(sink.place(chunk) for sink in self._sinks), lambda: self._check_aligned(chunk)])

    def _check_aligned(self, chunk: Chunk) -> None:
        for name in self._flat[1:]:
            first, lengths = row_lengths(chunk, self._flat[0]), row_lengths(chunk, name)
            wrong = np.flatnonzero(lengths != first)
            if wrong.size:
                row = int(wrong[0])
                cause = f"the row has {lengths[row]} cells, but {first[row]} in {self._flat[0]!r}"
                hint = "Flat columns share one array of lengths. Put {col} in -o and in --lengths-out for one each."
                raise at_row(chunk, row, name, cause, hint)

    def finish(self) -> None:
        for sink in self._sinks:
            sink.finish()
        write_archive(self._file, self._members, self._compression)


def write_archive(file: OutputFile, members: Mapping[str, OutputFile], compression: str | None) -> None:
    """Write an .npz file of scratch files that each hold an array, and let go of them."""
    # No `with`, which after a failure would send a pipe an archive that looks whole.
    archive = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED if compression == "gzip" else zipfile.ZIP_STORED)
    for key, scratch in members.items():
        with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
            for block in scratch.blocks():
                member.write(block)
        scratch.detach_from_file()
    archive.close()
