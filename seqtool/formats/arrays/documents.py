"""Megatron's document index, which has each document's first sequence, as a document number for each sequence."""

from collections.abc import Iterator

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.data.column import HostArray
from seqtool.data.from_arrow import as_column
from seqtool.errors import DataError
from seqtool.formats.arrays.row_cuts import BLOCK_ROWS
from seqtool.formats.arrays.stored import StoredArray
from seqtool.storage.output_file import OutputFile

# A document's first row in the output, and its number in the input.
START = np.dtype([("row", np.int64), ("number", np.int64)])


class DocumentIndex:
    """An input's index, all checked at the start and never all in memory."""

    def __init__(self, entries: StoredArray, rows: int) -> None:
        self._entries = entries
        self._firsts: list[int] = []  # of each block of entries
        self.has_one_row_each = entries.rows in (0, rows + 1)
        last = 0
        for start in range(0, entries.rows, BLOCK_ROWS):
            block = entries.read(start, min(start + BLOCK_ROWS, entries.rows))
            if (np.diff(block, prepend=last) < 0).any() or block[-1] > rows or (start == 0 and block[0]):
                raise DataError(f"the documents do not begin at rising sequences from 0 to {rows}")
            self.has_one_row_each &= np.array_equal(block, np.arange(start, start + len(block)))
            self._firsts.append(int(block[0]))
            last = int(block[-1])
        # Sequences after the last entry are a document that its writer did not end.
        self.count = rows if self.has_one_row_each else entries.rows - (last == rows)

    def numbers(self, start: int, stop: int) -> HostArray:
        """Return the document of each of these sequences."""
        rows = np.arange(start, stop)
        if self.has_one_row_each:
            return rows
        first, last = np.searchsorted(self._firsts, [start, stop - 1], side="right").tolist()
        skipped = (first - 1) * BLOCK_ROWS
        entries = self._entries.read(skipped, min(last * BLOCK_ROWS, self._entries.rows))
        numbers: HostArray = skipped + np.searchsorted(entries, rows, side="right") - 1
        return numbers


class DocumentStarts:
    """An output's index: a document begins wherever the number changes. The starts wait in a scratch file."""

    def __init__(self, name: str, mark: bytes, scratch: OutputFile) -> None:
        self._name = name
        self._mark = mark
        self._scratch = scratch
        self._rows = self._count = 0
        self._last = -1
        self._is_rising = True

    @staticmethod
    def mark(rows: int, documents: int) -> bytes:
        return b"%d %d" % (rows, documents)

    def add(self, chunk: Chunk) -> None:
        """Note the documents that begin in the next chunk. A row without a number is a document of its own."""
        column = as_column(chunk.columns[self._name])
        numbers = column.values.astype(np.int64)
        if column.null_rows is not None:
            numbers[column.null_rows] = -1
        steps = np.diff(numbers, prepend=self._last)
        firsts = np.flatnonzero((steps != 0) | (numbers < 0))
        starts = np.empty(len(firsts), START)
        starts["row"], starts["number"] = self._rows + firsts, numbers[firsts]
        self._scratch.write(starts.view(np.uint8))
        self._is_rising &= bool((steps[firsts] > 0).all())
        self._rows, self._count, self._last = self._rows + chunk.rows, self._count + len(firsts), int(numbers[-1])

    def entries(self) -> Iterator[HostArray]:
        """Yield the index in blocks. If the rows are still the input's, keep its documents without a sequence too."""
        rows, _, documents = self._mark.partition(b" ")
        total = int(documents) if documents.isdigit() else 0
        keeps_empty = self._is_rising and rows == b"%d" % self._rows and self._last < total
        previous = -1
        for first in range(0, self._count, BLOCK_ROWS):
            size = min(BLOCK_ROWS, self._count - first) * START.itemsize
            starts = np.frombuffer(self._scratch.read_at(first * START.itemsize, size), START)
            yield np.repeat(starts["row"], np.diff(starts["number"], prepend=previous) if keeps_empty else 1)
            previous = int(starts["number"][-1])
        yield np.full(total - previous if keeps_empty else 1, self._rows)
