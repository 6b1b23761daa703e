"""The verbs that wait for the host in the middle, or sort: no copy is their measure, so they are timed call to result.

python -m benchmarks.kernels.whole_calls        (needs PyTorch and CuPy)
"""

import numpy as np

from seqtool import Chain, Ragged

from .arrays import Like, Torch
from .clocks import CpuClock
from .inputs import SHAPES, Input

SIZE = 64 << 20
CHAINS = {
    "sort": "sort --by values",
    "window": "window --size 256 --step 128",
    "pack": "pack --to 2048",
    "pack with positions": "pack --to 2048 --positions-as at",
    "pack by best fit": "pack --to 2048 --strategy best-fit --overflow split",
    "gather-pad": "pad --after 1 --fill 1 then gather-pad --before 1 --combine",
}


def flat(result):
    """The values of the last column."""
    result = list(result.values())[-1] if isinstance(result, dict) else result
    return result.values if isinstance(result, Ragged) else result


def main():
    import torch

    print(f"{torch.cuda.get_device_name()}: milliseconds for {SIZE >> 20} MiB of int32, on the GPU (and from NumPy)\n")
    print(f"| verb | {' | '.join(SHAPES)} |\n|---|{'---:|' * len(SHAPES)}")
    inputs = [[Input(xp, shape, "4", SIZE) for xp in (Torch("cuda"), Like(np))] for shape in SHAPES]
    for name, steps in CHAINS.items():
        chain, entries = Chain.parse(steps), []
        for pair in inputs:
            on_gpu, on_host = (Ragged(data.values, data.lengths) for data in pair)
            assert np.array_equal(flat(chain(on_gpu)).cpu().numpy(), flat(chain(on_host))), name
            gpu = CpuClock().time(lambda: (chain(on_gpu), torch.cuda.synchronize()), 2)  # noqa: B023
            cpu = CpuClock().time(lambda: chain(on_host), 1)  # noqa: B023
            entries.append(f"{gpu * 1000:.1f} ({cpu * 1000:.0f})")
        print(f"| {name} | {' | '.join(entries)} |")


if __name__ == "__main__":
    main()
