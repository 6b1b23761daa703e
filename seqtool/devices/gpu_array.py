"""An array in a GPU's memory, with the few operations of NumPy's that touch no element."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike


class GpuArray:
    """A C-contiguous array at an address. Its memory lasts as long as `owner`."""

    __slots__ = ("__weakref__", "address", "dtype", "nbytes", "owner", "shape", "size")

    def __init__(self, owner: object, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.owner, self.address, self.shape, self.dtype = owner, address, shape, dtype
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Self:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError(f"a GPU's array takes only a contiguous slice of its first axis, not {rows!r}")
        count, *rest = self.shape
        start, stop, _ = rows.indices(count)
        address = self.address + start * math.prod(rest) * self.dtype.itemsize
        return type(self)(self.owner, address, (max(0, stop - start), *rest), self.dtype)

    def reshape(self, *shape: Any) -> Self:
        # An array that repeats one byte has any size, and NumPy works out and checks its new shape.
        stand_in = np.ndarray(self.size, np.uint8, b"\0", strides=0)
        return type(self)(self.owner, self.address, stand_in.reshape(*shape).shape, self.dtype)

    def view(self, dtype: DTypeLike) -> Self:
        other, shape = np.dtype(dtype), self.shape
        if other.itemsize != self.dtype.itemsize:
            last, left_over = divmod(shape[-1] * self.dtype.itemsize, other.itemsize)
            if left_over:
                raise ValueError(f"{self!r} cannot be viewed as {other}")
            shape = (*shape[:-1], last)
        return type(self)(self.owner, self.address, shape, other)

    def __repr__(self) -> str:
        return f"GpuArray({self.shape}, {self.dtype})"

    def _refuse(self, *arguments: object, **keywords: object) -> Any:
        raise TypeError("the host cannot read a GPU's array: get() it first")

    __array__ = __array_ufunc__ = __array_function__ = __bool__ = __eq__ = __iter__ = _refuse
