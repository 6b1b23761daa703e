"""llm.c's token files: 256 int32 that begin with a magic number, a version and a count; then the tokens."""

import struct

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.errors import DataError, UsageError, shell_word
from seqtool.formats.arrays.npy import lengths_in_file
from seqtool.formats.arrays.reader import ONLY_COLUMN, ArrayReader
from seqtool.formats.arrays.sink import WriteJob
from seqtool.formats.arrays.stored import StoredArray
from seqtool.formats.arrays.writers import LLMC_SIGNATURES, ColumnWriter, only_column
from seqtool.formats.reader import Opening, Sniffed
from seqtool.formats.writer import Target
from seqtool.storage.source import cut_short

HEADER_BYTES = 1024
MAX_TOKENS = 2**31 - 1


def open_llmc(file: Sniffed, opening: Opening) -> ArrayReader:
    """Open the tokens as one row, or as the rows that lengths cut."""
    source, cuts = file.source, opening.cuts
    header = source.read_at(0, HEADER_BYTES)
    if len(header) < HEADER_BYTES:
        raise cut_short("it ends inside the header")
    dtype = np.dtype(next(name for name, signature in LLMC_SIGNATURES.items() if header.startswith(signature)))
    (count,) = struct.unpack_from("<I", header, 8)
    tokens = StoredArray(source, HEADER_BYTES, dtype.newbyteorder("<"), (count,) if cuts else (1, count))
    tokens.check_size(source.size - HEADER_BYTES)
    stored = (source.size - HEADER_BYTES) // dtype.itemsize
    if stored > count:
        raise DataError(f"the header declares {count} tokens, but {stored} follow")
    return ArrayReader("llm.c", source, {ONLY_COLUMN: tokens}, cuts and lengths_in_file(cuts, {}))


class LlmcWriter(ColumnWriter):
    kind = "llm.c"
    flat_header = HEADER_BYTES

    @classmethod
    def check(cls, target: Target) -> None:
        name, kind = only_column(target)
        if kind.cell_shape or str(kind.element) not in LLMC_SIGNATURES:
            step = f"then cast --to uint16 -c {shell_word(name)}"
            hint = None if kind.cell_shape else f"Add `{step}`, or uint32 for a vocabulary of more than 65536 tokens."
            raise UsageError(f"llm.c holds uint16 or uint32 tokens, not {kind}", hint=hint, column=name)

    def encode(self, chunk: Chunk) -> WriteJob:
        job = super().encode(chunk)
        if self._values.cells > MAX_TOKENS:
            hint = "Write parts, with {n} in -o and --cells-per-file 100M."
            raise DataError(f"an llm.c file holds at most {MAX_TOKENS} tokens", hint=hint, path=self._file.name)
        return job

    def finish(self) -> None:
        super().finish()
        signature = LLMC_SIGNATURES[self._values.dtype.name]
        self._file.write_at(0, (signature + struct.pack("<i", self._values.cells)).ljust(HEADER_BYTES, b"\0"))
