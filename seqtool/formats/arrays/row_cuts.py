"""--lengths-from and --offsets-from: where flat values are cut into rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seqtool.data.column import HostArray
from seqtool.data.types import MAX_ROW_CELLS
from seqtool.errors import DataError
from seqtool.formats.arrays.stored import StoredArray
from seqtool.runtime.buffers import BufferPool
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
            if self.rows < 0 or (are_offsets and array.read(0, 1, BufferPool(0))[0] != 0):
                hint = "There is one offset more than there are rows. For lengths, use --lengths-from."
                raise DataError("the offsets do not begin with 0", hint=hint)
            self.total = sum(int(block.sum()) for block in self.blocks())
        self.summary = f"the offsets end at {self.total}" if are_offsets else f"the lengths sum to {self.total}"

    def blocks(self) -> Iterator[HostArray]:
        pool, previous = BufferPool(0), np.zeros(1, self._array.dtype.newbyteorder("="))
        for start in range(0, self.rows, BLOCK_ROWS):
            stop = min(start + BLOCK_ROWS, self.rows)
            lengths = stored = self._array.read(start + self._are_offsets, stop + self._are_offsets, pool)
            if self._are_offsets:
                lengths, previous = np.diff(np.concatenate([previous, stored]).astype(np.int64)), stored[-1:]
            if (wrong := np.flatnonzero((lengths < 0) | (lengths > MAX_ROW_CELLS))).size:
                row, length = start + int(wrong[0]), lengths[wrong[0]]
                cause = f"the length is {length}, outside 0 to {MAX_ROW_CELLS}"
                if self._are_offsets and length < 0:
                    cause = f"the offsets fall by {-length}"
                raise DataError(cause, path=self._array.name, row=row)
            yield lengths.astype(np.int64)
