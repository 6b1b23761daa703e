"""The inputs: variants of the corpus, repeated in shuffled order up to a size, and written by pyarrow."""

import json
import math
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.files.corpus import lists
from benchmarks.files.task import cores, sync

# pyarrow writes a file on one thread, so a large input is several files, written side by side.
TOKENS_PER_FILE = 250_000_000
FRAME_BANDS = 80
LARGE_VOCABULARY = 128_256


def lengths_of(column):
    return pc.list_value_length(column).to_numpy()


def split(corpus):
    column = corpus["input_ids"].chunk(0)
    return lengths_of(column), column.values.to_numpy()


def tokens_alone(corpus):
    return corpus.select(["input_ids"])


def spread_ids(corpus):
    lengths, values = split(corpus)
    new_ids = np.random.default_rng(0).permutation(max(LARGE_VOCABULARY, values.max() + 1)).astype(np.int32)
    return pa.table({"input_ids": lists(lengths, new_ids[values])})


def labels(corpus):
    lengths, values = split(corpus)
    runs = np.stack([lengths // 3, lengths - lengths // 3], axis=1).ravel()
    is_prompt = np.repeat(np.tile([True, False], len(lengths)), runs)
    return pa.table({"labels": lists(lengths, np.where(is_prompt, np.int32(-100), values))})


def frames(corpus):
    lengths, _ = split(corpus)
    lengths = lengths[: max(1, len(lengths) // FRAME_BANDS)]
    values = np.random.default_rng(0).standard_normal(lengths.sum() * FRAME_BANDS, np.float32)
    return pa.table({"frames": lists(lengths, pa.FixedSizeListArray.from_arrays(values, FRAME_BANDS))})


def short_rows(corpus):
    _, values = split(corpus)
    lengths = np.random.default_rng(0).poisson(8, len(values) // 8)
    return pa.table({"input_ids": lists(lengths[np.cumsum(lengths) <= len(values)], values)})


@dataclass(frozen=True)
class Variant:
    about: str
    derive: Callable[[pa.Table], pa.Table] = tokens_alone
    column: str = "input_ids"
    cell_size: int | None = None
    width: int = 1024
    # None leaves it to pyarrow.
    group_rows: int | None = 2000
    compression: str = "snappy"


VARIANTS = {
    "tokens": Variant("int32 tokens"),
    "default-groups": Variant("int32 tokens in pyarrow's default row groups", group_rows=None),
    "vocab-128k": Variant("the tokens, renumbered at random over a vocabulary of 128,256", spread_ids),
    "labels": Variant("the tokens, with -100 on the first third of each row", labels, column="labels"),
    "zstd": Variant("int32 tokens, with zstd in and out", compression="zstd"),
    "frames": Variant("random frames of 80 float32", frames, column="frames", cell_size=FRAME_BANDS, group_rows=50),
    "short-rows": Variant("the tokens, cut into rows of 8 on average", short_rows, width=16, group_rows=200_000),
    "with-text": Variant("int32 tokens beside their text", lambda corpus: corpus),
}


def shuffled_rows(sizes, tokens, seed):
    """Row numbers whose sizes add up to `tokens`, or just over. No row returns before all have been used."""
    random = np.random.default_rng(seed)
    rows = np.concatenate([random.permutation(len(sizes)) for _ in range(math.ceil(tokens / sizes.sum()))])
    return rows[: np.searchsorted(np.cumsum(sizes[rows]), tokens) + 1]


def write(folder, variant, table, tokens, files):
    lengths = lengths_of(table[variant.column])
    sizes = lengths.astype(np.int64) * (variant.cell_size or 1)

    def write_file(number):
        rows = shuffled_rows(sizes, math.ceil(tokens / files), seed=number)
        path = folder / f"part-{number:04}.parquet"
        step = variant.group_rows or len(rows)
        with pq.ParquetWriter(path, table.schema, compression=variant.compression) as writer:
            for start in range(0, len(rows), step):
                writer.write_table(table.take(rows[start : start + step]))
        sync(path)
        return len(rows), int(sizes[rows].sum()), path.stat().st_size

    with ThreadPoolExecutor(cores()) as pool:
        rows, values, size = map(sum, zip(*pool.map(write_file, range(files)), strict=True))
    return {
        "about": variant.about,
        "values": values,
        "rows": rows,
        "median_length": int(np.median(lengths)),
        "distinct_rows": min(rows, len(table)),
        "files": files,
        "bytes": size,
        "group_rows": variant.group_rows,
        "compression": variant.compression,
    }


def prepare(work, name, corpus, tokens, files=None, variants=VARIANTS):
    """The input's files, and facts about them. It is written unless `work` has it already."""
    files = files or math.ceil(tokens / TOKENS_PER_FILE)
    folder = work / f"input-{name}-{tokens}-{files}-{corpus.name}"
    facts = folder / "_facts.json"
    if not facts.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        variant = variants[name]
        facts.write_text(json.dumps(write(folder, variant, variant.derive(corpus.table()), tokens, files)))
    return sorted(map(str, folder.glob("*.parquet"))), json.loads(facts.read_text())
