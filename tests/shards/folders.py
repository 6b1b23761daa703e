"""Makes folders of shards, and compares what runs leave."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.command_line import SEQTOOL

PAD = ("pad", "--to", "8", "--overflow", "truncate")


def write(path, rows, **more):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"x": pa.array(rows, pa.list_(pa.int32())), **more}), path)


def read(path):
    return pq.read_table(path, partitioning=None)["x"].to_pylist()


def make(folder, count, rows=20):
    random = np.random.default_rng(0)
    for index in range(count):
        offsets = np.concatenate([[0], np.cumsum(random.integers(0, 12, rows))]).astype(np.int32)
        values = random.integers(1, 50_000, offsets[-1], np.int32)
        write(f"{folder}/{index % 2}/{index:03}.parquet", pa.ListArray.from_arrays(offsets, values))


def contents(folder):
    """Every file but the records, which hold the times of writing. A temporary file would show here."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.parent.name != "_shards")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def manifest(folder="out"):
    return json.loads(Path(folder, "_manifest.json").read_text())["shards"]


def counts(cli, *words, status=0):
    """How many shards the command wrote, skipped and failed."""
    cli(*words, "--report", "report.json", status=status)
    return tuple(json.loads(Path("report.json").read_text())["shards"].values())


def start(*words):
    command = [*SEQTOOL, *map(str, words)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)


def finished(folder):
    return len(list(Path(folder).glob("_shards/*.json")))
