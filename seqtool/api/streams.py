"""The caller's CUDA streams. PyTorch and CuPy each have a current one, and neither knows the other's."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from seqtool.devices import choose


def cupy_stream(gpu: int) -> Any:
    return choose.open_gpu(gpu).cupy.cuda.get_current_stream(gpu)


def torch_stream(gpu: int) -> Any:
    """Return PyTorch's current stream as a stream of CuPy's, or None if PyTorch has not begun to use CUDA."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    return _foreign_stream(gpu, int(_handle_finder(torch)(gpu)))


def torch_handle_if_current(gpu: int) -> Callable[[], int | None]:
    """Return a function that gives the handle of PyTorch's stream, or None unless the thread is working on this GPU."""
    torch = sys.modules["torch"]
    handle, current, is_known = (
        _handle_finder(torch),
        torch.cuda.current_device,
        choose.open_gpu(gpu).is_known_to_thread,
    )
    return lambda: handle(gpu) if is_known() and current() == gpu else None


def _handle_finder(torch: Any) -> Callable[[int], int]:
    # PyTorch's public way makes an object each time, which costs a small call a tenth of its time.
    quickly = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return quickly or (lambda gpu: torch.cuda.current_stream(gpu).cuda_stream)


def working_on(gpu: int, stream: Any, other: Any = None) -> contextlib.AbstractContextManager[object]:
    """Queue work on `stream`: after all that `other` has queued, and before all that it queues later."""
    if other is None or other.ptr == stream.ptr:
        return choose.open_gpu(gpu).working(stream)
    return _working_between(gpu, stream, other)


@contextlib.contextmanager
def _working_between(gpu: int, stream: Any, other: Any) -> Iterator[None]:
    with choose.open_gpu(gpu).working(stream):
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
    cuda = choose.open_gpu(gpu).cupy.cuda
    return cuda.Stream.from_external(_StreamHandle(pointer)) if pointer else cuda.Stream.null
