"""Times a folder of shards against the same rows in one file, as whole processes, and checks that the rows agree.

python -m benchmarks.shards small                  # the cost of a shard, and of resuming
python -m benchmarks.shards large --device cuda    # folder to folder, against file to file
"""

import argparse
import os
import shutil
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.files.measure import measure
from seqtool.runtime.machine import usable_cores

STEP = ("pad", "--bos", "1", "--eos", "2")
SIZES = {"small": (1000, 0.005), "large": (32, 8.0)}  # shards, and millions of tokens in each
MEAN_LENGTH = 500
TIMEOUT = 600


def make_shard(path, index, tokens):
    """Token ids that fall off as words do, in rows of skewed lengths."""
    random = np.random.default_rng(index)
    lengths = random.exponential(MEAN_LENGTH, max(1, tokens // MEAN_LENGTH)).astype(np.int64)
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    values = np.exp(random.random(offsets[-1], np.float32) * np.float32(np.log(50_000))).astype(np.int32)
    pq.write_table(pa.table({"input_ids": pa.ListArray.from_arrays(offsets, values)}), path)


def seqtool(*words):
    return measure(["-m", "seqtool", *map(str, words)], usable_cores(), TIMEOUT)


def digest(paths):
    """Each row's length and the sum of its tokens."""

    def row_sums(piece):
        rows = pq.ParquetFile(piece[0]).read_row_group(piece[1], use_threads=False)["input_ids"].combine_chunks()
        offsets = rows.offsets.to_numpy()
        return np.stack([np.diff(offsets), np.add.reduceat(rows.values.to_numpy(), offsets[:-1], dtype=np.int64)], 1)

    pieces = [(path, group) for path in paths for group in range(pq.read_metadata(path).num_row_groups)]
    with ThreadPoolExecutor(usable_cores()) as threads:
        return np.concatenate(list(threads.map(row_sums, pieces)))


def compare(work, arguments):
    shards, millions = SIZES[arguments.size]
    shards, tokens = arguments.shards or shards, int(1e6 * (arguments.million_tokens or millions))
    (work / "in").mkdir()
    with ThreadPoolExecutor(usable_cores()) as threads:
        list(threads.map(lambda index: make_shard(work / f"in/{index:05}.parquet", index, tokens), range(shards)))
    seqtool("convert", work / "in", "-o", work / "in.parquet", "--device", "cpu")
    step = (*STEP, "--device", arguments.device)
    jobs = {
        "file to file": (*step, work / "in.parquet", "-o", work / "file/out.parquet"),
        "folder to folder": (*step, work / "in", "-o", f"{work}/folder/"),
    }
    if arguments.workers:
        jobs[f"--workers {arguments.workers}"] = (
            *step,
            work / "in",
            "-o",
            f"{work}/workers/",
            "--workers",
            arguments.workers,
        )
    jobs["--resume, all finished"] = (*jobs["folder to folder"], "--resume")
    outputs = [work / name for name in ("file", "folder", "workers")]
    if arguments.device != "cpu":
        seqtool(*step, work / "in/00000.parquet", "-o", work / "compiled.parquet")

    costs = {name: [] for name in jobs}
    for _ in range(arguments.repeats):
        for output in outputs:
            shutil.rmtree(output, ignore_errors=True)
        os.sync()
        for name, words in jobs.items():
            costs[name].append(seqtool(*words))
    expected, *others = (digest(sorted(output.glob("*.parquet"))) for output in outputs if output.exists())
    if not all(np.array_equal(expected, other) for other in others):
        raise SystemExit("the outputs differ")

    size = sum(path.stat().st_size for path in (work / "in").iterdir())
    print(f"{shards:,} shards, {size / 2**20:,.0f} MiB of Parquet, --device {arguments.device}, {usable_cores()} cores")
    print(f"Median of {arguments.repeats}; load average {os.getloadavg()[0]:.1f}; the outputs agree\n")
    print("| Job | Wall seconds | CPU seconds | Peak MiB |\n|---|---|---|---|")
    medians = {
        name: {key: statistics.median(run[key] for run in runs) for key in runs[0]} for name, runs in costs.items()
    }
    for name, cost in medians.items():
        print(f"| {name} | {cost['wall_seconds']:.2f} | {cost['cpu_seconds']:.2f} | {cost['peak_bytes'] / 2**20:.0f} |")
    extra = medians["folder to folder"]["wall_seconds"] - medians["file to file"]["wall_seconds"]
    print(f"\nA shard costs {1000 * extra / shards:.2f} ms beyond its data.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("--shards", type=int)
    parser.add_argument("--million-tokens", type=float, help="in each shard")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, help="also run on a local Dask cluster")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", help="a folder on the disk to measure (default: TMPDIR)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as work:
        compare(Path(work).absolute(), arguments)


if __name__ == "__main__":
    main()
