"""Writes a sparse matrix by rows, as the .npz file that scipy.sparse.load_npz reads."""

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.data.column import Column
from seqtool.data.from_arrow import as_column, row_offsets
from seqtool.errors import UsageError, shell_word
from seqtool.formats.arrays.npy import header_bytes
from seqtool.formats.arrays.npz_writer import write_archive
from seqtool.formats.arrays.sink import LENGTH, NpySink, Stored, WriteJob, all_of, at_row, row_lengths, stored_as
from seqtool.formats.writer import Target, Writer
from seqtool.options.run import MATRIX
from seqtool.runtime.resources import Resources
from seqtool.storage.commit import Commit

_ENDS = Stored("indptr", LENGTH, LENGTH.dtype)


def _layout(target: Target) -> tuple[int, str, str]:
    """Return the matrix's width, and the columns of its positions and its values."""
    width, _, indices = target.schema.metadata[MATRIX].decode().partition(" ")
    values = [name for name in target.schema.types if name != indices]
    if len(target.schema.types) != 2:
        raise UsageError("a sparse matrix is one file", hint="Leave {col} out of its name.", path=target.path)
    return int(width), indices, values[0]


class CsrWriter(Writer[None]):
    kind = "a CSR matrix"
    compressions = ("gzip", "none")

    @classmethod
    def check(cls, target: Target) -> None:
        values = _layout(target)[2]
        kind = target.schema.types[values]
        if not kind.is_numeric or kind.cell_shape:
            raise UsageError(f"a sparse matrix has one number in each place, and this is {kind}", column=values)
        if kind.dtype == np.float16:
            raise UsageError(
                "scipy has no float16", hint=f"Add: then cast -c {shell_word(values)} --to float32", column=values
            )

    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None:
        self._width, self._indices, self._values = _layout(target)
        self._file, self._compression = commit.create(target.path), target.compression
        self._members = {key: commit.scratch(target.path) for key in ("indices", "indptr", "format", "shape", "data")}
        self._cells = [
            NpySink(self._members[key], stored_as(target.schema, name, self.kind), True, self.kind)
            for key, name in (("indices", self._indices), ("data", self._values))
        ]
        self._ends = NpySink(self._members["indptr"], _ENDS, flat=True)
        self._ends.place(Chunk({_ENDS.name: Column(LENGTH, np.zeros(1, np.int64))}, 1))()

    def encode(self, chunk: Chunk) -> WriteJob:
        ends = row_offsets(chunk.columns[self._indices])[1:] + self._cells[0].cells
        jobs = [self._ends.place(Chunk({_ENDS.name: Column(LENGTH, ends)}, chunk.rows))]
        return all_of([*jobs, *(sink.place(chunk) for sink in self._cells), lambda: self._check(chunk)])

    def finish(self) -> None:
        for sink in (*self._cells, self._ends):
            sink.finish()
        for key, array in (("format", np.array(b"csr")), ("shape", np.array([self._ends.rows - 1, self._width]))):
            self._members[key].write_at(0, header_bytes(array.dtype, array.shape) + array.tobytes())
        write_archive(self._file, self._members, self._compression)

    def _check(self, chunk: Chunk) -> None:
        """Refuse the first row that is no row of the matrix. scipy would load it, and then read wrong memory."""
        faults = []
        lengths, own = (row_lengths(chunk, name) for name in (self._indices, self._values))
        for row in np.flatnonzero(own != lengths)[:1]:
            cause = f"the row has {own[row]} cells, but {lengths[row]} in {self._indices!r}"
            faults.append((int(row), self._values, cause, "Each value needs its position."))
        indices = as_column(chunk.columns[self._indices])
        for cell in np.flatnonzero((indices.values < 0) | (indices.values >= self._width))[:1]:
            row = np.searchsorted(row_offsets(indices), cell, "right") - 1
            cause = f"the position {indices.values[cell]} is outside the matrix's {self._width} columns"
            faults.append((int(row), self._indices, cause, "Positions count from 0. --matrix-width N sets the width."))
        if faults:
            raise at_row(chunk, *min(faults))
