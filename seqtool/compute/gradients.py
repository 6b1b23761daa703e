"""The two linear maps that stages are made of, moves and sums, and their transposes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from seqtool.compute.layout import blocks_for, integer_kind, type_name
from seqtool.compute.radix import NumberKey, radix_order
from seqtool.compute.rows import lengths_of
from seqtool.compute.sort import MOST_CELLS
from seqtool.data.column import Array
from seqtool.data.types import MAX_ROW_CELLS
from seqtool.devices.base import Argument, Device
from seqtool.devices.cpu import Cpu
from seqtool.devices.gpu import THREADS, Gpu
from seqtool.errors import RunError

SOURCE = '#include "common/gradients.h"\n#include "cuda/operators.cuh"\n'


class Moved(NamedTuple):
    """A result whose grains, of so many elements each, are copies of the inputs' or fills."""

    grain: int
    sources: Array  # int64 for each: its number through all the inputs, or -1

    def backward(self, device: Device, gradient: Array, out: Array) -> None:
        """Write the inputs' gradient, flat and joined, from the result's. Neither is empty."""
        kind, moved = _float_name(out), len(self.sources)
        if isinstance(device, Cpu):
            shared = (self.grain, moved, self.sources, gradient, out.size // self.grain)
            device.call(f"ScatterAdd<{kind}>", *shared, np.zeros(out.size, np.float64), out)
        elif isinstance(device, Gpu):
            # Atomic additions would come in any order.
            order = radix_order(device, [NumberKey(self.sources)])
            _for_each(device, f"SumBySource<{kind}>", out.size, self.grain, moved, self.sources, order, gradient, out)


class Summed(NamedTuple):
    """A result whose cells are sums, or with `lengths` means, of the input's."""

    elements: int
    sums: Array  # int64 for each cell of the input: the result's, or -1
    lengths: Array | None

    def backward(self, device: Device, gradient: Array, out: Array) -> None:
        _for_each(device, f"SpreadSums<{_float_name(out)}>", out.size, *self, gradient, out)


def trace(
    device: Device, inputs: Sequence[Array], grain: int, move: Callable[[list[Array]], Sequence[Array]]
) -> list[Moved]:
    """Find where `move` puts each grain of the inputs, by running it on their numbers. It must only copy bits."""
    bits = np.dtype(f"u{inputs[0].dtype.itemsize}")
    total = sum(array.size for array in inputs) // grain

    def moved_numbers(shift: int, flip: int) -> Sequence[Array]:
        numbered, first = [], 0
        for array in inputs:
            numbered.append(numbers := device.empty(array.shape, array.dtype))
            _for_each(
                device, f"NumberGrains<{type_name(bits)}>", array.size // grain, first, grain, shift, flip, numbers
            )
            first += array.size // grain
        return move(numbered)

    lows = moved_numbers(0, 0)
    if max(total, *(low.size // grain for low in lows)) > MOST_CELLS:
        raise RunError(f"gradients flow through at most {MOST_CELLS:,} cells at once", hint="Use smaller batches.")
    highs = moved_numbers(16, 0) if bits.itemsize == 2 and total > 1 << 16 else [None] * len(lows)
    maps = []
    for low, flipped, high in zip(lows, moved_numbers(0, -1), highs, strict=True):
        sources = device.empty(low.size // grain, np.int64)
        _for_each(device, f"FindSources<{type_name(bits)}>", len(sources), grain, low, flipped, high, sources)
        maps.append(Moved(grain, sources))
    return maps


def row_sums(device: Device, offsets: Array, values: Array, averages: bool) -> Summed:
    summed = _summed(device, offsets, values, MAX_ROW_CELLS, 0, 1, None)
    return summed._replace(lengths=lengths_of(device, offsets)) if averages else summed


def end_sums(device: Device, offsets: Array, values: Array, first: int, last: int) -> Summed:
    return _summed(device, offsets, values, first, last, 0, None)


def sums_at(device: Device, offsets: Array, values: Array, indices: Array, width: int) -> Summed:
    """Return the map that adds each cell to a dense row, at an index that is known to lie inside it."""
    return _summed(device, offsets, values, MAX_ROW_CELLS, 0, width, indices)


def _summed(
    device: Device, offsets: Array, values: Array, first: int, last: int, width: int, indices: Array | None
) -> Summed:
    sums, kind = device.empty(len(values), np.int64), 0 if indices is None else integer_kind(indices.dtype)
    _for_each(device, "FindSums", len(sums), len(offsets) - 1, offsets, first, last, width, indices, kind, sums)
    return Summed(values.size // max(1, len(values)), sums, None)


def _float_name(array: Array) -> str:
    return "bf16" if array.dtype == np.uint16 else type_name(array.dtype)


def _for_each(device: Device, functor: str, count: int, *arguments: Argument) -> None:
    """Call a functor of gradients.h, which no other kernel has to compile."""
    if isinstance(device, Gpu):
        device.launch(f"ForEach<{functor}>", blocks_for(count, THREADS), count, *arguments, source=SOURCE)
    else:
        device.for_each(functor, count, *arguments)
