"""The Python interface on a GPU, from call to result, beside PyTorch and `datasets`. Answers are checked first.

python -m benchmarks.api        (needs PyTorch and CuPy; for the loader, `datasets` and `transformers` too)
"""

import argparse
import importlib.util
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from benchmarks.loader.peers import datasets_loader
from seqtool import Chain, Loader, Ragged

WIDTH = 1024
PAD = f"pad --to {WIDTH} --overflow truncate"
FIRST_CALLS = """
import sys, time, cupy, seqtool
seqtool.Chain.parse("reverse")(rows := seqtool.Ragged(cupy.asarray(range(99), "i4"), [90, 9]))
for steps in sys.argv[1:]:
    chain, began = seqtool.Chain.parse(steps), time.perf_counter()
    chain(rows)
    print(time.perf_counter() - began)
"""
NEW_CHAINS = [
    "pad --bos 1 --eos 2",
    "slice --last 50 then reverse then roll --by 1 then mask --mode upper then pad --to 64",
    "filter --where 'values % 3 == 1'",
    "set y=values-mean(values)",
    "sort --by values",
    "window --size 8",
]


def tokens(cells, device):
    random = np.random.default_rng(0)
    lengths = random.lognormal(np.log(545), 1, cells // 898).astype(np.int64)
    torch.manual_seed(0)
    values = torch.randint(1, 50257, (int(lengths.sum()),), dtype=torch.int32, device=device)
    return values, torch.from_numpy(lengths).to(device)


def seconds_for(call, runs):
    times = []
    for _ in range(runs):
        torch.cuda.synchronize()
        began = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def show(what, ours, peer, lead):
    print(f"| {what} | {ours} | {peer} | {lead:.2f} |")


def padding(cells, runs):
    ragged, chain = Ragged(*tokens(cells, "cuda")), Chain.parse(PAD)
    to_padded = torch.ops.aten._jagged_to_padded_dense_forward
    values, offsets = ragged.values[:, None], [ragged.offsets]
    assert torch.equal(chain(ragged).dense(), to_padded(values, offsets, [WIDTH])[..., 0])
    calls = {"to a Ragged": lambda: chain(ragged), "to a tensor": lambda: chain(ragged).dense()}
    peer = seconds_for(lambda: to_padded(values, offsets, [WIDTH]), runs)
    for name, call in calls.items():
        ours = seconds_for(call, runs)
        show(f"`pad --to`, {len(ragged):,} rows, {name}", f"{ours * 1e6:.0f} µs", f"{peer * 1e6:.0f} µs", peer / ours)


def compiling():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"SEQTOOL_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        line = [sys.executable, "-c", FIRST_CALLS, *NEW_CHAINS]
        cold, warm = (subprocess.check_output(line, env=environment).split() for _ in range(2))
    for steps, first, later in zip(NEW_CHAINS, cold, warm, strict=True):
        print(f"| first call of `{steps}` | {float(first):.2f} s; {float(later):.3f} s in later processes | | |")


def rows_a_second(batches, most_seconds=3):
    """Over one epoch or `most_seconds`, from the first batch on, so that no one's start-up counts."""
    next(batches)
    rows, began = 0, time.perf_counter()
    for batch in itertools.takewhile(lambda _: time.perf_counter() - began < most_seconds, batches):
        rows += len(batch["input_ids"])
    torch.cuda.synchronize()
    return rows / (time.perf_counter() - began)


def loading(cells):
    values, lengths = tokens(cells, "cpu")
    whole = pa.table(
        {"input_ids": pa.LargeListArray.from_arrays(Ragged(values, lengths).offsets.numpy(), values.numpy())}
    )
    with tempfile.TemporaryDirectory() as folder:
        # Cut beforehand, since the collator only pads.
        pq.write_table(Chain.parse(f"slice --first {WIDTH}")(whole), path := f"{folder}/tokens.parquet", 2000)

        def ours():
            batches = Chain.parse(f"pad --to {WIDTH} --mask-as attention_mask").batches(path, 256, device="cuda")
            return ({name: torch.from_dlpack(array) for name, array in batch.items()} for batch in batches)

        def theirs(workers):
            return (
                {name: it.to("cuda", non_blocking=True) for name, it in batch.items()}
                for batch in datasets_loader(pq.read_table(path), 256, num_workers=workers, pin_memory=True)
            )

        got, want = next(ours()), next(theirs(0))
        assert all(torch.equal(got[name].long(), want[name]) for name in got)
        speed = rows_a_second(ours())
        for workers in (0, os.cpu_count()):
            peer = rows_a_second(theirs(workers))
            what = f"`batches`, beside a DataLoader with {workers} workers"
            show(what, f"{speed:,.0f} rows/s", f"{peer:,.0f} rows/s", speed / peer)


def shuffled_loading(cells):
    values, lengths = tokens(cells, "cpu")
    table = pa.table(
        {"input_ids": pa.LargeListArray.from_arrays(Ragged(values, lengths).offsets.numpy(), values.numpy())}
    )
    on_cpu, on_gpu = (Loader(table, 256, shuffle=True, collate=PAD, device=device) for device in ("cpu", "cuda"))

    def ours():
        return ({"input_ids": torch.from_dlpack(batch["input_ids"])} for batch in on_gpu)

    def by_hand():
        return ({"input_ids": torch.from_numpy(batch["input_ids"]).to("cuda", non_blocking=True)} for batch in on_cpu)

    assert all(torch.equal(got["input_ids"], want["input_ids"]) for got, want in zip(ours(), by_hand(), strict=True))
    speed, peer = rows_a_second(ours()), rows_a_second(by_hand())
    show(
        "`Loader` on the GPU, beside one on the CPU and `.to`",
        f"{speed:,.0f} rows/s",
        f"{peer:,.0f} rows/s",
        speed / peer,
    )


def backward(cells, runs):
    lengths, chain = tokens(cells, "cuda")[1].clamp(max=WIDTH), Chain.parse(PAD)
    values = torch.randn(int(lengths.sum()), 64, device="cuda", requires_grad=True)
    ragged, upstream = Ragged(values, lengths), torch.randn(len(lengths), WIDTH, 64, device="cuda")
    nested = torch.nested.nested_tensor_from_jagged(values, ragged.offsets)

    def ours():
        return torch.autograd.grad(chain(ragged).dense(), values, upstream)[0]

    def theirs():
        return torch.autograd.grad(nested.to_padded_tensor(0.0, upstream.shape), values, upstream, retain_graph=True)[0]

    assert torch.equal(ours(), theirs())
    own, peer = seconds_for(ours, runs), seconds_for(theirs, runs)
    show("`pad --to` and its gradient, cells of 64 floats", f"{own * 1e6:.0f} µs", f"{peer * 1e6:.0f} µs", peer / own)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="only the small batch, the Loader and gradients")
    is_quick = parser.parse_args().quick
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores\n")
    print("| what | seqtool | peer | times as fast |\n|---|---:|---:|---:|")
    padding(256 * 898, 1000)
    shuffled_loading(2**26)
    backward(256 * 898, 20)
    if is_quick:
        return
    padding(2**27, 20)
    compiling()
    if importlib.util.find_spec("datasets") is None:
        print("| `batches` | not measured: `datasets` is not installed | | |")
    else:
        loading(2**28)


if __name__ == "__main__":
    main()
