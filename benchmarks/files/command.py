"""What the commands of the whole-process benchmarks share: options, rules and the verdict."""

import argparse
import json
import shlex
import sys
import tempfile
from pathlib import Path

from benchmarks.files import report
from benchmarks.files.contest import DEVICES, Rules
from benchmarks.files.task import cores

SUFFIXES = {"k": 10**3, "m": 10**6, "g": 10**9}


def count(word):
    scale = SUFFIXES.get(word[-1:].lower())
    number = int(float(word[:-1]) * scale) if scale else int(word)
    if number < 1:
        raise ValueError(word)
    return number


def add_choice(parser, option, known, default):
    def names(word):
        chosen = list(known) if word == "all" else word.split(",")
        if unknown := [name for name in chosen if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return chosen

    about = f"all, or of {', '.join(known)} (%(default)s)"
    parser.add_argument(option, type=names, default=default, metavar="A,B", help=about)


def add_shared_options(parser):
    add = parser.add_argument
    add("--corpus-tokens", type=count, default="50M", metavar="N", help="the most to tokenize (%(default)s)")
    add("--tokenizer", type=Path, metavar="FILE", help="a tokenizer.json (GPT-2's, downloaded)")
    add("--runs", type=count, default=3, metavar="N", help="runs of each tool; the fastest counts (%(default)s)")
    add("--peer-runs", type=count, metavar="N", help="fewer runs of the peers and the floor, where time is short")
    add("--cores", type=count, default=cores(), metavar="N", help="cores for each timed process (all)")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="stops a longer run (%(default)s)")
    add("--all-recipes", action="store_true", help="also run the peers' slower recipes")
    add("--seqtool-options", type=shlex.split, default="", metavar="WORDS", help="more options for seqtool")
    add("--work", type=Path, default="out/benchmark", metavar="DIR", help="keeps inputs, takes outputs (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="also write every run's figures here")


def rules_of(options, machine):
    return Rules(
        tools=options.tools,
        runs=options.runs,
        peer_runs=min(options.peer_runs or options.runs, options.runs),
        cores=machine["cores"],
        timeout=options.timeout,
        all_recipes=options.all_recipes,
        seqtool_options=options.seqtool_options,
        has_gpu=machine["gpu"] is not None,
    )


def save(options, results):
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")


def has_fault(contests):
    entries = [entry for contest in contests for entry in contest["entries"]]
    return any(entry["answer"] == "DIFFERENT" or (entry["failure"] and entry["tool"] in DEVICES) for entry in entries)


def run_contests(options, packages, contest):
    """Runs `contest` for each job in a scratch folder, and returns whether any had a fault."""
    sys.stdout.reconfigure(line_buffering=True)
    machine = report.machine(min(options.cores, cores()), packages)
    results = {"machine": machine, "contests": []}
    print(report.describe_machine(machine))
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=options.work.resolve()) as scratch:
        for name in options.jobs:
            results["contests"].append(contest(name, options, rules_of(options, machine), Path(scratch)))
            save(options, results)
    return has_fault(results["contests"])
