"""Which device a run gets, and starting it while the input is being read."""

import os
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING

from seqtool.devices.base import Device
from seqtool.errors import RunError

if TYPE_CHECKING:
    from seqtool.devices.cuda import Cuda

_gpus: "dict[int, Cuda]" = {}
_opening = threading.Lock()


def has_driver() -> bool:
    """A look that costs nothing, where importing CuPy costs most of a second. /dev/dxg is the driver under WSL."""
    return any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))


def open_gpu(index: int = 0) -> "Cuda":
    """A process has one object for each GPU, so that kernels and pinned buffers serve all its runs."""
    from seqtool.devices.cuda import Cuda

    with _opening:
        if index not in _gpus:
            _gpus[index] = Cuda(index)
        return _gpus[index]


def start_gpu(name: str, memory: int | None, fallback: Device | None = None) -> Future[Device]:
    """Opens `cuda` or `cuda:N` on a thread of its own."""
    started: Future[Device] = Future()

    def start() -> None:
        try:
            gpu = open_gpu(int(name.partition(":")[2] or 0))
            gpu.limit_memory(memory)
            started.set_result(gpu)
        except RunError as error:
            if fallback is None:
                hint = " ".join(filter(None, [error.hint, "--device cpu gives the same results; see seqtool doctor."]))
                started.set_exception(RunError(f"--device {name}: no GPU can be used: {error.cause}", hint=hint))
            else:
                started.set_result(fallback)
        except BaseException as error:
            started.set_exception(error)

    threading.Thread(target=start, name="seqtool-gpu-start", daemon=True).start()
    return started
