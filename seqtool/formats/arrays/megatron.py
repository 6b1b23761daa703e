"""Megatron's indexed datasets: bare tokens in PATH.bin, and in PATH.idx their type and where each sequence lies.

After the header, the index has int32 lengths, int64 byte offsets, and the int64 number of each document's first
sequence, with one more for the end. A multimodal index ends with an int8 mode for each sequence.

A row is a sequence. Where documents are not one sequence each, their numbers are a column, and so are the modes.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.column import Column, HostArray, offsets_of
from seqtool.data.from_arrow import as_column
from seqtool.errors import DataError, UsageError, shell_word
from seqtool.formats import marks
from seqtool.formats.arrays.documents import DocumentIndex, DocumentStarts
from seqtool.formats.arrays.reader import ONLY_COLUMN, ArrayReader
from seqtool.formats.arrays.row_cuts import BLOCK_ROWS, Lengths
from seqtool.formats.arrays.sink import ValueSink, row_lengths
from seqtool.formats.arrays.stored import StoredArray
from seqtool.formats.arrays.writers import MEGATRON_MAGIC, is_llmc, only_column, only_stored
from seqtool.formats.reader import Batch, Opening, Piece, Reader, Request, Sniffed
from seqtool.formats.writer import NothingToWrite, Target, Writer
from seqtool.runtime.resources import Resources
from seqtool.storage.commit import Commit, is_written_through
from seqtool.storage.filesystem import open_source
from seqtool.storage.source import Source, cut_short, reading

DOCUMENT, MODE = "document", "mode"
HEADER = struct.Struct("<9sQBQQ")  # magic, version, type, sequences, documents + 1
TYPE_CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "float64": 6, "float32": 7, "uint16": 8}


class MegatronReader(ArrayReader):
    def __init__(self, tokens: Source, index: Source) -> None:
        with reading(index.name):
            dtype, lengths, self.documents, self.modes = _read_index(index)
        declared = lengths.total * dtype.itemsize
        if tokens.size != declared:
            detail = f"its index declares {declared} bytes, and it has {tokens.size}"
            if tokens.size < declared:
                raise cut_short(detail, tokens.name)
            raise DataError(f"{detail}, so they are not a pair", path=tokens.name)
        super().__init__("Megatron", tokens, {ONLY_COLUMN: StoredArray(tokens, 0, dtype, (lengths.total,))}, lengths)
        self.first_document = 0  # how many the input's files before this one have
        align([self])

    def pieces(self, request: Request) -> Iterator[Piece]:
        tokens = {name: kind for name, kind in request.types.items() if name == ONLY_COLUMN}
        row = request.start
        for piece in super().pieces(request._replace(types=tokens)):
            yield piece._replace(load=partial(self._with_index, piece, row, request))
            row += piece.rows

    def _with_index(self, piece: Piece, start: int, request: Request) -> list[Batch]:
        (batch,) = piece.load()
        columns, stop, modes = dict(batch.columns), start + piece.rows, self.modes
        if DOCUMENT in request.types:
            columns[DOCUMENT] = Column.of_array(self.first_document + self.documents.numbers(start, stop))
        if MODE in request.types:
            # 0 is text, and Megatron's default.
            values = np.zeros(piece.rows, np.int8) if modes is None else modes.read(start, stop)
            columns[MODE] = Column.of_array(values)
        return [Batch(columns, piece.rows)]


def align(readers: Sequence[Reader]) -> None:
    """Give the Megatron files among the readers the same columns, and number their documents through."""
    files = [reader for reader in readers if isinstance(reader, MegatronReader)]
    fields = []
    if not all(file.documents.has_one_row_each for file in files):
        mark = DocumentStarts.mark(sum(file.rows for file in files), sum(file.documents.count for file in files))
        fields.append(pa.field(DOCUMENT, pa.int64(), False, {marks.MEGATRON_DOCUMENTS: mark}))
    if any(file.modes is not None for file in files):
        fields.append(pa.field(MODE, pa.int8(), False, {marks.MEGATRON_MODES: b""}))
    documents = 0
    for file in files:
        file.schema = pa.schema([file.schema.field(ONLY_COLUMN), *fields])
        file.first_document = documents
        documents += file.documents.count


def open_megatron(file: Sniffed, opening: Opening) -> Reader:
    """Open the pair from either of its files."""
    path, cuts = file.source.name, opening.cuts
    if cuts is not None:
        raise UsageError(f"{cuts.option} is for flat arrays, and a Megatron index has its own lengths")
    index, tokens = (_part(path, extension) for extension in (".idx", ".bin"))
    return MegatronReader(tokens, index)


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


def _read_index(index: Source) -> tuple[np.dtype[np.generic], Lengths, DocumentIndex, StoredArray | None]:
    """Return the tokens' type, the sequences' lengths, the documents and any modes."""
    header = index.read_at(0, HEADER.size)
    if not MEGATRON_MAGIC.startswith(header[: len(MEGATRON_MAGIC)]):
        raise DataError("this is not a Megatron index")
    if len(header) < HEADER.size:
        raise cut_short("it ends inside the header")
    _, version, code, rows, documents = HEADER.unpack(header)
    names = [name for name, known in TYPE_CODES.items() if known == code]
    if version != 1 or not names:
        raise DataError(f"version {version} of the index, with type code {code}, is not known")
    declared = HEADER.size + 12 * rows + 8 * documents
    if index.size < declared:
        raise cut_short(f"the header declares {declared} bytes, and there are {index.size}")
    dtype = np.dtype(names[0]).newbyteorder("<")
    lengths = Lengths(StoredArray(index, HEADER.size, np.dtype("<i4"), (rows,)))
    starts = StoredArray(index, HEADER.size + 4 * rows, np.dtype("<i8"), (rows,))
    row = position = 0
    for block in lengths.blocks():
        expected = position + offsets_of(block) * dtype.itemsize
        wrong = np.flatnonzero(starts.read(row, row + len(block)) != expected[:-1])
        if wrong.size:
            raise DataError("the sequence does not begin where the one before it ends", row=row + int(wrong[0]))
        row, position = row + len(block), int(expected[-1])
    entries = StoredArray(index, HEADER.size + 12 * rows, np.dtype("<i8"), (documents,))
    if declared < index.size < declared + rows:
        raise cut_short(f"it has modes for {index.size - declared} of {rows} sequences")
    modes = StoredArray(index, declared, np.dtype("i1"), (rows,)) if rows and index.size > declared else None
    return dtype, lengths, DocumentIndex(entries, rows), modes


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
            hint = f"Add `then cast --to TYPE -c {shell_word(name)}`, with one of: {', '.join(TYPE_CODES)}."
            raise UsageError(f"Megatron cannot hold the type {kind}", hint=hint, column=name)
        tokens = _prefix(target.path) + ".bin"
        if not target.is_format_stated and is_llmc(tokens):
            hint = "Choose another name, or add --format megatron to replace it."
            raise UsageError("Megatron's tokens would replace this llm.c file", hint=hint, path=tokens)

    @classmethod
    def files(cls, target: Target) -> list[str]:
        return [_prefix(target.path) + extension for extension in (".bin", ".idx")]

    def __init__(self, target: Target, commit: Commit, resources: Resources) -> None:
        tokens = commit.create(_prefix(target.path) + ".bin", seekable=True)
        self._tokens = ValueSink(tokens, 0, only_stored(target, self.kind), self.kind, flat=True)
        self._index = commit.create(_prefix(target.path) + ".idx", seekable=True)
        self._index.seek(HEADER.size)
        documents = marks.marked(target.schema, marks.MEGATRON_DOCUMENTS).items()
        self._documents = next((DocumentStarts(*pair, commit.scratch(target.path)) for pair in documents), None)
        modes = marks.marked(target.schema, marks.MEGATRON_MODES)
        self._modes = next(((name, commit.scratch(target.path)) for name in modes), None)

    def encode(self, chunk: Chunk) -> Callable[[], bytes]:
        write_tokens = self._tokens.place(chunk)
        if self._documents is not None:
            self._documents.add(chunk)
        if self._modes is not None:
            name, scratch = self._modes
            modes = as_column(chunk.columns[name])
            values = modes.values if modes.null_rows is None else np.where(modes.null_rows, 0, modes.values)
            scratch.write(values.astype(np.int8))

        def job() -> bytes:
            write_tokens()
            return row_lengths(chunk, self._tokens.name).astype("<i4").tobytes()

        return job

    def append(self, encoded: bytes) -> None:
        self._index.write(encoded)

    def finish(self) -> None:
        rows, dtype, position = self._tokens.rows, self._tokens.dtype, 0
        for start in range(0, rows, BLOCK_ROWS):
            stored = self._index.read_at(HEADER.size + 4 * start, 4 * min(BLOCK_ROWS, rows - start))
            starts = position + offsets_of(np.frombuffer(stored, "<i4").astype(np.int64)) * dtype.itemsize
            self._index.write(starts[:-1].astype("<i8"))
            position = int(starts[-1])
        entries = 0
        for block in _one_row_each(rows) if self._documents is None else self._documents.entries():
            self._index.write(block.astype("<i8"))
            entries += len(block)
        if self._modes is not None:
            for modes in self._modes[1].blocks():
                self._index.write(modes)
        self._index.write_at(0, HEADER.pack(MEGATRON_MAGIC, 1, TYPE_CODES[dtype.name], rows, entries))
        if not self._tokens.cells:
            cause = "there are no tokens to write, and Megatron cannot open an empty .bin file"
            hint = "Check the steps that drop rows or cells. Parquet and Arrow can hold an empty result."
            raise NothingToWrite(cause, hint=hint, path=self._index.name)


def _one_row_each(rows: int) -> Iterator[HostArray]:
    return (np.arange(start, min(start + BLOCK_ROWS, rows + 1)) for start in range(0, rows + 1, BLOCK_ROWS))
