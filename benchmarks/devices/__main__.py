"""Times --device auto beside cpu and cuda, over jobs, sizes and core counts, as whole processes through an fsync.

The inputs are those of benchmarks.datasets, in the page cache; a job on events gets a tenth as many as there are
tokens. To save time, `cpu` or `cuda` is stopped once the other is clearly the better, and `cpu` is left out at larger
sizes after that; its cell is then empty. Outputs are compared up to --checked, and above it the reports' counts.
Markdown goes to standard output. The exit status is 1 if the answers differ or a run fails.
"""

import argparse
import json
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.datasets import inputs
from benchmarks.datasets.task import NGRAM, SIMILARITY
from benchmarks.files import answers, report
from benchmarks.files.command import add_choice, count, save
from benchmarks.files.contest import DEVICES, warm
from benchmarks.files.corpus import Corpus
from benchmarks.files.measure import Failed, measure
from benchmarks.files.task import BOS, EOS, cores

TOKENS_AN_EVENT = 10
# A device that takes this many times as long as the other is stopped.
BEHIND = 1.3
TARGET = 1.1
# Enough to take every way that a larger input does.
WARMING_TOKENS = 250_000_000


class Job(NamedTuple):
    steps: str
    input: str = "copies"
    output: str = "out.parquet"


JOBS = {
    "ends": Job(f"pad --bos {BOS} --eos {EOS}"),
    "npy": Job("pad --to 256 --overflow truncate", output="out.npy"),
    "shuffle": Job("shuffle"),
    "dedup": Job("dedup"),
    "near": Job(f"dedup --near {SIMILARITY} --ngram {NGRAM}"),
    "sort": Job("sort --by time", "events"),
    "group": Job("group --by user --order-by time", "events"),
}


def counts(word):
    return sorted(map(count, word.split(",")))


def parse_options():
    parser = argparse.ArgumentParser("python -m benchmarks.devices", description=__doc__)
    add = parser.add_argument
    add_choice(parser, "--jobs", JOBS, "all")
    add("--tokens", type=counts, default="1M,250M,1G,4G", metavar="N,N", help="the inputs' sizes (%(default)s)")
    add("--cores", type=counts, default=f"2,{cores()}", metavar="N,N", help="for each timed process (%(default)s)")
    add("--runs", type=count, default=2, metavar="N", help="runs on each device; the fastest counts (%(default)s)")
    add("--repeated", type=count, default="1G", metavar="N", help="the largest size to run again (%(default)s)")
    add("--checked", type=count, default="250M", metavar="N", help="the largest size to compare (%(default)s)")
    add("--corpus-tokens", type=count, default="50M", metavar="N", help="the most to tokenize (%(default)s)")
    add("--tokenizer", type=Path, metavar="FILE", help="a tokenizer.json (GPT-2's, downloaded)")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="stops a longer run (%(default)s)")
    add("--work", type=Path, default="out/benchmark", metavar="DIR", help="keeps inputs, takes outputs (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="also write every run's figures here")
    return parser.parse_args()


def input_files(options, job, tokens):
    """The files of an input: the first few of a larger one that --work has, where they come to that size."""
    size = tokens // TOKENS_AN_EVENT if job.input in inputs.LOGS else tokens
    prefix, work = f"input-{job.input}-", options.work.resolve()
    names = [facts.parent.name.removeprefix(prefix) for facts in work.glob(f"{prefix}*/_facts.json")]
    larger = [int(name) for name in names if name.isdigit() and int(name) >= size]
    # An input has a file for each core.
    whole = max((whole for whole in larger if size * cores() % whole == 0), default=size)
    files, _ = inputs.prepare(work, job.input, whole, lambda: Corpus(work, options.tokenizer, options.corpus_tokens))
    return files[: len(files) * size // whole]


def wake_gpu(timeout):
    """A GPU that has idled for a second takes 0.1 s longer to start, which would count against the run after `cpu`."""
    measure(["-c", "from seqtool.devices import driver; driver.primary_context(0)"], cores(), timeout)


def run_once(job, files, device, cores, timeout, scratch, is_checked):
    """The cost of one run, with its answer and the share of the work that the CPU did."""
    scratch.mkdir()
    output, told = scratch / job.output, scratch / "report.json"
    words = [*job.steps.split(), *files, "-o", str(output), "--device", device, "--report", str(told)]
    try:
        cost = measure(["-m", "seqtool", *words], cores, timeout)
        told = json.loads(told.read_text())
        done = told["device_bytes"]
        answer = [told["steps"], answers.fingerprint(output) if is_checked else None]
        return cost | {"cpu_share": done.get("cpu", 0) / max(1, sum(done.values()))}, answer
    finally:
        shutil.rmtree(scratch)


def compile_kernels(options, folder):
    """Fills the kernel cache, so that no timed run compiles."""
    tokens = min(options.tokens, key=lambda tokens: abs(tokens - WARMING_TOKENS))
    files = {name: input_files(options, JOBS[name], tokens) for name in options.jobs}

    def run(name):
        run_once(JOBS[name], files[name], "cuda", cores(), options.timeout, folder / name, is_checked=False)

    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(run, files))
    # With `auto`, a GPU first runs the doctor's test kernel.
    measure(["-m", "seqtool", "doctor"], cores(), options.timeout)


def contest(options, job, tokens, cores, devices, scratch):
    """The runs on each device, in turns. One that was stopped has None."""
    files, runs, found = input_files(options, job, tokens), {device: [] for device in devices}, []
    for path in files:
        warm(path)
    is_awake = False
    for turn in range(options.runs if tokens <= options.repeated else 1):
        for device in (device for device in devices if runs[device] is not None):
            limit = min((BEHIND * seconds(runs[other]) for other in ("cpu", "cuda") if runs.get(other)), default=None)
            may_stop = limit is not None and device != "auto" and not turn
            is_checked = not turn and tokens <= options.checked
            if device != "cpu" and "cuda" in devices and not is_awake:
                wake_gpu(options.timeout)
            is_awake = False
            try:
                cost, answer = run_once(
                    job, files, device, cores, limit if may_stop else options.timeout, scratch, is_checked
                )
            except Failed as error:
                if not may_stop or not str(error).startswith("stopped"):
                    raise
                runs[device] = None
                continue
            runs[device].append(cost)
            is_awake = cost["cpu_share"] < 1 and not is_checked
            found += [answer] * (not turn)
    if any(answer != found[0] for answer in found):
        raise Failed("gave different answers")
    return runs


def seconds(runs):
    return min(run["wall_seconds"] for run in runs)


def table_row(name, tokens, cores, runs):
    better = min(seconds(runs[device]) for device in ("cpu", "cuda") if runs.get(device))
    ratio, best_auto = seconds(runs["auto"]) / better, min(runs["auto"], key=lambda run: run["wall_seconds"])
    times = [f"{seconds(runs[device]):.2f}" if runs.get(device) else "" for device in DEVICES]
    verdict = f"{ratio:.2f}" if ratio <= TARGET else f"**{ratio:.2f}**"
    return (
        f"| {name} | {tokens / 1e6:,g} M | {cores} | {' | '.join(times)} | {verdict} | {best_auto['cpu_share']:.0%} |"
    )


def main():
    options = parse_options()
    sys.stdout.reconfigure(line_buffering=True)
    results = {"machine": report.machine(cores(), ()), "contests": []}
    print(report.describe_machine(results["machine"]))
    header = ["Job", "Tokens", "Cores", "`cpu`", "`cuda`", "`auto`", "Over the better", "The CPU's share"]
    print(report.table(header, []), end="")
    options.work.mkdir(parents=True, exist_ok=True)
    gpu = ["cuda"] if results["machine"]["gpu"] else []
    with tempfile.TemporaryDirectory(prefix="run-", dir=options.work.resolve()) as folder:
        scratch = Path(folder) / "run"
        if gpu:
            compile_kernels(options, Path(folder))
        for name, cores_used in ((name, it) for name in options.jobs for it in dict.fromkeys(options.cores)):
            devices = ["cpu", *gpu, "auto"]
            for tokens in options.tokens:
                runs = contest(options, JOBS[name], tokens, cores_used, devices, scratch)
                print(table_row(name, tokens, cores_used, runs))
                results["contests"].append({"job": name, "tokens": tokens, "cores": cores_used, "runs": runs})
                save(options, results)
                if runs.get("cuda") and (not runs.get("cpu") or seconds(runs["cpu"]) > BEHIND * seconds(runs["cuda"])):
                    devices = ["cuda", "auto"]
                elif gpu:
                    devices = ["cuda", "cpu", "auto"]


if __name__ == "__main__":
    try:
        main()
    except Failed as error:
        sys.exit(f"A run {error}")
