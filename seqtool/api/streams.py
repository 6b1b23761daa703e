"""The caller's CUDA streams. PyTorch and CuPy each have a current one, and neither knows the other's."""

import contextlib
import functools
import math
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from seqtool.devices import choose
from seqtool.devices.base import ArrayShape
from seqtool.errors import RunError


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.gpus: set[int] = set()  # that this thread has worked on, and so has a context for


_thread = _ThreadState()


@functools.cache
def cupy() -> Any:
    from seqtool.devices.nvrtc import import_cupy

    return import_cupy()


def cupy_stream(gpu: int) -> Any:
    return cupy().cuda.get_current_stream(gpu)


def torch_stream(gpu: int) -> Any:
    """Return PyTorch's current stream as a stream of CuPy's, or None if PyTorch has not begun to use CUDA."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    return _foreign_stream(gpu, int(_handle_finder(torch)(gpu)))


def torch_handle_if_current(gpu: int) -> Callable[[], int | None]:
    """Return a function that gives the handle of PyTorch's stream, or None unless the thread is working on this GPU."""
    torch = sys.modules["torch"]
    handle, current = _handle_finder(torch), torch.cuda.current_device
    return lambda: handle(gpu) if gpu in _thread.gpus and current() == gpu else None


def _handle_finder(torch: Any) -> Callable[[int], int]:
    # PyTorch's public way makes an object each time, which costs a small call a tenth of its time.
    quickly = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return quickly or (lambda gpu: torch.cuda.current_stream(gpu).cuda_stream)


def working_on(gpu: int, stream: Any, other: Any = None) -> contextlib.AbstractContextManager[object]:
    """Queue work on `stream`: after all that `other` has queued, and before all that it queues later."""
    if other is None or other.ptr == stream.ptr:
        return _working_on(gpu, stream)
    return _working_between(gpu, stream, other)


@contextlib.contextmanager
def _working_on(gpu: int, stream: Any) -> Iterator[None]:
    """The arrays that are made meanwhile are CuPy's, so the caller can have them as they are."""
    device, cuda = choose.open_gpu(gpu), cupy().cuda
    try:
        with cuda.Device(gpu), stream, device.working_for_caller(stream.ptr, _empty):
            if gpu not in _thread.gpus:
                # A launch goes straight to the driver, which needs this on a thread that is new to it.
                cuda.runtime.setDevice(gpu)
                _thread.gpus.add(gpu)
            yield
    except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
        raise RunError(f"{device.name} failed: {error}") from error


def _empty(shape: ArrayShape, dtype: DTypeLike) -> Any:
    # The caller may have set an allocator of managed memory, which PyTorch does not take.
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    return cupy().ndarray(shape, dtype, cupy().get_default_memory_pool().malloc(size))


@contextlib.contextmanager
def _working_between(gpu: int, stream: Any, other: Any) -> Iterator[None]:
    with _working_on(gpu, stream):
        # The pool hands out again what was freed on `stream`, which a kernel on `other` may still be reading.
        stream.wait_event(other.record())
        try:
            yield
        finally:
            other.wait_event(stream.record())


class _StreamHandle(NamedTuple):
    pointer: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


@functools.lru_cache(maxsize=256)
def _foreign_stream(gpu: int, pointer: int) -> Any:
    cuda = cupy().cuda
    return cuda.Stream.from_external(_StreamHandle(pointer)) if pointer else cuda.Stream.null
