"""Times seqtool and its peers from file to file, as whole processes, each through an fsync of its output.

The input is this machine's Python sources, tokenized, and is in the page cache. Markdown goes to standard output.
A tool's first run on a machine also fills its caches (bytecode, CUDA kernels), so take two runs, or a small one first.
The exit status is 1 if the answers differ or seqtool fails.
"""

import argparse
import json
import shlex
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.files import inputs, report, startup
from benchmarks.files.contest import DEVICES, TOOLS, Contest, Rules
from benchmarks.files.corpus import Corpus
from benchmarks.files.jobs import JOBS
from benchmarks.files.measure import Failed
from benchmarks.files.task import Task, cores

SUFFIXES = {"k": 10**3, "m": 10**6, "g": 10**9}


def count(word):
    scale = SUFFIXES.get(word[-1:].lower())
    number = int(float(word[:-1]) * scale) if scale else int(word)
    if number < 1:
        raise ValueError(word)
    return number


def parse_options():
    parser = argparse.ArgumentParser("python -m benchmarks.files", description=__doc__)
    add = parser.add_argument

    def add_choice(option, known, default):
        def names(word):
            chosen = list(known) if word == "all" else word.split(",")
            if unknown := [name for name in chosen if name not in known]:
                raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
            return chosen

        add(option, type=names, default=default, metavar="A,B", help=f"all, or of {', '.join(known)} (%(default)s)")

    add_choice("--jobs", [*JOBS, "startup"], "all")
    add_choice("--inputs", inputs.VARIANTS, "tokens")
    add_choice("--tools", TOOLS, "all")
    add("--tokens", type=count, default="200M", metavar="N", help="the input's size, such as 4G (%(default)s)")
    add("--files", type=count, metavar="N", help="the input's files (one for each 250M tokens)")
    add("--corpus-tokens", type=count, default="50M", metavar="N", help="the most to tokenize (%(default)s)")
    add("--tokenizer", type=Path, metavar="FILE", help="a tokenizer.json (GPT-2's, downloaded)")
    add("--runs", type=count, default=3, metavar="N", help="runs of each tool; the fastest counts (%(default)s)")
    add("--startup-runs", type=count, default=21, metavar="N", help="runs for the start-up medians (%(default)s)")
    add("--cores", type=count, default=cores(), metavar="N", help="cores for each timed process (all)")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="stops a longer run (%(default)s)")
    add("--all-recipes", action="store_true", help="also run the peers' slower recipes")
    add("--seqtool-options", type=shlex.split, default="", metavar="WORDS", help="more options for seqtool")
    add("--work", type=Path, default="out/benchmark", metavar="DIR", help="keeps inputs, takes outputs (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="also write every run's figures here")
    return parser.parse_args()


def contests(options, rules, scratch):
    """Runs each job on each input, prints its table, and yields its figures."""
    jobs = [job for job in options.jobs if job in JOBS]
    if not jobs:
        return
    corpus = Corpus(scratch.parent, options.tokenizer, min(options.tokens, options.corpus_tokens))
    for name in options.inputs:
        start = time.perf_counter()
        files, facts = inputs.prepare(scratch.parent, name, corpus, options.tokens, options.files)
        print(f"The input {name} was ready in {time.perf_counter() - start:.1f} s", file=sys.stderr)
        variant = inputs.VARIANTS[name]
        for job in jobs:
            output = str(scratch / f"output{JOBS[job].extension}")
            group_rows = variant.group_rows or inputs.Variant.group_rows
            task = Task(
                files, output, variant.column, variant.cell_size, variant.width, variant.compression, group_rows
            )
            entries = Contest(job, task, rules).run()
            print(report.describe_contest(JOBS[job].about.format(**task._asdict()), facts, entries, rules.runs))
            yield {"job": job, "input": name, **facts, "entries": [asdict(entry) for entry in entries]}


def main():
    options = parse_options()
    sys.stdout.reconfigure(line_buffering=True)
    machine = report.machine(min(options.cores, cores()))
    rules = Rules(
        tools=options.tools,
        runs=options.runs,
        cores=machine["cores"],
        timeout=options.timeout,
        all_recipes=options.all_recipes,
        seqtool_options=options.seqtool_options,
        has_gpu=machine["gpu"] is not None,
    )
    results = {"machine": machine, "contests": []}

    def save():
        if options.json:
            options.json.write_text(json.dumps(results, indent=1) + "\n")

    save()
    print(report.describe_machine(machine))
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=options.work.resolve()) as scratch:
        for contest in contests(options, rules, Path(scratch)):
            results["contests"].append(contest)
            save()
        if "startup" in options.jobs:
            results["startup"] = startup.compare(Path(scratch), options.startup_runs, rules.cores, rules.timeout)
            print(report.describe_startup(results["startup"], options.startup_runs))
            save()
    entries = [entry for contest in results["contests"] for entry in contest["entries"]]
    return any(entry["answer"] == "DIFFERENT" or (entry["failure"] and entry["tool"] in DEVICES) for entry in entries)


if __name__ == "__main__":
    try:
        sys.exit(int(main()))
    except Failed as error:
        sys.exit(f"A start-up run {error}")
