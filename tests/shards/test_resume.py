import json
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import seqtool
from seqtool.engine.runner import Observer
from tests.command_line import wait_until
from tests.shards.folders import PAD, contents, counts, finished, make, manifest, read, start, write
from tests.storage import faults

RESUME = ("in", "-o", "out/", "--resume")


def rewrite_unnoticed(path):
    """Other values, with the same size and time."""
    before = os.stat(path)
    write(path, [[9]])
    assert os.path.getsize(path) == before.st_size
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        lambda: rewrite_unnoticed("in/a.parquet"),
        lambda: os.utime("in/a.parquet", (1, 1)),
        lambda: os.remove("out/a.parquet"),
        lambda: os.truncate("out/a.parquet", 10),
        lambda: os.truncate(min(Path("out/_shards").iterdir()), 30),
    ],
)
def test_only_what_changed_runs_again(host_cli, change):
    write("in/a.parquet", [[1]])
    write("in/b.parquet", [[2]])
    assert counts(host_cli, *PAD, *RESUME) == (2, 0, 0)
    assert counts(host_cli, *PAD, *RESUME, "--threads", 1, "--keep-going") == (0, 2, 0)
    change()
    assert counts(host_cli, *PAD, *RESUME) == (1, 1, 0)
    host_cli(*PAD, "in", "-o", "fresh/")
    assert contents("out") == contents("fresh")


@pytest.mark.parametrize("more", [("--fill", 1), ("--compression", "zstd"), ("then", "reverse"), ("--max-dropped", 1)])
def test_another_chain_runs_again(host_cli, more):
    write("in/a.parquet", [[1]])
    host_cli(*PAD, *RESUME)
    assert counts(host_cli, *PAD, *more, *RESUME) == (1, 0, 0)


@pytest.mark.parametrize(
    ("words", "array"),
    [
        ((*PAD, "--fill", "@f.npy"), 0),
        ((*PAD, "--fill", "x=@f.npy"), 0),
        ((*PAD, "--with", "n=f.npy"), [0]),
        (("gather", "--at", "@f.npy"), [0]),
        (("gather", "--table", "f.npy", "--indices", "x", "--as", "y"), [0, 0, 0]),
    ],
)
def test_a_changed_file_of_the_chain_runs_again(host_cli, words, array):
    write("in/a.parquet", [[1, 2]])
    for step, written in ((0, 1), (0, 0), (1, 1)):
        np.save("f.npy", np.array(array) + step)
        assert counts(host_cli, *words, *RESUME)[0] == written


def test_a_changed_array_of_the_chain_runs_again(host_cli):
    write("in/a.parquet", [[1, 2]])
    chains = [seqtool.Gather(table=np.zeros(3, kind), indices="x", as_="y") for kind in ("f4", "f4", "i4")]
    assert [seqtool.Chain(verb).run("in", "out/", resume=True).shards["written"] for verb in chains] == [1, 0, 1]


def test_version_1_of_a_record_stays_readable_and_a_later_one_is_refused(host_cli):
    write("in/a.parquet", [[1]])
    host_cli(*PAD, *RESUME)
    path = Path("out/_shards/cb8eb0d4cd41f22dddc703d705e2fb67.json")
    stored = json.loads(path.read_text())
    assert list(stored) == [
        "version",
        "input",
        "input_stamp",
        "chain",
        "outputs",
        "rows_in",
        "rows_out",
        "cells_dropped",
        "error",
        "source",
        "answers",
    ]
    path.write_text(json.dumps(stored | {"version": 1, "added later": True}))
    assert counts(host_cli, *PAD, *RESUME) == (0, 1, 0)
    path.write_text(json.dumps(stored | {"version": 2}))
    assert "a later seqtool" in host_cli(*PAD, *RESUME, status=2).stderr


@pytest.mark.parametrize("output", ["out/", "in/"])
def test_a_full_disk_at_any_moment_is_mended_by_resuming(host_cli, output):
    """In place, the step must also never be applied twice."""
    chain = seqtool.Chain.parse("pad --before 1")
    for nth in range(100):
        shutil.rmtree(output, ignore_errors=True)
        write("in/a.parquet", [[1]])
        try:
            with faults.faulty(faults.fail, nth, unnamed_files=True):
                chain.run("in", output)
            break
        except seqtool.RunError:
            chain.run("in", output, resume=True)
            assert read(f"{output}a.parquet") == [[0, 1]]
            assert contents(output).keys() == {"a.parquet", "_manifest.json", "_SUCCESS"}
    assert 8 < nth < 99


def test_the_job_that_completes_an_array_closes_the_folder(host_cli):
    make("in", 4)
    host_cli(*PAD, "in", "-o", "whole/")
    for job in (4, 0, 1, 2, 3):
        assert not os.path.exists("out/_SUCCESS") and not os.path.exists("out/_manifest.json")
        assert counts(host_cli, *PAD, "in", "-o", "out/", "--shard", f"{job}/5")[0] == (job < 4)
    assert contents("out") == contents("whole")
    host_cli("reverse", "in", "-o", "out/", "--shard", "0/2")
    assert not os.path.exists("out/_SUCCESS")


def test_an_array_lists_the_failures_of_all_its_jobs(host_cli):
    write("in/a.parquet", [[1, 2]])
    write("in/b.parquet", [[1]])
    for job, status in ((0, 3), (1, 0)):
        host_cli("pad", "--to", 1, "in", "-o", "out/", "--keep-going", "--shard", f"{job}/2", status=status)
    assert ["error" in shard for shard in manifest()] == [True, False]
    assert not os.path.exists("out/_SUCCESS")


def test_jobs_that_end_at_the_same_moment_close_the_folder(host_cli):
    make("in", 4)
    chain = seqtool.Chain.parse(PAD)
    chain.run("in", "whole/")
    together = threading.Barrier(2, timeout=60)

    class Meeting(Observer):
        """Holds each job back at its last shard, until the other has come as far."""

        def begin_shards(self, count, label):
            self.last_one = threading.Semaphore(count if label else count - 1)

        def end_shard(self):
            if not self.last_one.acquire(blocking=False):
                together.wait()

    for turn in range(5):
        with ThreadPoolExecutor(2) as jobs:
            for job in [jobs.submit(chain.run, "in", f"out{turn}/", shard=(k, 2), observer=Meeting()) for k in (0, 1)]:
                job.result()
        assert contents(f"out{turn}") == contents("whole")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_killed_run_resumes(host_cli, number, status):
    make("in", 150)
    host_cli(*PAD, "in", "-o", "whole/")
    process = start(*PAD, "in", "-o", "out/")
    wait_until(lambda: finished("out") >= 12, process)
    process.send_signal(number)
    assert (process.communicate()[1], process.returncode) == ("", status)
    assert number == signal.SIGKILL or contents("out").items() < contents("whole").items()
    written, skipped, _ = counts(host_cli, *PAD, *RESUME)
    assert written and skipped
    assert contents("out") == contents("whole")
