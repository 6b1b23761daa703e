"""Only a few shards use the GPU at once, and all of them get their turn."""

import threading
import time

import pytest

from seqtool.datasets.file_input import FileInput
from seqtool.devices import offload
from seqtool.shards import pace
from tests.conftest import on_gpus
from tests.shards.folders import counts, make, write

pytestmark = on_gpus
# Each shard is read twice.
PAD = ("pad", "--to", "longest")
OPTIONS = ("--threads", 2, "--memory", "4G")


@pytest.fixture(autouse=True)
def small_shards_take_turns(monkeypatch):
    monkeypatch.setattr(offload, "SMALLEST_BATCH", 0)
    monkeypatch.setattr(offload, "JOBS", 2)


def test_no_more_shards_read_at_once_than_batches_are_sized_for(cli, monkeypatch):
    monkeypatch.setattr(pace, "TINY_BYTES", 0)
    read, reading, seen, met = FileInput.chunks, [], [], threading.Event()

    def watched(*arguments):
        reading.append(None)
        seen.append(len(reading))
        if len(reading) > 1:
            met.set()
        met.wait(30)
        # Room for a third to come in, if nothing held it back.
        time.sleep(0.02)
        reading.pop()
        yield from read(*arguments)

    monkeypatch.setattr(FileInput, "chunks", watched)
    make("in", 8)
    cli(*PAD, "in", "-o", "out/", *OPTIONS)
    assert (len(seen), max(seen)) == (16, 2)


def test_turns_of_tiny_shards_and_failures_hold_nobody_up(cli, monkeypatch):
    monkeypatch.setattr(pace, "TINY_BYTES", 10_000)
    make("in", 12)
    # Too large to wait for the tiny ones' turn, so these hold the GPU's while the others ask for it.
    for index in range(3):
        write(f"in/0/{index}-large.parquet", [[row] for row in range(9000)])
        write(f"in/0/{index}-bad.parquet", [[1] * 20])
    words = ("pad", "--to", 16, "in", "--keep-going", *OPTIONS)
    assert counts(cli, *words, "-o", "out/", status=3) == (15, 0, 3)
