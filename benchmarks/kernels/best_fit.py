"""Times packing by best fit from call to result. It chooses its places on the host, so no copy is its measure.

python -m benchmarks.kernels.best_fit        (needs PyTorch and CuPy)
"""

import numpy as np

from benchmarks.kernels.arrays import Like, Torch
from benchmarks.kernels.clocks import CpuClock
from benchmarks.kernels.inputs import SHAPES, Input
from seqtool import Chain, Ragged

SIZE = 64 << 20
CHAIN = Chain.parse("pack --to 2048 --strategy best-fit --overflow split")


def milliseconds(shape):
    """On the GPU, and from NumPy."""
    import torch

    inputs = (Input(xp, shape, "4", SIZE) for xp in (Torch("cuda"), Like(np)))
    on_gpu, on_host = (Ragged(data.values, data.lengths) for data in inputs)
    assert np.array_equal(CHAIN(on_gpu).values.cpu().numpy(), CHAIN(on_host).values), shape
    calls = (lambda: (CHAIN(on_gpu), torch.cuda.synchronize()), lambda: CHAIN(on_host))
    return [1000 * CpuClock().time(call, 2) for call in calls]


def main():
    import torch

    print(f"{torch.cuda.get_device_name()}: milliseconds for {SIZE >> 20} MiB of int32\n")
    print("| rows | on the GPU | from NumPy |\n|---|---:|---:|")
    for shape in SHAPES:
        print("| {} | {:.1f} | {:.0f} |".format(shape, *milliseconds(shape)))


if __name__ == "__main__":
    main()
