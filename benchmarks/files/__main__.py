"""Times seqtool and its peers from file to file, as whole processes, each through an fsync of its output.

The input is this machine's Python sources, tokenized, and is in the page cache. Markdown goes to standard output.
A tool's first run on a machine also fills its caches (bytecode, CUDA kernels), so take two runs, or a small one first.
The exit status is 1 if the answers differ or seqtool fails.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.files import inputs, report, startup
from benchmarks.files.command import add_choice, add_shared_options, count, has_fault, rules_of, save
from benchmarks.files.contest import TOOLS, Contest
from benchmarks.files.corpus import Corpus
from benchmarks.files.jobs import JOBS
from benchmarks.files.measure import Failed
from benchmarks.files.task import Task, cores


def parse_options():
    parser = argparse.ArgumentParser("python -m benchmarks.files", description=__doc__)
    add = parser.add_argument
    add_choice(parser, "--jobs", [*JOBS, "startup"], "all")
    add_choice(parser, "--inputs", inputs.VARIANTS, "tokens")
    add_choice(parser, "--tools", TOOLS, "all")
    add("--tokens", type=count, default="200M", metavar="N", help="the input's size, such as 4G (%(default)s)")
    add("--files", type=count, metavar="N", help="the input's files (one for each 250M tokens)")
    add("--startup-runs", type=count, default=21, metavar="N", help="runs for the start-up medians (%(default)s)")
    add_shared_options(parser)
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
            print(report.describe_contest(JOBS[job].about.format(**task._asdict()), facts, entries, rules))
            yield {"job": job, "input": name, **facts, "entries": [asdict(entry) for entry in entries]}


def main():
    options = parse_options()
    sys.stdout.reconfigure(line_buffering=True)
    machine = report.machine(min(options.cores, cores()))
    rules = rules_of(options, machine)
    results = {"machine": machine, "contests": []}
    save(options, results)
    print(report.describe_machine(machine))
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=options.work.resolve()) as scratch:
        for contest in contests(options, rules, Path(scratch)):
            results["contests"].append(contest)
            save(options, results)
        if "startup" in options.jobs:
            results["startup"] = startup.compare(Path(scratch), options.startup_runs, rules.cores, rules.timeout)
            print(report.describe_startup(results["startup"], options.startup_runs))
            save(options, results)
    return has_fault(results["contests"])


if __name__ == "__main__":
    try:
        sys.exit(int(main()))
    except Failed as error:
        sys.exit(f"A start-up run {error}")
