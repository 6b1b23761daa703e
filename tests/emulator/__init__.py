"""A GPU emulated on the CPU, to test and debug CUDA kernels without one. It needs g++ on x86-64 Linux.

A launch is over when it returns, and its blocks run in order, so races between blocks or streams do not show.
A read past the end of an array is not reported: it gives guard bytes.
In `*(T*)(bytes + 4)`, with a literal offset, g++ checks the alignment of `bytes` and not of the sum.
"""

import operator
import threading

import numpy as np

from seqtool.devices.gpu import OPERATORS, Gpu, entry_source
from tests.emulator.compiler import KernelError, compile_kernel, field_kinds
from tests.emulator.memory import Allocation, DeviceArray, repair_guards

__all__ = ["DeviceArray", "EmulatedGpu", "KernelError"]

_launching = threading.Lock()  # the process has one set of fibers
NUMBER_FIELD, POINTER_FIELD = range(2)
LOWEST_ADDRESS = 1 << 16


def suits(argument, field):
    """Apply the rule that kernels/cpu/module.cpp has for the CPU's kernels."""
    if isinstance(argument, int):
        return field == NUMBER_FIELD or argument == 0 or argument >= LOWEST_ADDRESS
    return field != NUMBER_FIELD and (argument is None or field in (POINTER_FIELD, argument.dtype.itemsize))


class EmulatedGpu(Gpu):
    name = "emulated"
    description = "an emulated GPU"

    def empty(self, shape, dtype):
        shape = tuple(map(operator.index, shape if isinstance(shape, tuple) else (shape,)))
        allocation = Allocation(shape, np.dtype(dtype))
        return DeviceArray(allocation, allocation.address, shape, np.dtype(dtype))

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
        return array.address

    def launch(self, kernel, blocks, *arguments, source=OPERATORS, rest=b""):
        """Check each argument against its field's type first, which a real launch has no time for."""
        words = len(self.packed(arguments) + rest) // 8
        fields = field_kinds(entry_source(kernel, words, source), words) if blocks else b""
        if "Formula" in kernel:
            # It ends with an array of words, which take numbers and arrays alike.
            fields = fields.rstrip(bytes([NUMBER_FIELD]))
        for place, (argument, field) in enumerate(zip(arguments, fields, strict=False)):
            if not suits(argument, field):
                raise TypeError(f"argument {place} of {kernel} does not suit its field")
        super().launch(kernel, blocks, *arguments, source=source, rest=rest)

    def load(self, source):
        emulate = compile_kernel(source)

        def launch(blocks, fields, stream=None):
            if not 0 < blocks < 2**31:
                raise KernelError(f"a grid cannot have {blocks} blocks")
            with _launching:
                faults = [emulate(fields, blocks).decode(), *repair_guards()]
            if any(faults):
                raise KernelError("; ".join(filter(None, faults)))

        return launch
