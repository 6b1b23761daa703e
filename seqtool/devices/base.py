"""What the CPU and a GPU have in common."""

import contextlib
import weakref
from abc import ABC, abstractmethod
from typing import TypeAlias

from numpy.typing import DTypeLike

from seqtool.data.column import Array, HostArray

ArrayShape: TypeAlias = int | tuple[int, ...]
# One 8-byte field of a kernel: None is a null pointer, an int stands for itself, and an array for its address.
Argument: TypeAlias = Array | int | None
WORD_MASK = 2**64 - 1


class Device(ABC):
    name: str  # as --device spells it
    description: str

    def __init__(self) -> None:
        self._constants: dict[int, Array] = {}

    @abstractmethod
    def empty(self, shape: ArrayShape, dtype: DTypeLike) -> Array: ...

    @abstractmethod
    def zeros(self, shape: ArrayShape, dtype: DTypeLike) -> Array: ...

    @abstractmethod
    def put(self, array: Array) -> Array:
        """Return the array on this device. One that is there already is not copied."""

    @abstractmethod
    def get(self, array: Array) -> HostArray:
        """Return the array on the host, once the work that this thread began is done."""

    @abstractmethod
    def address(self, array: Array) -> int: ...

    @abstractmethod
    def for_each(self, functor: str, count: int, *arguments: Argument) -> None:
        """Call a functor of kernels/common for each of `count` items, in any order."""

    def wait(self) -> None:  # noqa: B027
        """Wait until the work that this thread began is done."""

    def limit_memory(self, size: int | None) -> None:  # noqa: B027
        """Allow a GPU that many bytes beyond those in use, which may be another run's."""

    def working(self) -> contextlib.AbstractContextManager[object]:
        """Surround one thread's use of the device. All that it began is done when this ends."""
        return contextlib.nullcontext()

    def constant(self, array: HostArray) -> Array:
        """Return a copy on the device, for all threads, that lasts as long as the array does.

        The array must not change.
        """
        copy = self._constants.get(id(array))
        if copy is None:
            copy = self.put(array)
            self.wait()
            copy = self._constants.setdefault(id(array), copy)
            weakref.finalize(array, self._constants.pop, id(array), None).atexit = False
        return copy
