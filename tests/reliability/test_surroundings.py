"""What cron and containers give a process: no environment, no home, closed descriptors, no UTF-8, and cgroups."""

import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.runtime import machine
from seqtool.runtime.resources import Resources
from tests.reliability.processes import environment, shell

TABLE = pa.table({"né": [[1, 2], [3]], "y": [[4, 5], [6]]})
BARE = {"PYTHONPATH": os.environ["PYTHONPATH"]}
# Not even root can write there.
READ_ONLY = "/proc" if sys.platform == "linux" else "/var/empty"
GIB = 1 << 30


@pytest.fixture(autouse=True)
def source(in_an_empty_folder):
    pq.write_table(TABLE, "in.parquet")


@pytest.mark.parametrize("device", ["auto", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("env", [BARE, BARE | {"HOME": READ_ONLY, "TMPDIR": READ_ONLY}], ids=["empty", "read-only"])
def test_no_environment(env, device):
    # Where the driver is, is the machine's business.
    env = env | {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "CUDA_PATH") if name in os.environ}
    done = shell(f"cat in.parquet | seqtool reverse -c y --device {device} -o out.parquet", env)
    assert (done.returncode, done.stderr) == (0, "")
    assert pq.read_table("out.parquet")["y"].to_pylist() == [[5, 4], [6]]


def test_doctor_with_a_read_only_home():
    done = shell("seqtool doctor", BARE | {"HOME": READ_ONLY, "TMPDIR": str(Path.cwd())})
    assert (done.returncode, done.stderr) == (0, "")
    assert "Permission" not in done.stdout


def test_names_outside_ascii_in_the_c_locale():
    env = BARE | {"LC_ALL": "C"}
    os.rename("in.parquet", "été.parquet")
    done = shell("seqtool pad -c né --to 2 été.parquet --keep né -o '{col}.npy' --progress && seqtool info né.npy", env)
    assert done.returncode == 0, done.stderr
    assert sorted(os.listdir()) == ["né.npy", "été.parquet"]
    done = shell("seqtool reverse été.parquet -o out.parquet", env)
    assert done.returncode == 2 and "several sequence columns" in done.stderr


def test_a_file_name_that_is_no_utf8():
    os.rename("in.parquet", b"\xe9.parquet")
    done = shell('for f in *; do seqtool reverse -c y "$f" -o "$f" --report r && seqtool reverse -c y "$f" -o o/; done')
    assert (done.returncode, done.stderr) == (0, "")
    assert pq.read_table(pa.BufferReader(Path(os.fsdecode(b"o/\xe9.parquet")).read_bytes())) == TABLE


@pytest.mark.parametrize("closing", ["<&- 2>&-", "2>/dev/full"])
def test_messages_that_have_nowhere_to_go_harm_nothing(closing):
    warns = "seqtool slice -c y --first 1 in.parquet --progress"
    assert shell(f"{warns} >out.arrows {closing} && {warns} -o out.parquet >&- {closing}").returncode == 0
    assert Path("out.arrows").read_bytes().endswith(b"\xff\xff\xff\xff\0\0\0\0")
    assert pq.read_table("out.parquet")["y"].to_pylist() == [[4], [6]]
    assert shell(f"seqtool pda {closing}").returncode == 2


@pytest.mark.parametrize(
    ("line", "stream"),
    [("convert -o out.parquet <&-", "standard input"), ("convert in.parquet >&-", "standard output"), ("-h >&-", "")],
)
def test_a_closed_stream_that_is_needed(line, stream):
    done = shell(f"seqtool {line}", environment())
    assert done.returncode == 1
    assert stream in done.stderr and "Bad file descriptor" in done.stderr
    assert os.listdir() == ["in.parquet"]


@pytest.mark.parametrize(
    ("own", "files", "cores", "memory"),
    [
        ("0::/", {}, 64, 256 * GIB),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, 256 * GIB),
        ("0::/", {"cpu.max": "150000 100000", "memory.max": GIB}, 2, GIB),
        ("0::/", {"cpu.max": "1000 100000", "memory.high": GIB, "memory.max": 2 * GIB}, 1, GIB),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000", "a/memory.max": GIB}, 3, GIB),
        ("0::/a/b", {"a/c/cpu.max": "100000 100000", "a/b/memory.max": 999 * GIB}, 64, 256 * GIB),
        (
            "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n1:name=systemd:/",
            {"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": GIB},
            4,
            GIB,
        ),
        (
            "4:memory:/\n3:cpu:/",
            {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": 2**63 - 4096},
            64,
            256 * GIB,
        ),
        (None, {}, 64, 256 * GIB),
    ],
    ids=["no files", "no limit", "v2", "v2 high", "v2 ancestor", "v2 sibling", "v1", "v1 no limit", "no cgroups"],
)
def test_the_defaults_respect_cgroups(tmp_path, monkeypatch, own, files, cores, memory):
    for name, text in files.items():
        (path := tmp_path / "cgroup" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    if own is not None:
        Path("own").write_text(own + "\n")
    monkeypatch.setattr(machine, "CGROUP_ROOT", "cgroup")
    monkeypatch.setattr(machine, "OWN_CGROUPS", "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 256 * GIB // 4096}.get)
    with Resources() as resources:
        assert (resources.threads, resources.memory) == (cores, memory // 2)


def test_more_open_files_than_the_soft_limit():
    np.savez("wide.npz", **{f"c{number}": [number] for number in range(40)})
    done = shell("""ulimit -Sn 32
        seqtool convert wide.npz -o 'out/{col}.npy' && gzip out/* && seqtool convert out -o all.npy""")
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(np.load("all.npy")) == list(range(40))
