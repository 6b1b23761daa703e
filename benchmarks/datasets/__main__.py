"""Times steps over the whole dataset with seqtool and its peers, as whole processes, through an fsync of the output.

The inputs are in the page cache. seqtool runs each job again with --memory and --device-memory a tenth of the decoded
input. Markdown goes to standard output. The exit status is 1 if the answers differ or seqtool fails.
"""

import argparse
import dataclasses
import sys
from typing import NamedTuple

import pyarrow.parquet as pq

from benchmarks.datasets import answers, inputs, peers
from benchmarks.datasets.task import NGRAM, SIMILARITY, Task
from benchmarks.files import report
from benchmarks.files.command import add_choice, add_shared_options, count, run_contests
from benchmarks.files.contest import DEVICES, Contest
from benchmarks.files.corpus import Corpus

TIGHT = "a tenth of the memory"
# Two estimates of similarity disagree on some pairs. They must keep the same number of rows to within this share.
NEAR_TOLERANCE = 0.02


class Job(NamedTuple):
    steps: str
    input: str


JOBS = {
    "csv": Job("convert", "log"),
    "shuffle": Job("shuffle", "copies"),
    "group": Job("group --by user --order-by time", "events"),
    "dedup": Job("dedup", "copies"),
    "near": Job(f"dedup --near {SIMILARITY} --ngram {NGRAM}", "near-copies"),
}


class DatasetContest(Contest):
    peers = peers

    def __init__(self, job, task, rules, tight_bytes):
        super().__init__(job, task, rules)
        self.tight_bytes = tight_bytes

    def seqtool_words(self):
        return [*JOBS[self.job].steps.split(), *self.task.files, "-o", self.task.output]

    def entries(self):
        entries = super().entries()
        own = [entry for entry in entries if entry.tool in DEVICES and self.tight_bytes]
        return entries + [dataclasses.replace(entry, recipe=TIGHT, runs=[]) for entry in own]

    def arguments(self, entry):
        budgets = ["--memory", str(self.tight_bytes), "--device-memory", str(self.tight_bytes)]
        return super().arguments(entry) + budgets * (entry.recipe == TIGHT)

    def answer_of(self, path):
        return answers.fingerprint(path)

    def check(self, entry):
        super().check(entry)
        if entry.tool == "rensa" and entry.answer == "DIFFERENT":
            ((wanted, _),) = self.reference_answer.values()
            excess = pq.read_metadata(self.output).num_rows / wanted - 1
            entry.answer = f"{excess:+.1%} rows" if abs(excess) <= NEAR_TOLERANCE else "DIFFERENT"


def parse_options():
    parser = argparse.ArgumentParser("python -m benchmarks.datasets", description=__doc__)
    add_choice(parser, "--jobs", JOBS, "all")
    add_choice(parser, "--tools", [*DEVICES, *peers.RECIPES, "floor"], ",".join(["cpu", *peers.RECIPES, "floor"]))
    parser.add_argument("--tokens", type=count, default="200M", metavar="N", help="of the documents (%(default)s)")
    parser.add_argument("--events", type=count, default="20M", metavar="N", help="of the log (%(default)s)")
    parser.add_argument("--no-tight", action="store_true", help="leave out the runs with a tenth of the memory")
    add_shared_options(parser)
    return parser.parse_args()


def contest(name, options, rules, scratch):
    job, work = JOBS[name], scratch.parent
    size = options.events if job.input in inputs.LOGS else options.tokens
    tokens = min(size, options.corpus_tokens)
    files, facts = inputs.prepare(work, job.input, size, lambda: Corpus(work, options.tokenizer, tokens))
    task = Task(files, str(scratch / "out.parquet"), facts["group_rows"])
    entries = DatasetContest(name, task, rules, 0 if options.no_tight else facts["decoded_bytes"] // 10).run()
    amounts = f"{facts['values']:,} values in {facts['rows']:,} rows, {report.mebibytes(facts['bytes'])} MiB"
    print(f"### `{job.steps}`\n\n{amounts}. {report.describe_runs(rules)}\n")
    print(report.results_table(entries))
    return {"job": name, **facts, "entries": [dataclasses.asdict(entry) for entry in entries]}


if __name__ == "__main__":
    sys.exit(int(run_contests(parse_options(), peers.RECIPES, contest)))
