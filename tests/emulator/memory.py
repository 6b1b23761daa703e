"""Device memory: poisoned, fenced by guard bytes, and out of NumPy's reach."""

import ctypes
import math
import weakref

import numpy as np

from seqtool.devices.gpu_array import GpuArray

ALIGNMENT = 256
POISON = 0xA5  # as in runtime.h
# Not the poison, so that a copy of unwritten memory over a guard shows. The two differ for the same reason.
GUARD_BEFORE, GUARD_AFTER = b"\xc3" * 1024, b"\xd7" * 1024

_guards = {}


class Allocation:
    def __init__(self, shape, dtype):
        size = math.prod(shape) * dtype.itemsize
        raw = np.full(len(GUARD_BEFORE) + size + len(GUARD_AFTER) + ALIGNMENT, POISON, np.uint8)
        start = len(GUARD_BEFORE) + -raw.ctypes.data % ALIGNMENT
        self.data = raw[start : start + size].view(dtype).reshape(shape)
        self.address = raw.ctypes.data + start if size else 0  # as on a GPU
        name = f"a device array of {dtype} {shape}"
        before, after = raw.data[start - len(GUARD_BEFORE) : start], raw.data[start + size :][: len(GUARD_AFTER)]
        before[:], after[:] = GUARD_BEFORE, GUARD_AFTER
        _guards[id(self)] = (
            (before, GUARD_BEFORE, f"write before the start of {name}"),
            (after, GUARD_AFTER, f"write past the end of {name}"),
        )
        weakref.finalize(self, _guards.pop, id(self)).atexit = False


def repair_guards():
    """Says which guards were overwritten, and restores them so that each is reported once."""
    damage = []
    for guards in _guards.copy().values():
        for guard, expected, message in guards:
            if guard.tobytes() != expected:
                guard[:] = expected
                damage.append(message)
    return damage


class DeviceArray(GpuArray):
    """An array in the host's memory, which the emulator alone may read."""

    @property
    def _data(self):
        memory = (ctypes.c_ubyte * self.nbytes).from_address(self.address)
        memory.owner = self.owner
        return np.ndarray(self.shape, self.dtype, memory if self.nbytes else None)
