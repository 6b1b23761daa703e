"""Host buffers that are used again, because a fresh page costs more than filling it."""

import contextlib
import math
import operator
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# The allocator's own free lists serve anything smaller.
SMALLEST_POOLED = 64 << 10
# A block is at most a quarter larger than what it was made for.
SIZE_BITS = 3
_NBYTES = operator.attrgetter("nbytes")


class BufferPool:
    """Hands out arrays, and takes each one's memory back when the last view of it is gone."""

    def __init__(self, max_idle_bytes: int, allocate: Callable[[int], Any] | None = None) -> None:
        """Create a pool. `allocate` returns an object with the buffer protocol, of at least that many bytes."""
        self._max_idle_bytes = max_idle_bytes
        self._allocate: Callable[[int], Any] = allocate or (lambda size: np.empty(size, np.uint8))
        # Finalizers run on any thread, at any moment, so they take no lock: each deque operation is atomic.
        self._idle: deque[memoryview] = deque()

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
        if size < SMALLEST_POOLED:
            return np.empty(shape, dtype)
        block = self._reuse(size) or memoryview(self._allocate(rounded_up(size, SIZE_BITS)))
        owner = np.frombuffer(block, np.uint8, size)
        weakref.finalize(owner, self._take_back, block).atexit = False
        return owner.view(dtype).reshape(shape)

    def _reuse(self, size: int) -> memoryview | None:
        for _ in range(len(self._idle)):
            try:
                block = self._idle.pop()
            except IndexError:
                break
            if size <= block.nbytes <= 2 * size:
                return block
            self._idle.appendleft(block)
        return None

    def _take_back(self, block: memoryview) -> None:
        """Keep the block. Those that have suited nobody for longest make room, since sizes change between passes."""
        if block.nbytes > self._max_idle_bytes:
            return
        self._idle.append(block)
        excess = sum(map(_NBYTES, self._idle.copy())) - self._max_idle_bytes
        with contextlib.suppress(IndexError):
            while excess > 0:
                excess -= self._idle.popleft().nbytes


def rounded_up(size: int, bits: int) -> int:
    """Round a size up to so many significant bits, so that chunks of nearly equal size share blocks."""
    step = 1 << (size.bit_length() - bits)
    return -(-size // step) * step
