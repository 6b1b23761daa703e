import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from tests.command_line import wait_until
from tests.shards.folders import PAD, contents, counts, finished, make, manifest, start

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("distributed")]


def family(process):
    import psutil

    return [parent := psutil.Process(process.pid), *parent.children(recursive=True)]


def has_ended(member):
    return not member.is_running() or member.status() == "zombie"


@pytest.fixture
def whole(host_cli):
    make("in", 200)
    host_cli(*PAD, "in", "-o", "whole/")
    return contents("whole")


def test_a_local_cluster_keeps_to_loopback_and_outlives_a_worker(whole):
    process = start(*PAD, "in", "-o", "out/", "--workers", 2, "--device", "cpu")
    wait_until(lambda: finished("out") >= 10, process)
    members = family(process)
    sockets = [[it.laddr.ip for it in member.net_connections() if it.status == "LISTEN"] for member in members]
    workers = [member for member, listening in zip(members[1:], sockets[1:], strict=True) if listening]
    # By the time that more have finished, the client has heard of these.
    early = {path: path.stat().st_ino for path in Path("out").rglob("*.parquet")}
    wait_until(lambda: finished("out") >= len(early) + 60, process)
    workers[0].kill()
    assert finished("out") < 200
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert len(workers) == 2 and {address for listening in sockets for address in listening} == {"127.0.0.1"}
    assert contents("out") == whole
    assert {path: path.stat().st_ino for path in early} == early, "finished shards were written again"


def test_workers_share_the_passes_over_all_files(host_cli):
    make("in", 6)
    words = ("filter", "--where", "len(x) > 2", "then", "pad", "--to", "longest", "then", "set", "id=row()", "in")
    host_cli(*words, "-o", "here/")
    process = start(*words, "-o", "out/", "--workers", 2, "--device", "cpu")
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert contents("out") == contents("here")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_killed_client_takes_its_workers_along_and_resumes(host_cli, whole, number, status):
    process = start(*PAD, "in", "-o", "out/", "--workers", 2, "--device", "cpu")
    wait_until(lambda: finished("out") >= 20, process)
    members = family(process)
    # A terminal sends its interrupt to the whole group.
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    stderr = process.communicate()[1]
    assert process.returncode == status and (number == signal.SIGKILL or stderr == ""), stderr
    wait_until(lambda: all(map(has_ended, members[1:])))
    written, skipped, _ = counts(host_cli, *PAD, "in", "-o", "out/", "--resume")
    assert written and skipped
    assert contents("out") == whole


def test_a_running_cluster_in_another_folder(host_cli, distributed, tmp_path):
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, processes=True, **loopback) as cluster:
        (tmp_path / "client").mkdir()
        os.chdir(tmp_path / "client")
        make("in", 4)
        np.save("fill.npy", np.int32(7))
        words = (*PAD, "--fill", "@fill.npy", "in")
        remote = (*words, "-o", "out/", "--scheduler", cluster.scheduler_address)
        host_cli(*words, "-o", "whole/")
        assert counts(host_cli, *remote) == (4, 0, 0)
        assert contents("out") == contents("whole")

        Path("in/bad.parquet").write_bytes(b"PAR1")
        assert "bad.parquet: the data is cut short" in host_cli(*remote, status=3).stderr
        assert counts(host_cli, *remote, "--keep-going", status=3) == (4, 0, 1)
        assert "error" in manifest()[-1] and not os.path.exists("out/_SUCCESS")


@pytest.mark.gpu
def test_two_workers_share_the_gpus(whole):
    process = start(*PAD, "in", "-o", "out/", "--workers", 2, "--device", "cuda", "--report", "report.json")
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert json.loads(Path("report.json").read_text())["device"].startswith("cuda")
    start("convert", "out", "-o", "out.npy", "--device", "cpu").communicate()
    start("convert", "whole", "-o", "whole.npy", "--device", "cpu").communicate()
    assert np.array_equal(np.load("out.npy"), np.load("whole.npy"))
