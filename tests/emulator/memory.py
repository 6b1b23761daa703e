"""Device memory: poisoned, fenced by guard bytes, and out of NumPy's reach."""

import math
import weakref

import numpy as np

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
        self.address = raw.ctypes.data + start if size else 0  # CuPy's pointer to no bytes is null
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


class DeviceArray:
    """The part of cupy.ndarray that launches no kernel of CuPy's."""

    def __init__(self, allocation, data, address):
        self._allocation, self._data, self._address = allocation, data, address
        self.shape, self.dtype, self.ndim = data.shape, data.dtype, data.ndim
        self.size, self.nbytes = data.size, data.nbytes

    def __len__(self):
        return len(self._data)

    def __getitem__(self, rows):
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError(f"a device array takes only a contiguous slice of its first axis, not {rows!r}")
        skipped = rows.indices(len(self))[0] * math.prod(self.shape[1:]) * self.dtype.itemsize
        return DeviceArray(self._allocation, self._data[rows], self._address + skipped)

    def reshape(self, *shape):
        return DeviceArray(self._allocation, self._data.reshape(*shape), self._address)

    def view(self, dtype):
        return DeviceArray(self._allocation, self._data.view(dtype), self._address)

    def __repr__(self):
        return f"DeviceArray({self.shape}, {self.dtype})"

    def _refuse(self, *arguments, **keywords):
        raise TypeError("the host cannot read a device array: get() it first")

    __array__ = __array_ufunc__ = __array_function__ = __bool__ = __eq__ = __iter__ = _refuse
