"""--lengths-from and --offsets-from: where flat values are cut into rows."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seqtool.data.column import HostArray
from seqtool.data.types import MAX_ROW_CELLS
from seqtool.errors import DataError
from seqtool.formats.arrays.stored import StoredArray
from seqtool.storage.source import reading

BLOCK_ROWS = 1 << 18


class RowCuts(NamedTuple):
    where: str  # an .npy file, or a key of each input
    are_offsets: bool
    must_be_key: bool  # because there are several inputs

    @property
    def option(self) -> str:
        return "--offsets-from" if self.are_offsets else "--lengths-from"


class Lengths:
    """The rows' lengths, all checked at the start and never all in memory."""

    def __init__(self, array: StoredArray, are_offsets: bool = False) -> None:
        self._array = array
        self._are_offsets = are_offsets
        self.rows = array.rows - are_offsets
        what = "offsets" if are_offsets else "lengths"
        with reading(array.name):
            if len(array.shape) != 1 or (array.dtype.kind not in "iu" and array.rows):
                raise DataError(f"{what} are integers along one axis, but these are {array.dtype} of {array.shape}")
            if self.rows < 0 or (are_offsets and array.read(0, 1)[0] != 0):
                hint = "There is one offset more than there are rows. For lengths, use --lengths-from."
                raise DataError("the offsets do not begin with 0", hint=hint)
            # The cells before each block, and then all of them.
            self._cells = list(itertools.accumulate((int(block.sum()) for block in self.blocks()), initial=0))
        self.total = self._cells[-1]
        self.is_seekable = array.is_seekable
        self.summary = f"the offsets end at {self.total}" if are_offsets else f"the lengths sum to {self.total}"

    def cells_before(self, row: int) -> int:
        """Return the sum of the lengths of the rows before this one."""
        block, within = divmod(row, BLOCK_ROWS)
        return self._cells[block] + sum(int(lengths.sum()) for lengths in self.blocks(row - within, row))

    def blocks(self, first: int = 0, stop: int | None = None) -> Iterator[HostArray]:
        """Yield the lengths of the rows from `first` to `stop`, a block at a time."""
        stop = self.rows if stop is None else stop
        # Each offset is read once, since a compressed array cannot go back.
        previous = self._array.read(first, first + 1) if self._are_offsets and first < stop else None
        for start in range(first, stop, BLOCK_ROWS):
            end = min(start + BLOCK_ROWS, stop)
            if previous is None:
                lengths = self._array.read(start, end)
            else:
                offsets = self._array.read(start + 1, end + 1)
                lengths = np.diff(np.concatenate([previous, offsets]).astype(np.int64))
                previous = offsets[-1:]
            self._check(lengths, start)
            yield lengths.astype(np.int64)

    def _check(self, lengths: HostArray, first_row: int) -> None:
        wrong = np.flatnonzero((lengths < 0) | (lengths > MAX_ROW_CELLS))
        if wrong.size:
            length = lengths[wrong[0]]
            cause = f"the length is {length}, outside 0 to {MAX_ROW_CELLS}"
            if self._are_offsets and length < 0:
                cause = f"the offsets fall by {-length}"
            raise DataError(cause, path=self._array.name, row=first_row + int(wrong[0]))
