"""Checks that a GPU can take a whole job, before `--device auto` gives it one."""

import numpy as np

from seqtool.devices.gpu import Gpu
from seqtool.errors import RunError

# Some kernels use __match_any_sync, which older cards lack.
OLDEST_CAPABILITY = 70
# With less, a job's kernels and the scratch space of nvCOMP may find no room.
LEAST_FREE_BYTES = 1 << 30


def require_usable(gpu: Gpu) -> None:
    """Raise unless the card is recent, has free memory, and runs a kernel. Opening it shows none of these."""
    if gpu.capability < OLDEST_CAPABILITY:
        raise RunError(f"some kernels need compute capability {OLDEST_CAPABILITY / 10}")
    with gpu.working():
        free = gpu.free_memory()
        if free is not None and free < LEAST_FREE_BYTES:
            raise RunError(f"only {free:,} bytes of its memory are free")
        multiples = gpu.empty(4, np.int64)
        gpu.for_each("Count", len(multiples), 7, multiples)
        if gpu.get(multiples).tolist() != [0, 7, 14, 21]:
            raise RunError("a test kernel gives a wrong result")
