"""Between reading and writing, cells stay on the GPU: the input goes up once, and only the output comes down."""

import collections
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from benchmarks.jobs.jobs import JOBS
from benchmarks.jobs.task import Task
from seqtool.devices import choose
from tests.conftest import ROOT, on_gpus, run_in_process
from tests.recipes_page import SECTIONS, commands

pytestmark = on_gpus

# For 64-bit offsets, statuses, row numbers and what else steers the kernels. A second trip of the cells would make 2.
ALLOWANCE, SPARE_BYTES = 1.7, 1024
# `group` may keep its rows on the host, so their keys and places make one trip more.
GROUPING_BYTES = 40 * csv.read_csv(ROOT / "samples" / "ratings.csv").num_rows
# The host clusters and splits by each document's sketch and digests.
SKETCH_BYTES, WEB_DOCUMENTS = 448, 38
TEXT_INPUTS = {"pretrain": "samples/web", "finetune": "samples/chats.json"}


@pytest.fixture
def crossed(device, tmp_path, monkeypatch):
    """The bytes that go `up` to the GPU, and come `down` from it."""
    counts, gpu_class = collections.Counter(), type(choose.start_gpu("cuda", None).result())
    put, get = gpu_class.put, gpu_class.get

    def counted_put(gpu, array):
        counts["up"] += array.nbytes if isinstance(array, np.ndarray) else 0
        return put(gpu, array)

    def counted_get(gpu, array):
        counts["down"] += 0 if isinstance(array, np.ndarray) else array.nbytes
        return get(gpu, array)

    monkeypatch.setattr(gpu_class, "put", counted_put)
    monkeypatch.setattr(gpu_class, "get", counted_get)
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    return counts


def decoded_bytes(path):
    if path.is_dir():
        return sum(map(decoded_bytes, path.iterdir()))
    read = {".parquet": pq.read_table, ".csv": csv.read_csv}.get(path.suffix)
    return read(path).nbytes if read else path.stat().st_size


def run_counted(cli, crossed, words):
    """Return the decoded bytes of what the command reads, and of what it writes."""
    Path("out").mkdir(exist_ok=True)
    read, before = sum(decoded_bytes(Path(word)) for word in words if Path(word).exists()), decoded_bytes(Path("out"))
    crossed.clear()
    cli(*words)
    return read, decoded_bytes(Path("out")) - before


def assert_crosses_once(crossed, read, written, spare=SPARE_BYTES):
    assert 0 < crossed["up"] <= ALLOWANCE * read + spare
    assert 0 < crossed["down"] <= ALLOWANCE * written + spare


def job_words(job, source):
    task = Task(source, [], "out", f"out/{JOBS[job].output}", 0, "samples/model", "evals.parquet")
    return JOBS[job].words(task)


@pytest.mark.parametrize("section", [title for title in SECTIONS if any("then" in words for words in commands(title))])
def test_recipes(cli, crossed, section):
    for words in commands(section):
        spare = GROUPING_BYTES if "group" in words else SPARE_BYTES
        assert_crosses_once(crossed, *run_counted(cli, crossed, words), spare)


def test_speech_job(cli, crossed):
    run_in_process(*shlex.split("set 'f=abs(frames) + 1' samples/audio.parquet --keep f -o clips.parquet"))
    assert_crosses_once(crossed, *run_counted(cli, crossed, job_words("speech", "clips.parquet")))


def test_log_job(cli, crossed):
    """The user, the time and the item's id go up. The user and the row's number come down, to find the groups."""
    rows, random = 20_000, np.random.default_rng(0)
    log = {"user": random.integers(20, size=rows), "item": random.integers(50, size=rows), "time": np.arange(rows)}
    csv.write_csv(pa.table(log), "log.csv")
    _, written = run_counted(cli, crossed, job_words("recommend", "log.csv"))
    # The last byte of each row is for what steers the kernels. The row numbers go up too.
    assert 20 * rows <= crossed["up"] <= (20 + 8 + 1) * rows
    assert 0 < crossed["down"] <= (16 + 1) * rows + written


@pytest.mark.parametrize("job", TEXT_INPUTS)
def test_text_jobs(cli, crossed, job):
    """Their ids are made on the host as int32, which is at most twice as wide as they are written."""
    run_in_process(*shlex.split("tokenize --tokenizer samples/model samples/evals.jsonl -o evals.parquet"))
    _, written = run_counted(cli, crossed, job_words(job, TEXT_INPUTS[job]))
    sketches = SKETCH_BYTES * WEB_DOCUMENTS if job == "pretrain" else 0
    assert crossed["up"] <= ALLOWANCE * 2 * written
    assert 0 < crossed["down"] <= written + sketches + SPARE_BYTES
