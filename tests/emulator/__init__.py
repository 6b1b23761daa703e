"""A GPU emulated on the CPU, to test and debug CUDA kernels without one. It needs g++ on x86-64 Linux.

A launch is over when it returns, and its blocks run in order, so races between blocks or streams do not show.
A read past the end of an array is not reported: it gives guard bytes.
In `*(T*)(bytes + 4)`, with a literal offset, g++ checks the alignment of `bytes` and not of the sum.
"""

import operator
import threading

import numpy as np

from seqtool.devices.gpu import Gpu
from tests.emulator.compiler import KernelError, compile_kernel
from tests.emulator.memory import Allocation, DeviceArray, repair_guards

__all__ = ["DeviceArray", "EmulatedGpu", "KernelError"]

_launching = threading.Lock()  # the process has one set of fibers


class EmulatedGpu(Gpu):
    name = "emulated"
    description = "an emulated GPU"

    def empty(self, shape, dtype):
        shape = tuple(map(operator.index, shape if isinstance(shape, tuple) else (shape,)))
        allocation = Allocation(shape, np.dtype(dtype))
        return DeviceArray(allocation, allocation.data, allocation.address)

    def zeros(self, shape, dtype):
        array = self.empty(shape, dtype)
        array._data.reshape(-1).view(np.uint8).fill(0)
        return array

    def put(self, array):
        if isinstance(array, DeviceArray):
            return array
        copy = self.empty(array.shape, array.dtype)
        np.copyto(copy._data, array)
        return copy

    def get(self, array):
        return array if isinstance(array, np.ndarray) else array._data.copy()

    def address(self, array):
        if not isinstance(array, DeviceArray):
            raise TypeError(f"a kernel takes device arrays and Python ints, not {type(array).__name__}")
        return array._address

    def load(self, source):
        emulate = compile_kernel(source)

        def launch(blocks, fields):
            if not 0 < blocks < 2**31:
                raise KernelError(f"a grid cannot have {blocks} blocks")
            with _launching:
                faults = [emulate(fields, blocks).decode(), *repair_guards()]
            if any(faults):
                raise KernelError("; ".join(filter(None, faults)))

        return launch
