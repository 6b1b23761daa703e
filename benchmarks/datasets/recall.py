"""Reports the recall and the false removals of dedup --near against exact Jaccard similarity, on real documents.

A tenth of the documents also get a copy in which a stretch of up to half is another's. Markdown goes to standard
output. The exit status is 1 if a promise is broken.
"""

import argparse
import math
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.datasets.task import NGRAM
from benchmarks.files.command import count
from benchmarks.files.corpus import Corpus
from seqtool import Chain

THRESHOLDS = (0.5, 0.7, 0.8, 0.9)
SURE_ABOVE, NEVER_BELOW = 0.1, 0.15
# For the rounding of sums such as 0.7 + 0.1.
SLACK = 1e-9


def with_edited_copies(rows):
    random, copies = np.random.default_rng(0), []
    for own, other in random.integers(len(rows), size=(len(rows) // 10, 2)):
        row = rows[own]
        size = int(len(row) * random.random() ** 2 / 2)
        start = random.integers(len(row) - size + 1)
        copies.append(row[:start] + rows[other][:size] + row[start + size :])
    return rows + copies


def similar_pairs(rows, least):
    """Return every pair with at least this similarity, with it. Such a pair shares one of each row's rarest N-grams."""
    sets = [set(zip(*(row[at:] for at in range(NGRAM)), strict=False)) or {tuple(row)} for row in rows]
    counts = Counter(ngram for own in sets for ngram in own)
    ranks = {ngram: rank for rank, ngram in enumerate(sorted(counts, key=counts.get))}
    sets = [{ranks[ngram] for ngram in own} for own in sets]
    having, pairs = defaultdict(list), []
    for row, own in enumerate(sets):
        rarest = sorted(own)[: len(own) - math.ceil(least * len(own) - SLACK) + 1]
        for other in {other for ngram in rarest for other in having[ngram]}:
            sizes = len(own), len(sets[other])
            shared = len(own & sets[other]) if min(sizes) >= least * max(sizes) - SLACK else 0
            if (similarity := shared / (sum(sizes) - shared)) >= least - SLACK:
                pairs.append((other, row, similarity))
        for ngram in rarest:
            having[ngram].append(row)
    return pairs


def first_rows(rows, pairs):
    """Return the first row of each row's cluster, where the pairs connect rows."""
    firsts = list(range(rows))

    def first_of(row):
        while firsts[row] != row:
            row = firsts[row]
        return row

    for pair in pairs:
        earlier, later = sorted(map(first_of, pair))
        firsts[later] = earlier
    return np.array([first_of(row) for row in range(rows)])


def judged(table, pairs, threshold, device):
    """Return a line of the report, and whether the promises hold."""
    chain = Chain.parse(f"dedup --near {threshold} --ngram {NGRAM} --cluster-as first")
    firsts, numbers = chain(table, device=device)["first"].to_numpy(), np.arange(len(table))

    def pairs_from(least):
        return [(one, other) for one, other, similarity in pairs if similarity >= least - SLACK]

    def joined_from(least):
        return [(one, other) for one, other in pairs_from(least) if firsts[one] == firsts[other]]

    # A removal is false if no chain of such pairs in its cluster leads to the row that stays.
    false = [np.sum(first_rows(len(table), joined_from(threshold - gap)) != firsts) for gap in (0, NEVER_BELOW)]
    recalls = [(len(joined_from(threshold + gap)), len(pairs_from(threshold + gap))) for gap in (SURE_ABOVE, 0)]
    removed = [np.sum(each != numbers) for each in (firsts, first_rows(len(table), pairs_from(threshold)))]
    shares = [f"{found:,} of {total:,}" for found, total in recalls]
    cells = [threshold, *shares, *(f"{number:,}" for number in (*removed, *false))]
    return f"| {' | '.join(map(str, cells))} |", recalls[0][0] >= 0.99 * recalls[0][1] and not false[1]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.datasets.recall", description=__doc__)
    parser.add_argument("--tokens", type=count, default="5M", metavar="N", help="of the documents (%(default)s)")
    parser.add_argument("--tokenizer", type=Path, metavar="FILE", help="a tokenizer.json (GPT-2's, downloaded)")
    parser.add_argument("--work", type=Path, default="out/benchmark", metavar="DIR", help="keeps the documents")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    rows = with_edited_copies(Corpus(options.work, options.tokenizer, options.tokens).table()["input_ids"].to_pylist())
    pairs, table = similar_pairs(rows, min(THRESHOLDS) - NEVER_BELOW), pa.table({"input_ids": rows})
    lines, verdicts = zip(*(judged(table, pairs, threshold, options.device) for threshold in THRESHOLDS), strict=True)
    found = f"Pairs found from J + {SURE_ABOVE} | From J | Rows removed | By exact Jaccard"
    print(f"{len(rows):,} documents with {sum(map(len, rows)):,} tokens, in {NGRAM}-grams.\n")
    print(
        f"| J | {found} | Removed through a pair below J | Below J - {NEVER_BELOW} |",
        "|---" * 7 + "|",
        *lines,
        sep="\n",
    )
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(int(main()))
