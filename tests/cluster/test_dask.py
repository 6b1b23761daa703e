"""Runs that span a real local cluster."""

import os
import signal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.cluster.runs import make_input, on_workers, result_of
from tests.command_line import wait_until
from tests.shards.folders import start
from tests.shards.test_cluster import family, has_ended
from tests.shards.test_whole_input import rows_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("distributed")]

CHAIN = (
    "filter --where len(x)>1 then mix --by text --weights {} then set id=row() then sort --by key then pad --to longest"
)
CHAIN = CHAIN.format(",".join(f"t{number}=1" for number in range(13)))
# Tiny chunks make the tasks last long enough to be interrupted.
SLOWLY = ("--chunk-rows", 100, "--device", "cpu")


@pytest.fixture
def large_input(host_cli):
    make_input((9000, 7000, 8000))


def spilled():
    return [path for path in Path("spill").glob("*/*") if path.name != "owner"]


def has_a_spilled_file_open(member):
    return any("/spill/" in file.path and not file.path.endswith("owner") for file in member.open_files())


def test_a_killed_worker_changes_nothing(host_cli, large_input):
    host_cli(*CHAIN.split(), "in", "-o", "one.parquet")
    process = start(*CHAIN.split(), "in", "-o", "out.parquet", *on_workers(), *SLOWLY)
    wait_until(lambda: len(spilled()) >= 4, process)
    busy = []
    wait_until(lambda: busy.extend(filter(has_a_spilled_file_open, family(process)[1:])) or busy, process)
    busy[0].kill()
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert pq.read_table("out.parquet") == pq.read_table("one.parquet")
    assert os.listdir("spill") == []


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_nothing_for_long(host_cli, large_input, number, status):
    process = start(*CHAIN.split(), "in", "-o", "out.parquet", *on_workers(), *SLOWLY)
    wait_until(lambda: len(spilled()) >= 4, process)
    members = family(process)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    stderr = process.communicate()[1]
    assert process.returncode == status and (number == signal.SIGKILL or stderr == ""), stderr
    wait_until(lambda: all(map(has_ended, members[1:])))
    if number == signal.SIGKILL:
        assert spilled()
        host_cli("categorify", "-c", "key", "in", "-o", "next/", "--spill-dir", "spill")
    assert os.listdir("spill") == [] and not os.path.exists("out.parquet")


def test_a_running_cluster_with_a_folder_and_a_bucket(host_cli, distributed, s3, tmp_path):
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=2, processes=True, **loopback) as cluster:
        (tmp_path / "client/spill").mkdir(parents=True)
        os.chdir(tmp_path / "client")
        make_input()
        expected = result_of(host_cli, CHAIN, "in")
        marking = ("categorify", "-c", "text", "--vocab-out", "vocab.parquet", "then", "dedup", "-c", "text,key", "in")
        host_cli(*marking, "-o", "one.parquet")
        vocabulary = pq.read_table("vocab.parquet")
        for number, place in enumerate(["spill", f"s3://{s3.base_path}spill"]):
            remote = ("--scheduler", cluster.scheduler_address, "--spill-dir", place)
            assert result_of(host_cli, CHAIN, "in", *remote) == expected
            bad = ("shuffle", "then", "pad", "--to", 6, "in", "-o", "bad.parquet")
            assert host_cli(*bad, *remote, status=3).stderr == host_cli(*bad, status=3).stderr
            os.remove("vocab.parquet")
            host_cli(*marking, "-o", f"out{number}/", *remote)
            assert rows_of(f"out{number}") == pq.read_table("one.parquet").to_pylist()
            assert pq.read_table("vocab.parquet") == vocabulary
        assert os.listdir("spill") == []
        # A cancelled task removes what it uploads late.
        wait_until(lambda: not any(info.is_file for info in s3.get_file_info(selector())))

        # This path leads to another folder in each process.
        unshared = ("--scheduler", cluster.scheduler_address, "--spill-dir", "/proc/self/cwd/spill")
        for words in (("shuffle", "in", "-o", "unshared.parquet"), (*marking, "-o", "unshared/")):
            assert "does not see" in host_cli(*words, *unshared, status=2).stderr


def selector():
    from pyarrow import fs

    return fs.FileSelector("", recursive=True)


@pytest.mark.gpu
def test_two_workers_share_the_gpus(host_cli, large_input):
    host_cli(*CHAIN.split(), "in", "-o", "one.parquet", "--device", "cpu")
    process = start(*CHAIN.split(), "in", "-o", "out.parquet", *on_workers(), "--device", "cuda")
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert pq.read_table("out.parquet") == pq.read_table("one.parquet")
