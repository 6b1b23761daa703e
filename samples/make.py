"""Makes the sample files. Run it from the repository's root: python -m samples.make"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from samples import tokenizer

HERE = Path(__file__).parent
ITEMS = 200
FRAME_BANDS = 8
SPARSE_WIDTH = 64


def paragraphs(name):
    return (HERE / "text" / name).read_text(encoding="utf-8").strip().split("\n\n")


def text_tables(gpt2):
    def tokens(texts):
        return pa.array(tokenizer.bare_ids(gpt2, texts), pa.list_(pa.int32()))

    documents = paragraphs("docs.txt")
    prompts, completions = zip(*(pair.split("\n") for pair in paragraphs("chat.txt")), strict=True)
    return {
        "docs": pa.table({"text": documents, "input_ids": tokens(documents)}),
        "chat": pa.table({"prompt": tokens(f"{prompt}\n" for prompt in prompts), "completion": tokens(completions)}),
    }


def lists(lengths, values):
    return pa.ListArray.from_arrays(np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32), values)


def history(random):
    lengths = np.minimum(random.lognormal(3.0, 1.0, 48), 150).astype(int)
    lengths[5] = 0
    cells = lengths.sum()
    popularity = 1 / np.arange(1, ITEMS)
    # Item 0 is left free for padding.
    items = random.choice(np.arange(1, ITEMS, dtype=np.int32), cells, p=popularity / popularity.sum())
    times = np.concatenate([1_700_000_000 + np.cumsum(random.integers(60, 200_000, length)) for length in lengths])
    return {
        "user": np.arange(len(lengths), dtype=np.int64),
        "item": lists(lengths, items),
        "time": lists(lengths, times),
        "rating": lists(lengths, random.integers(1, 6, cells).astype(np.float32)),
    }


def ratings_log():
    """Return the events of `history` as the text of a CSV file, in the order of time."""
    users = pa.table(history(np.random.default_rng(0))).to_pylist()
    events = [
        (*event, row["user"]) for row in users for event in zip(row["time"], row["item"], row["rating"], strict=True)
    ]
    lines = [f"{user},{item},{rating:g},{time}" for time, item, rating, user in sorted(events)]
    return "\n".join(["user,item,rating,time", *lines, ""])


def audio(random):
    lengths = random.integers(20, 120, 12)
    # A band of energy that drifts up and down, over noise.
    peak = (1 + np.sin(np.arange(lengths.sum()) / 9)) * (FRAME_BANDS - 1) / 2
    energy = np.exp(-((np.arange(FRAME_BANDS) - peak[:, None]) ** 2))
    values = (energy + random.normal(0, 0.05, energy.shape)).astype(np.float32)
    return {
        "clip": np.arange(len(lengths), dtype=np.int64),
        "frames": lists(lengths, pa.FixedSizeListArray.from_arrays(values.ravel(), FRAME_BANDS)),
    }


def sparse(random):
    lengths = random.poisson(5, 40)
    lengths[3] = 0
    indices = np.concatenate([np.sort(random.choice(SPARSE_WIDTH, length, replace=False)) for length in lengths])
    return {
        "index": lists(lengths, indices.astype(np.int32)),
        "value": lists(lengths, random.uniform(0.1, 1, lengths.sum()).astype(np.float32)),
    }


def events(random):
    lengths = random.poisson(4, 200)
    cells = lengths.sum()
    return {
        "event": np.arange(len(lengths), dtype=np.int64),
        "pt": lists(lengths, (5 + random.exponential(25, cells)).astype(np.float32)),
        "eta": lists(lengths, random.normal(0, 1.6, cells).astype(np.float32)),
        "phi": lists(lengths, random.uniform(-np.pi, np.pi, cells).astype(np.float32)),
        "charge": lists(lengths, random.choice(np.array([-1, 1], np.int8), cells)),
    }


def series(random):
    """Hourly readings with a daily cycle. A twentieth are missing, and so are the first two."""
    lengths = random.integers(100, 400, 6)
    hours = np.arange(lengths.sum())
    load = (500 + 80 * np.sin(hours * np.pi / 12) + random.normal(0, 10, len(hours))).astype(np.float32)
    is_missing = (random.random(len(hours)) < 0.05) | (hours < 2)
    return {"meter": np.arange(len(lengths), dtype=np.int64), "load": lists(lengths, pa.array(load, mask=is_missing))}


def synthetic_tables():
    return {
        make.__name__: pa.table(make(np.random.default_rng(0))) for make in (history, audio, sparse, events, series)
    }


def item_embeddings():
    table = np.random.default_rng(0).normal(0, 1, (ITEMS, 8)).astype(np.float32)
    table[0] = 0
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", help="GPT-2's tokenizer.json (default: download it)")
    gpt2 = tokenizer.load(parser.parse_args().tokenizer or tokenizer.download(tokenizer.GPT2))
    for name, table in (text_tables(gpt2) | synthetic_tables()).items():
        pq.write_table(table, HERE / f"{name}.parquet")
    np.save(HERE / "item_embeddings.npy", item_embeddings())
    (HERE / "ratings.csv").write_text(ratings_log())


if __name__ == "__main__":
    main()
