"""Repeats a call of `Collate` on PyTorch's tensors with as little Python as can be, which is most of a small call."""

import struct
import sys
from collections.abc import Callable
from typing import Any

from seqtool.api.collate import MOST_CELLS, Collate
from seqtool.api.ragged import EvenRagged, Ragged
from seqtool.data.column import Column

_ADDRESSES = struct.Struct("5Q").pack


class Repeat:
    """The launches that one call on a Ragged made, for later ones with the same type and number of rows.

    Results are PyTorch's own tensors, and the launches name their stream, so CuPy takes no part but the driver's call.
    """

    def __init__(self, collate: Collate, like: Ragged, current_stream: Callable[[], int | None]) -> None:
        """`current_stream` gives the handle to launch on, or None where this thread cannot launch at once."""
        self._type, self._place, self._current_stream = like._column.type, like._place, current_stream
        self._collate = collate  # which holds what the launches point to
        self._address, self._empty = like._place.device.address, sys.modules["torch"].empty
        self._launches = []
        for name, (program, move, _, _, offsets) in collate.columns.items():
            kind = program.type
            sample = like._place.give_out(like._place.device.empty(1, kind.dtype), kind.element)
            shape = (len(like), *kind.row_shape)
            self._layout = Column(kind, None, offsets)  # of the result, if there is only one
            self._launches.append((name, program.is_mask, *move.prepared(), shape, sample.dtype, sample.device))
        self._launches.sort(key=lambda launch: collate.names.index(launch[0]))
        self._unit = max(move.unit for _, move, *_ in collate.columns.values())

    def __call__(self, ragged: Ragged) -> Any:
        """Return the result, or None if this call needs the general way."""
        if ragged._tracked is not None or ragged._place != self._place:
            return None
        column, stream = ragged._column, self._current_stream()
        if stream is None or column.type != self._type:
            return None
        values, offsets = self._address(column.values), self._address(column.offsets)
        if values % self._unit or len(column.values) > MOST_CELLS:
            return None
        results = {}
        for name, is_mask, launch, blocks, rest, shape, dtype, device in self._launches:
            out = results[name] = self._empty(shape, dtype=dtype, device=device)
            launch(blocks, _ADDRESSES(offsets, offsets + 8, 0, 0 if is_mask else values, out.data_ptr()) + rest, stream)
        return results if len(results) > 1 else EvenRagged(out, self._layout, self._place)
