"""Megatron's indexed datasets: bare tokens in PATH.bin, and in PATH.idx their type and where each sequence lies.

After the header, the index has int32 lengths, int64 byte offsets, and the int64 number of each document's first
sequence, with one more for the end. A row is a sequence, and is written as a document of its own.
"""

import struct
from collections.abc import Callable

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.data.column import offsets_of
from seqtool.errors import DataError, UsageError
from seqtool.formats.arrays.reader import ONLY_COLUMN, ArrayReader
from seqtool.formats.arrays.row_cuts import BLOCK_ROWS, Lengths, RowCuts
from seqtool.formats.arrays.sink import ValueSink, row_lengths
from seqtool.formats.arrays.stored import StoredArray
from seqtool.formats.arrays.writers import only_column
from seqtool.formats.commit import Commit, is_written_through
from seqtool.formats.source import Source, cut_short, open_source, reading
from seqtool.formats.writer import Target, Writer
from seqtool.runtime.buffers import BufferPool
from seqtool.runtime.resources import Resources

MAGIC = b"MMIDIDX\0\0"
HEADER = struct.Struct("<9sQBQQ")  # magic, version, type, sequences, documents + 1
TYPE_CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "float64": 6, "float32": 7, "uint16": 8}


def open_megatron(path: str, cuts: RowCuts | None) -> ArrayReader:
    """`path` is either file of the pair."""
    if cuts is not None:
        raise UsageError(f"{cuts.option} is for flat arrays, and a Megatron index has its own lengths")
    index, tokens = (_part(path, extension) for extension in (".idx", ".bin"))
    with reading(index.name):
        dtype, lengths = _read_index(index)
    values = StoredArray(tokens, 0, dtype, (lengths.total,))
    if tokens.size != (declared := lengths.total * dtype.itemsize):
        detail = f"its index declares {declared} bytes, and it has {tokens.size}"
        if tokens.size < declared:
            raise cut_short(detail, tokens.name)
        raise DataError(f"{detail}, so they are not a pair", path=tokens.name)
    return ArrayReader("Megatron", tokens, {ONLY_COLUMN: values}, lengths)


def _prefix(path: str) -> str:
    return path[:-4] if path.endswith((".bin", ".idx")) else path


def _part(path: str, extension: str) -> Source:
    try:
        source = open_source(_prefix(path) + extension)
    except UsageError:
        source = None
    if not isinstance(source, Source):
        raise DataError(f"this is a Megatron index, and there is no file {_prefix(path)}{extension} to go with it")
    return source


def _read_index(index: Source) -> tuple[np.dtype[np.generic], Lengths]:
    header = index.read_at(0, HEADER.size)
    if not MAGIC.startswith(header[: len(MAGIC)]):
        raise DataError("this is not a Megatron index")
    if len(header) < HEADER.size:
        raise cut_short("it ends inside the header")
    _, version, code, rows, documents = HEADER.unpack(header)
    names = [name for name, known in TYPE_CODES.items() if known == code]
    if version != 1 or not names:
        raise DataError(f"version {version} of the index, with type code {code}, is not known")
    if index.size < (declared := HEADER.size + 12 * rows + 8 * documents):
        raise cut_short(f"the header declares {declared} bytes, and there are {index.size}")
    dtype = np.dtype(names[0]).newbyteorder("<")
    lengths = Lengths(StoredArray(index, HEADER.size, np.dtype("<i4"), (rows,)))
    starts = StoredArray(index, HEADER.size + 4 * rows, np.dtype("<i8"), (rows,))
    row = position = 0
    for block in lengths.blocks():
        expected = position + offsets_of(block) * dtype.itemsize
        if (wrong := np.flatnonzero(starts.read(row, row + len(block), BufferPool(0)) != expected[:-1])).size:
            raise DataError("the sequence does not begin where the one before it ends", row=row + int(wrong[0]))
        row, position = row + len(block), int(expected[-1])
    return dtype, lengths


class MegatronWriter(Writer[bytes]):
    kind = "Megatron"
    holds_one_column = True

    @classmethod
    def check(cls, target: Target) -> None:
        name, kind = only_column(target)
        if is_written_through(target.path):
            raise UsageError("Megatron is two files, so it cannot go to a pipe or device", hint="Give -o PATH.")
        if not kind.is_sequence or kind.cell_shape:
            raise UsageError(f"Megatron holds a sequence of numbers in each row, not {kind}", column=name)
        if not kind.is_numeric or kind.dtype.name not in TYPE_CODES:
            hint = f"Add `then cast --to TYPE`, with one of: {', '.join(TYPE_CODES)}."
            raise UsageError(f"Megatron cannot hold the type {kind}", hint=hint, column=name)

    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None:
        name, kind = only_column(target)
        self._dtype = kind.dtype
        tokens = commit.create(_prefix(target.path) + ".bin", seekable=True)
        self._tokens = ValueSink(tokens, 0, name, kind, self.kind, flat=True)
        self._index = commit.create(_prefix(target.path) + ".idx", seekable=True)
        self._index.seek(HEADER.size)

    def encode(self, chunk: Chunk) -> Callable[[], bytes]:
        write_tokens = self._tokens.place(chunk)

        def job() -> bytes:
            write_tokens()
            return row_lengths(chunk, self._tokens.name).astype("<i4").tobytes()

        return job

    def append(self, encoded: bytes) -> None:
        self._index.write(encoded)

    def finish(self) -> None:
        rows, position = self._tokens.rows, 0
        for start in range(0, rows, BLOCK_ROWS):
            stored = self._index.read_at(HEADER.size + 4 * start, 4 * min(BLOCK_ROWS, rows - start))
            starts = position + offsets_of(np.frombuffer(stored, "<i4").astype(np.int64)) * self._dtype.itemsize
            self._index.write(starts[:-1].astype("<i8"))
            position = int(starts[-1])
        for start in range(0, rows + 1, BLOCK_ROWS):
            self._index.write(np.arange(start, min(start + BLOCK_ROWS, rows + 1), dtype="<i8"))
        self._index.write_at(0, HEADER.pack(MAGIC, 1, TYPE_CODES[self._dtype.name], rows, rows + 1))
