"""The inputs: real documents, renumbered until there are enough distinct ones, and a seeded log of events."""

import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.files.corpus import lists
from benchmarks.files.inputs import split
from benchmarks.files.task import cores, sync

DOCUMENTS_A_GROUP, EVENTS_A_GROUP = 2000, 1_000_000
VOCABULARY = 50_257
COPIED_SHARE = 0.1
# Of a near copy's cells. It leaves a Jaccard similarity of 0.95 between the 5-grams.
CHANGED_SHARE = 0.005
EVENTS_A_USER, ITEMS = 100, 100_000
# The inputs of events, with their files' extensions.
LOGS = {"events": "parquet", "log": "csv"}


def documents(corpus, tokens, part, changed_share=0.0):
    """Yield row groups of the corpus's rows, of which a tenth copy another. Each group shifts the ids by its own."""
    random = np.random.default_rng(part)
    table = corpus.select(["input_ids"])
    while tokens > 0:
        rows = random.choice(len(table), min(len(table), DOCUMENTS_A_GROUP), replace=False)
        is_copy = random.random(len(rows)) < COPIED_SHARE
        rows[is_copy] = random.choice(rows[~is_copy], is_copy.sum())
        lengths, values = split(table.take(rows))
        values = (values + np.int32(random.integers(VOCABULARY))) % np.int32(VOCABULARY)
        if changed_share:
            copied = np.flatnonzero(np.repeat(is_copy, lengths))
            changed = random.choice(copied, round(changed_share * len(copied)))
            values[changed] = random.integers(VOCABULARY, size=len(changed))
        tokens -= len(values)
        yield pa.table({"input_ids": lists(lengths, values)}), len(values)


def events(count, total, part):
    """Yield row groups of ratings in no order. Few users and items have many, and no two have the same time."""
    random = np.random.default_rng(part)
    for first in range(0, count, EVENTS_A_GROUP):
        rows = min(EVENTS_A_GROUP, count - first)
        numbers = np.arange(first, first + rows) + part * count
        columns = {
            "user": (random.random(rows) ** 2 * (total / EVENTS_A_USER)).astype(np.int64),
            "item": (random.random(rows, np.float32) ** 4 * ITEMS).astype(np.int32),
            "rating": random.integers(1, 11, rows, np.int8) * np.float32(0.5),
            # An odd factor permutes the numbers below a power of two.
            "time": 1_000_000_000 + (numbers * 0x2545F491 & (1 << 30) - 1),
        }
        yield pa.table(columns), rows


def prepare(work, name, size, corpus):
    """The input's files, and facts about them. It is written unless `work` has it already."""
    folder, files = work / f"input-{name}-{size}", cores()
    facts, extension = folder / "_facts.json", LOGS.get(name, "parquet")
    open_writer = pyarrow.csv.CSVWriter if extension == "csv" else pq.ParquetWriter

    def write_file(part):
        share = math.ceil(size / files)
        groups = events(share, size, part) if table is None else documents(table, share, part, changed_share)
        path, writer, totals = folder / f"part-{part:04}.{extension}", None, np.zeros(3, np.int64)
        for group, values in groups:
            writer = writer or open_writer(path, group.schema)
            writer.write_table(group)
            totals += len(group), values, group.nbytes
        writer.close()
        sync(path)
        return [*totals, path.stat().st_size]

    if not facts.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        table, changed_share = None if name in LOGS else corpus().table(), CHANGED_SHARE * (name == "near-copies")
        with ThreadPoolExecutor(files) as pool:
            totals = np.sum(list(pool.map(write_file, range(files))), axis=0).tolist()
        group_rows = EVENTS_A_GROUP if table is None else DOCUMENTS_A_GROUP
        names = ("rows", "values", "decoded_bytes", "bytes", "group_rows")
        facts.write_text(json.dumps(dict(zip(names, [*totals, group_rows], strict=True))))
    return sorted(map(str, folder.glob(f"*.{extension}"))), json.loads(facts.read_text())
