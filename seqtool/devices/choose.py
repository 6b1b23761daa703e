"""Which device a run gets, and starting it while the input is being read."""

import atexit
import contextlib
import importlib.util
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from seqtool.devices.base import Device
from seqtool.errors import RunError
from seqtool.runtime import allocator

if TYPE_CHECKING:
    from seqtool.devices.cuda import Cuda

# How long an exit or a fork waits for a start that is under way.
START_TIMEOUT = 10

_gpus: "dict[int, Cuda]" = {}
_opening = threading.Lock()
_starters: list[threading.Thread] = []


def has_driver() -> bool:
    """Look for the driver's device, since starting the driver is slow. /dev/dxg is that of WSL."""
    return any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))


def open_gpu(index: int = 0) -> "Cuda":
    """Return the process's one object for a GPU, so that kernels and pinned buffers serve all its runs."""
    if index not in _gpus:
        from seqtool.devices.cuda import Cuda

        with _opening:
            if index not in _gpus:
                _gpus[index] = Cuda(index, may_fork=not allocator.is_own_process)
    return _gpus[index]


def release_idle_memory() -> None:
    """Give the blocks that no array uses back to the driver, where other libraries can get them."""
    for gpu in list(_gpus.values()):
        # A GPU that has failed, or is a parent process's, has nothing to give back.
        with contextlib.suppress(RunError):
            gpu.release_idle_memory()


def count_gpus() -> int:
    """Ask the driver for the number of GPUs, which needs no context."""
    from seqtool.devices import driver

    try:
        return driver.gpu_count() if has_driver() else 0
    except RunError:
        return 0


def _start_driver(index: int) -> None:
    """Make the context while `open_gpu` does its imports and reading. That reports whatever fails here."""
    from seqtool.devices import driver

    with contextlib.suppress(RunError, MemoryError):
        driver.primary_context(index)


def start_gpu(name: str, memory: int | None, fallback: Device | None = None) -> Future[Device]:
    """Open `cuda` or `cuda:N` on a thread of its own. With a `fallback`, that is the result unless the GPU works."""
    started: Future[Device] = Future()
    index = int(name.partition(":")[2] or 0)

    def start() -> None:
        try:
            device = _required_gpu(name, index, memory) if fallback is None else _gpu_or(fallback, index, memory)
            started.set_result(device)
        except BaseException as error:
            started.set_exception(error)

    if index not in _gpus and has_driver() and importlib.util.find_spec("cupy"):
        from seqtool.devices import cache

        # The environment must not change later, while the driver may be reading it.
        cache.give_cupy_a_folder()
        _in_background(lambda: _start_driver(index))
    _in_background(start)
    return started


def _in_background(work: Callable[[], None]) -> None:
    thread = threading.Thread(target=work, name="seqtool-gpu-start", daemon=True)
    thread.start()
    _starters[:] = [*filter(threading.Thread.is_alive, _starters), thread]


def _finish_starting() -> None:
    """Wait for a start that has outlived its run. Neither the driver nor CuPy survives being cut short."""
    for thread in _starters:
        if thread is not threading.current_thread():
            thread.join(START_TIMEOUT)


# The command needs neither: it leaves by os._exit, which runs no library's exit handlers.
atexit.register(_finish_starting)
os.register_at_fork(before=_finish_starting)


def _required_gpu(name: str, index: int, memory: int | None) -> Device:
    try:
        gpu = open_gpu(index)
    except (RunError, MemoryError) as error:
        cause, hint = (error.cause, error.hint) if isinstance(error, RunError) else ("its memory is full", None)
        hint = " ".join(filter(None, [hint, "--device cpu gives the same results; see seqtool doctor."]))
        raise RunError(f"--device {name}: no GPU can be used: {cause}", hint=hint) from error
    gpu.limit_memory(memory)
    return gpu


def _gpu_or(fallback: Device, index: int, memory: int | None) -> Device:
    from seqtool.devices.probe import require_usable

    try:
        gpu = open_gpu(index)
        require_usable(gpu)
    except Exception:
        # CuPy, NVRTC and the driver each have errors of their own, and the CPU does the job whichever it was.
        return fallback
    gpu.limit_memory(memory)
    return gpu
