"""An NVIDIA GPU. Each thread at work has a stream of its own, so copies and kernels overlap."""

import contextlib
import ctypes
import math
import operator
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from seqtool import _native
from seqtool.data.column import Array, HostArray
from seqtool.devices import driver, nvcomp, nvrtc, pinned
from seqtool.devices.base import ArrayShape
from seqtool.devices.gpu import Codecs, Gpu, Launcher
from seqtool.devices.gpu_array import GpuArray
from seqtool.devices.gpu_memory import MemoryPool
from seqtool.errors import RunError
from seqtool.runtime.buffers import SMALLEST_POOLED, BufferPool

# Pinning takes about half a second a GiB, which a buffer repays only by being used again.
LARGEST_PINNED = 256 << 20
IDLE_PINNED_BYTES = 1 << 30
# So an array goes up in pieces, and after a few their copies are waited for, and their buffers used again.
STAGED_BYTES, MOST_IN_TRANSIT = 4 << 20, 16 << 20
# Constants of cuda.h.
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76
STREAM_NON_BLOCKING = 1
EVENT_BLOCKING_SYNC, EVENT_DISABLE_TIMING = 1, 2

Allocate = Callable[[ArrayShape, DTypeLike], Array]


class Stream(NamedTuple):
    """One of our streams, with an event to wait on, or a caller's, with the function that makes its arrays."""

    handle: int
    event: int | None = None
    empty: Allocate | None = None


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.stream: Stream | None = None
        self.in_transit: list[HostArray] = []  # host memory that a copy may still be reading
        self.bytes_in_transit = 0


class Cuda(Gpu):
    def __init__(self, index: int = 0, may_fork: bool = True) -> None:
        super().__init__()
        compiler, _ = nvrtc.version()
        # Read now, while the driver starts: among a run's busy threads it takes half a second.
        nvrtc.headers_digest()
        self._context = context = driver.primary_context(index)
        if (supported := driver.ask("cuDriverGetVersion") // 1000) < compiler:
            cause = f"the driver is for CUDA {supported}, and CuPy for CUDA {compiler}"
            other_build = ", or uninstall cupy-cuda13x and install seqtool[cuda12]" if supported == 12 else ""
            raise RunError(cause, hint=f"Update the driver{other_build}.")
        self.name = f"cuda:{index}"
        self._thread = _ThreadState()
        self._idle_streams: list[Stream] = []
        self._codecs: Codecs | None = None
        self._opening_codecs = threading.Lock()
        self.pinned = BufferPool(IDLE_PINNED_BYTES, lambda size: pinned.allocate(context, size, may_fork))
        device, model = driver.ask("cuDeviceGet", index), ctypes.create_string_buffer(256)
        driver.call("cuDeviceGetName", model, len(model), device)
        major, minor = (driver.ask("cuDeviceGetAttribute", it, device) for it in (CAPABILITY_MAJOR, CAPABILITY_MINOR))
        self.capability = major * 10 + minor
        self.memory = driver.ask("cuDeviceTotalMem_v2", device)
        self._pool = MemoryPool(self.memory, self.wait)
        self.description = f"{model.value.decode()} ({self.name})"

    def limit_memory(self, size: int | None) -> None:
        self._pool.limit = None if size is None else size + self._pool.used_bytes

    def free_memory(self) -> int:
        return driver.ask("cuMemGetInfo_v2", ctypes.byref(ctypes.c_size_t())) + self._pool.idle.nbytes

    def spare_memory(self) -> float:
        used = self._pool.used_bytes
        return min(used + self.free_memory(), self._pool.limit or math.inf) / 2 - used

    def release_idle_memory(self) -> None:
        with driver.current(self._context):
            self._pool.release_idle()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        outer = self._thread.stream
        with driver.current(self._context):
            own = outer if outer is not None and outer.event is not None else self._take_stream()
            try:
                with self._working_on(own):
                    yield
            finally:
                if own is not outer:
                    self._idle_streams.append(own)

    def working_for_caller(self, handle: int, empty: Allocate) -> contextlib.AbstractContextManager[None]:
        """Queue work on a caller's stream, whose context is current. It is not waited for without need."""
        return self._working_on(Stream(handle, empty=empty))

    @contextlib.contextmanager
    def _working_on(self, stream: Stream) -> Iterator[None]:
        thread, memory, is_own = self._thread, self._pool.thread, stream.event is not None
        outer = thread.stream, memory.is_working
        thread.stream, memory.is_working = stream, is_own or memory.is_working
        try:
            yield
        finally:
            try:
                if is_own or thread.in_transit:
                    self.wait()
            finally:
                thread.stream, memory.is_working = outer

    def _take_stream(self) -> Stream:
        try:
            return self._idle_streams.pop()
        except IndexError:
            # A run has many threads that wait, and they should leave the cores to those that read and write.
            event = driver.ask("cuEventCreate", EVENT_BLOCKING_SYNC | EVENT_DISABLE_TIMING)
            return Stream(driver.ask("cuStreamCreate", STREAM_NON_BLOCKING), event)

    @property
    def _stream(self) -> Stream:
        stream = self._thread.stream
        assert stream is not None, "a GPU is used only while `working`"
        return stream

    def wait(self) -> None:
        handle, event, _ = self._stream
        if event is None:
            driver.call("cuStreamSynchronize", handle)
        else:
            driver.call("cuEventRecord", event, handle)
            driver.call("cuEventSynchronize", event)
            self._pool.share_freed()
        self._thread.in_transit, self._thread.bytes_in_transit = [], 0

    def stream(self) -> int:
        return self._stream.handle

    @property
    def codecs(self) -> Codecs | None:
        with self._opening_codecs:
            if self._codecs is None and nvcomp.library() is not None:
                self._codecs = nvcomp.Nvcomp(self, nvcomp.library())
        return self._codecs

    def empty(self, shape: ArrayShape, dtype: DTypeLike) -> Array:
        if (callers_own := self._stream.empty) is not None:
            return callers_own(shape, dtype)
        sizes = tuple(map(operator.index, shape)) if isinstance(shape, tuple) else (operator.index(shape),)
        array = GpuArray(None, 0, sizes, np.dtype(dtype))
        if array.nbytes:
            array.owner = block = self._pool.allocate(array.nbytes)
            array.address = block.address
        return array

    def zeros(self, shape: ArrayShape, dtype: DTypeLike) -> Array:
        array = self.empty(shape, dtype)
        if array.size:
            driver.call("cuMemsetD8Async", self.address(array), 0, array.nbytes, self.stream())
        return array

    def put(self, array: Array) -> Array:
        if not isinstance(array, np.ndarray):
            return array
        copy = self.empty(array.shape, array.dtype)
        source = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        if len(source) < SMALLEST_POOLED or pinned.is_pinned(source):
            self._send(source, self.address(copy))
            return copy
        for start in range(0, len(source), STAGED_BYTES):
            piece = source[start : start + STAGED_BYTES]
            staged = self.pinned.empty(len(piece), np.uint8)
            np.copyto(staged, piece)
            self._send(staged, self.address(copy) + start)
        return copy

    def _send(self, source: HostArray, target: int) -> None:
        if len(source):
            driver.call("cuMemcpyHtoDAsync_v2", target, source.ctypes.data, len(source), self.stream())
            self._thread.in_transit.append(source)
            self._thread.bytes_in_transit += len(source)
        if self._thread.bytes_in_transit >= MOST_IN_TRANSIT:
            self.wait()

    def get(self, array: Array) -> HostArray:
        if isinstance(array, np.ndarray):
            return array
        copy = (self.pinned.empty if array.nbytes <= LARGEST_PINNED else np.empty)(array.shape, array.dtype)
        # A copy to memory that is not pinned mostly returns only when it is done, and spins until then.
        is_pinned = pinned.is_pinned(copy)
        if not is_pinned:
            self.wait()
        if copy.size:
            driver.call("cuMemcpyDtoHAsync_v2", copy.ctypes.data, self.address(array), array.nbytes, self.stream())
        if is_pinned:
            self.wait()
        else:
            driver.call("cuStreamSynchronize", self.stream())
        return copy

    def address(self, array: Array) -> int:
        pointer: int = array.address if type(array) is GpuArray else array.data.ptr
        return pointer

    def load(self, source: str) -> Launcher:
        binary = nvrtc.compiled(source, self.capability)
        with driver.current(self._context):
            function = driver.ask("cuModuleGetFunction", driver.ask("cuModuleLoadData", binary), b"entry")
        start, launch_kernel = _native.launch, driver.address_of("cuLaunchKernel")

        def launch(blocks: int, fields: bytes, stream: int | None = None) -> None:
            if status := start(launch_kernel, function, blocks, self.stream() if stream is None else stream, fields):
                raise driver.failure("cuLaunchKernel", status)

        return launch
