"""The CUDA driver's C API.

A run needs nothing else of CUDA's once its kernels are compiled. Importing CuPy would hold the GIL for 0.2 s or more.
"""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Any

from seqtool.errors import RunError

LIBRARY = "libcuda.so.1"
OUT_OF_MEMORY, NO_DEVICE = 2, 100
# These return at once, and among busy threads it takes far longer to get the GIL back.
KEEP_THE_GIL = ("cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2", "cuEventRecord", "cuMemsetD8Async")


@functools.cache
def function(name: str, parameters: int) -> Any:
    """Return a function of the driver, whose parameters are each one word."""
    try:
        found = (ctypes.PyDLL if name in KEEP_THE_GIL else ctypes.CDLL)(LIBRARY)[name]
    except OSError as error:
        raise RunError("there is no NVIDIA driver on this machine") from error
    found.argtypes = [ctypes.c_void_p] * parameters
    return found


def call(name: str, *arguments: Any) -> None:
    if status := function(name, len(arguments))(*arguments):
        raise failure(name, status)


def ask(name: str, *arguments: Any) -> int:
    """Call a function that puts its result, a handle or a number that is not negative, in its first parameter."""
    result = ctypes.c_size_t()
    call(name, ctypes.byref(result), *arguments)
    return result.value


def failure(name: str, status: int) -> Exception:
    cause = f"CUDA failed: {name} gave {_name_of(status)}"
    return MemoryError(cause) if status == OUT_OF_MEMORY else RunError(cause, hint="--device cpu does without it.")


def _name_of(status: int) -> str:
    text = ctypes.c_char_p()
    function("cuGetErrorName", 2)(status, ctypes.byref(text))
    return text.value.decode() if text.value else f"error {status}"


def address_of(name: str) -> int:
    """Return a function's address, for the extension to call."""
    return ctypes.cast(function(name, 0), ctypes.c_void_p).value or 0


def gpu_count() -> int:
    """Start the driver, and count the GPUs that it shows to this process."""
    status = function("cuInit", 1)(0)
    if status == NO_DEVICE:
        return 0
    if status:
        # It reserves many GiB of addresses, so this is not the GPU's memory.
        hint = "It may need a higher `ulimit -v`." if status == OUT_OF_MEMORY else None
        raise RunError(f"CUDA does not start: {_name_of(status)}", hint=hint)
    return ask("cuDeviceGetCount")


def primary_context(index: int) -> int:
    """Return the context that all libraries of the process share on a GPU. Making it is most of a GPU's start."""
    if index >= (count := gpu_count()):
        raise RunError(f"there is no GPU {index}: CUDA sees {count}")
    return ask("cuDevicePrimaryCtxRetain", ask("cuDeviceGet", index))


@contextlib.contextmanager
def current(context: int) -> Iterator[None]:
    """Make this thread use the context, and afterwards whichever it used before."""
    call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        ask("cuCtxPopCurrent_v2")
