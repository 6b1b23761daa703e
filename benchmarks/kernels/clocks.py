"""Timing one call, in seconds, on either device."""

import statistics
import time

import numpy as np

from seqtool.devices.choose import open_gpu
from seqtool.devices.nvrtc import import_cupy

RUNS = 5


class CpuClock:
    name = "one CPU thread"
    out_of_memory = ()

    def time(self, call, runs=RUNS):
        return min(self._once(call) for _ in range(runs))

    def copy_bandwidth(self, size):
        source, target = np.ones(size, np.uint8), np.ones(size, np.uint8)
        return 2 * size / self.time(lambda: np.copyto(target, source))

    def release_memory(self):
        """Nothing is held."""

    def _once(self, call):
        began = time.perf_counter()
        call()
        return time.perf_counter() - began


class GpuClock:
    """From the start of a call's first kernel to the end of its last, with any waits between them.

    The GPU is kept busy while the host prepares the first, as it is in a run by other chunks. No input fits its cache.
    """

    def __init__(self):
        import torch

        self._torch, gpu = torch, open_gpu()
        self.name, self.out_of_memory = gpu.description, (MemoryError, torch.OutOfMemoryError)
        self._start, self._end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self._launched = False
        launch = gpu.launch

        def marked(*arguments, **keywords):
            launch(*arguments, **keywords)
            self._end.record()
            self._launched = True

        gpu.launch = marked

    def time(self, call, runs=RUNS):
        return statistics.median(self._once(call) for _ in range(runs))

    def copy_bandwidth(self, size):
        source, target = (self._torch.ones(size, dtype=self._torch.uint8, device="cuda") for _ in range(2))
        return 2 * size / self.time(lambda: target.copy_(source), 9)

    def release_memory(self):
        """Three allocators each keep what they have had."""
        self._torch.cuda.empty_cache()
        import_cupy().get_default_memory_pool().free_all_blocks()
        open_gpu().release_idle_memory()
        # Without a pause, the next case runs about a tenth slower than it does in any other place.
        time.sleep(0.3)

    def _once(self, call):
        self._launched = False
        self._torch.cuda._sleep(5_000_000)
        self._start.record()
        call()
        if not self._launched:
            self._end.record()
        self._end.synchronize()
        return self._start.elapsed_time(self._end) / 1000
