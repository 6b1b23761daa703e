"""Checks that a process's peak resident memory on the CPU stays under --memory plus 200 MiB, and that it is right.

python -m benchmarks.memory --budgets 64,256,1024
"""

import argparse
import os
import shutil
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from benchmarks.files.command import add_choice
from benchmarks.files.measure import measure
from benchmarks.memory.cases import CASES
from seqtool.runtime.machine import usable_cores

MIB = 1 << 20
ALLOWANCE_MIB = 200
TIMEOUT = 900
STALL_SECONDS = 3
SLOW_BYTES_A_SECOND = 200e6


def totals(batches):
    """Rows, cells and the cells' sum."""
    found = np.zeros(3, np.int64)
    for batch in batches:
        values = batch.column(0).flatten().to_numpy()
        found += len(batch), len(values), values.sum(dtype=np.int64)
    return tuple(found.tolist())


def stored_batches(path):
    if path.suffix == ".jsonl":
        yield from pyarrow.json.open_json(path)
        return
    for file in sorted(path.glob("*.parquet")) if path.is_dir() else [path]:
        yield from pq.ParquetFile(file).iter_batches(1024)


def slow_batches(fifo):
    with open(fifo, "rb") as file:
        time.sleep(STALL_SECONDS)
        for batch in pa.ipc.open_stream(file):
            time.sleep(batch.nbytes / SLOW_BYTES_A_SECOND)
            yield batch


def feed(path, fifo):
    with open(path, "rb") as source, open(fifo, "wb") as pipe:
        shutil.copyfileobj(source, pipe)


def run(case, budget, threads, folder):
    """The process's cost, and whether its output is right."""
    output = f"{folder}/{case.output}"
    words = [*case.words, "-o", output, "--device", "cpu", "--memory", f"{budget}MiB", "--threads", threads]
    if case.piped:
        os.mkfifo(fifo := f"{folder}/input")
        words.append(fifo)
        threading.Thread(target=feed, args=(case.piped, fifo), daemon=True).start()
    with ThreadPoolExecutor(1) as reader:
        if case.is_read_slowly:
            os.mkfifo(output)
            # Held open for the run, so that the reader ends even if the command fails before it opens the pipe.
            held = os.open(output, os.O_RDWR)
            found = reader.submit(totals, slow_batches(output))
        try:
            cost = measure(["-m", "seqtool", *map(str, words)], usable_cores(), TIMEOUT)
        finally:
            if case.is_read_slowly:
                os.close(held)
    answer = found.result() if case.is_read_slowly else totals(stored_batches(Path(output)))
    return cost, answer == (case.rows, case.cells, case.total)


def numbers(word):
    return [int(part) for part in word.split(",")]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory", description=__doc__.splitlines()[0])
    add_choice(parser, "--cases", CASES, "all")
    add = parser.add_argument
    add("--budgets", type=numbers, default="64,256,1024", metavar="MIB,MIB", help="for --memory (%(default)s)")
    add("--threads", type=numbers, default=str(usable_cores()), metavar="N,N", help="for --threads (%(default)s)")
    add("--scale", type=float, default=1, help="multiplies the inputs' sizes (%(default)s)")
    add("--work", type=Path, metavar="DIR", help="keeps the inputs for the next run (a temporary folder)")
    options = parser.parse_args()

    is_sound = True
    print("| Case | Threads | `--memory`, MiB | Peak, MiB | Seconds | Verdict |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        (inputs := (options.work or Path(scratch)).resolve() / f"scale-{options.scale:g}").mkdir(0o777, True, True)
        for name in options.cases:
            case = CASES[name](inputs, options.scale)
            for threads, budget in ((threads, budget) for threads in options.threads for budget in options.budgets):
                (outputs := Path(scratch, "outputs")).mkdir()
                cost, is_right = run(case, budget, threads, outputs)
                shutil.rmtree(outputs)
                peak = cost["peak_bytes"] / MIB
                verdict = "WRONG" if not is_right else "OVER" if peak >= budget + ALLOWANCE_MIB else "within"
                is_sound &= verdict == "within"
                cells = (name, threads, budget, f"{peak:.0f}", f"{cost['wall_seconds']:.1f}", verdict)
                print("|", " | ".join(map(str, cells)), "|", flush=True)
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
