"""The CUDA driver's functions, over the host's memory and the emulator. They check how they are called."""

import ctypes
import itertools
import threading
from collections import Counter

import numpy as np

from seqtool import _native
from seqtool.devices import driver, nvrtc
from tests.emulator import EmulatedGpu
from tests.emulator.memory import ALIGNMENT, POISON

CONTEXT, INVALID_CONTEXT = 77, 201
WITHOUT_CONTEXT = ("cuInit", "cuDevice", "cuDriver", "cuCtxPush", "cuGetErrorName")


class Driver:
    """Each method is a function of the driver. What it returns goes to the first parameter."""

    def __init__(self, monkeypatch, memory=80 << 30):
        self.memory, self.version = memory, 13000
        self.blocks, self.pinned, self.calls = {}, {}, Counter()
        self._handles, self._kernels, self._thread = itertools.count(1), {}, threading.local()
        monkeypatch.setattr(driver, "function", self._function)
        monkeypatch.setattr(driver, "address_of", lambda _: 0)
        monkeypatch.setattr(_native, "launch", self._launch)
        monkeypatch.setattr(nvrtc, "version", lambda: (13, 0))
        monkeypatch.setattr(nvrtc, "compiled", lambda source, _: source)

    @property
    def allocated(self):
        return sum(len(block) - ALIGNMENT for block in self.blocks.copy().values())

    @property
    def _contexts(self):
        return vars(self._thread).setdefault("contexts", [])

    def _function(self, name, _):
        def call(*arguments):
            self.calls[name] += 1
            if not self._contexts and not name.startswith(WITHOUT_CONTEXT):
                return INVALID_CONTEXT
            has_result = arguments and hasattr(arguments[0], "_obj")
            try:
                result = getattr(self, name.removesuffix("_v2"))(*arguments[1:] if has_result else arguments)
            except MemoryError:
                return driver.OUT_OF_MEMORY
            if has_result:
                arguments[0]._obj.value = result
            return 0

        return call

    def _launch(self, _, function, blocks, stream, fields):
        self._kernels[function](blocks, fields)
        return 0 if self._contexts else INVALID_CONTEXT

    def _do_nothing(self, *_):
        return 0

    def _new_handle(self, _):
        return next(self._handles)

    def _copy(self, target, source, size, _):
        ctypes.memmove(target, source, size)

    cuInit = cuDeviceGet = cuGetErrorName = cuEventRecord = cuEventSynchronize = cuStreamSynchronize = _do_nothing
    cuStreamCreate = cuEventCreate = _new_handle
    cuMemcpyHtoDAsync = cuMemcpyDtoHAsync = _copy

    def cuDriverGetVersion(self):
        return self.version

    def cuDeviceGetCount(self):
        return 1

    def cuDeviceGetName(self, name, *_):
        name.value = b"a stand-in"

    def cuDeviceGetAttribute(self, attribute, _):
        return {75: 9, 76: 0}[attribute]

    def cuDeviceTotalMem(self, _):
        return self.memory

    def cuDevicePrimaryCtxRetain(self, _):
        return CONTEXT

    def cuCtxPushCurrent(self, context):
        assert context == CONTEXT
        self._contexts.append(context)

    def cuCtxPopCurrent(self):
        return self._contexts.pop()

    def cuMemGetInfo(self, _):
        return self.memory - self.allocated

    def cuMemAlloc(self, size):
        if self.allocated + size > self.memory:
            raise MemoryError
        block = np.full(size + ALIGNMENT, POISON, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % ALIGNMENT
        self.blocks[address] = block
        return address

    def cuMemFree(self, address):
        del self.blocks[address]

    def cuMemAllocHost(self, size):
        block = np.empty(size, np.uint8)
        self.pinned[block.ctypes.data] = block
        return block.ctypes.data

    def cuMemHostRegister(self, address, *_):
        self.pinned[address] = None

    def cuMemFreeHost(self, address):
        del self.pinned[address]

    cuMemHostUnregister = cuMemFreeHost

    def cuMemsetD8Async(self, address, byte, size, _):
        ctypes.memset(address, byte, size)

    def cuModuleLoadData(self, source):
        self._kernels[handle := next(self._handles)] = EmulatedGpu().load(source)
        return handle

    def cuModuleGetFunction(self, module, _):
        return module
