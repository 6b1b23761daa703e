"""Real text and its tokens: this machine's Python sources, a row for each top-level definition."""

import functools
import multiprocessing
import os
import random
import re
import sysconfig
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.files.task import cores
from samples import tokenizer

# Two blank lines before an unindented line are how Python sets its definitions apart.
DEFINITION_START = re.compile(r"(?<=\n\n\n)(?=\S)")
# Larger files are mostly generated tables.
LARGEST_FILE = 500_000
FILES_PER_BATCH = 16


def lists(lengths, values):
    return pa.ListArray.from_arrays(np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32), values)


def source_files():
    """In a seeded random order, so that a small corpus is as mixed as a large one."""
    found = {
        os.path.join(folder, name)
        for root in {sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")}
        for folder, _, names in os.walk(root)
        for name in names
        if name.endswith(".py")
    }
    return random.Random(0).sample(sorted(found), len(found))


def documents(path):
    try:
        if os.path.getsize(path) > LARGEST_FILE:
            return []
        return [text for text in DEFINITION_START.split(Path(path).read_text(encoding="utf-8")) if text]
    except (OSError, UnicodeDecodeError):
        return []


@functools.cache
def worker_tokenizer(path):
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    return tokenizer.load(path)


def tokenize(tokenizer_path, paths):
    texts = [text for path in paths for text in documents(path)]
    rows = tokenizer.bare_ids(worker_tokenizer(tokenizer_path), texts)
    values = np.concatenate([np.empty(0, np.int32), *(np.array(row, np.int32) for row in rows)])
    return texts, [len(row) for row in rows], values


def build(tokenizer_path, tokens):
    files = source_files()
    batches = [files[start : start + FILES_PER_BATCH] for start in range(0, len(files), FILES_PER_BATCH)]
    texts, lengths, values = [], [], []
    # A multiprocessing.Pool can hang when it is ended while its workers send results, or when one of them dies.
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn")) as pool:
        for more_texts, more_lengths, more_values in pool.map(functools.partial(tokenize, tokenizer_path), batches):
            texts += more_texts
            lengths += more_lengths
            values.append(more_values)
            tokens -= len(more_values)
            if tokens <= 0:
                break
        pool.shutdown(cancel_futures=True)
    return pa.table({"text": texts, "input_ids": lists(lengths, np.concatenate(values))})


class Corpus:
    """About `tokens` tokens, or as many as the machine's sources give, made on first use and kept in `work`."""

    def __init__(self, work, tokenizer_path, tokens):
        self.tokenizer_path = str(tokenizer_path or tokenizer.download(tokenizer.GPT2))
        self.tokens = tokens
        self.name = f"{zlib.crc32(Path(self.tokenizer_path).read_bytes()):08x}-{tokens}"
        self.path = work / f"corpus-{self.name}.arrow"

    def table(self):
        if not self.path.exists():
            table, partial = build(self.tokenizer_path, self.tokens), self.path.with_suffix(".partial")
            with pa.ipc.new_file(partial, table.schema) as writer:
                writer.write_table(table)
            partial.rename(self.path)
        return pa.ipc.open_file(pa.memory_map(str(self.path))).read_all()
