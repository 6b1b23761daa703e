"""The bulk of a large array, which is written past the page cache."""

import errno
import fcntl
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from seqtool.errors import RunError
from seqtool.runtime import machine
from seqtool.storage import direct_io, filesystem
from seqtool.storage.commit import Commit

PAGE = 4096
DATA = np.random.default_rng(0).bytes(300 * PAGE + 5)


@pytest.fixture
def direct(tmp_path, monkeypatch):
    """Small files go that way. The list has each direct write's size, and its `instead` can stand in for the call."""
    try:
        os.close(os.open(tmp_path / "probe", os.O_WRONLY | os.O_CREAT | os.O_DIRECT))
    except (OSError, AttributeError):
        pytest.skip("the file system takes no direct writes")
    os.unlink(tmp_path / "probe")
    for name, value in {"CACHED_BYTES": PAGE, "SMALLEST_WRITE": 1, "BLOCK_BYTES": 4 * PAGE}.items():
        monkeypatch.setattr(direct_io, name, value)
    monkeypatch.setattr(direct_io, "is_local_disk", lambda _: True)
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)
    pwrite = os.pwrite

    class Sizes(list):
        instead = staticmethod(lambda pwrite, *arguments: pwrite(*arguments))

    def watched(descriptor, data, offset):
        if not fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_DIRECT:
            return pwrite(descriptor, data, offset)
        assert offset % PAGE == len(data) % PAGE == 0
        sizes.append(len(data))
        return sizes.instead(pwrite, descriptor, data, offset)

    sizes = Sizes()
    monkeypatch.setattr(os, "pwrite", watched)
    return sizes


def fill(file, seed=0):
    random = np.random.default_rng(seed)
    edges = sorted({0, len(DATA), 50 * PAGE, 90 * PAGE, *random.integers(0, len(DATA), 25).tolist()})
    with ThreadPoolExecutor(3) as threads:
        pieces = random.permutation(len(edges) - 1)
        list(threads.map(lambda at: file.write_at(edges[at], DATA[edges[at] : edges[at + 1]]), pieces))


def write(path, seed=0):
    with Commit() as commit:
        fill(commit.create(str(path), seekable=True), seed)
    return commit.size


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("seed", range(6))
def test_pieces_in_any_order(tmp_path, direct, seed):
    assert write(tmp_path / "out", seed) == len(DATA)
    assert (tmp_path / "out").read_bytes() == DATA
    assert sum(direct) > len(DATA) // 2


def test_many_cores_write_through_the_cache(tmp_path, direct, monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 16)
    write(tmp_path / "out")
    assert not direct and (tmp_path / "out").read_bytes() == DATA


@pytest.mark.parametrize(
    "instead",
    [failing(errno.EINVAL), lambda pwrite, descriptor, data, offset: pwrite(descriptor, data[:PAGE], offset)],
    ids=["refused", "cut short"],
)
def test_the_cache_takes_what_the_disk_does_not(tmp_path, direct, instead):
    direct.instead = instead
    write(tmp_path / "out")
    assert direct and (tmp_path / "out").read_bytes() == DATA


@pytest.mark.parametrize("is_last", [False, True])
def test_a_failed_write_keeps_the_old_file_and_no_descriptor(tmp_path, direct, is_last):
    (path := tmp_path / "out").write_bytes(b"old")
    direct.instead = failing(errno.ENOSPC)
    with pytest.raises(RunError, match="No space left") as raised, Commit() as commit:
        commit.create(str(path), seekable=True).write_at(PAGE, DATA[: 2 * PAGE] if is_last else DATA)
    assert raised.value.path == str(path)
    assert os.listdir(tmp_path) == ["out"] and path.read_bytes() == b"old"
    assert not [it for it in os.listdir("/proc/self/fd") if str(tmp_path) in os.path.realpath(f"/proc/self/fd/{it}")]


def test_a_stamp_waits_for_a_slow_disk(tmp_path, direct):
    """--resume knows an output that has replaced its input by this stamp."""
    direct.instead = lambda pwrite, *arguments: time.sleep(0.05) or pwrite(*arguments)
    with Commit() as commit:
        (file := commit.create(str(tmp_path / "out"), seekable=True)).write_at(PAGE, DATA[: 8 * PAGE])
        stamp = file.stamp()
    assert direct and stamp == filesystem.stamp(str(tmp_path / "out"))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_blocks_of_its_own(tmp_path, direct):
    statuses = []

    def fork_first(pwrite, descriptor, data, offset):
        if (child := os.fork()) == 0:
            os._exit(any(data))
        statuses.append(os.waitpid(child, 0)[1])
        return pwrite(descriptor, data, offset)

    direct.instead = fork_first
    with Commit() as commit:
        commit.create(str(tmp_path / "out"), seekable=True).write_at(PAGE, DATA[: 2 * PAGE])
    assert statuses == [0] and (tmp_path / "out").read_bytes()[PAGE:] == DATA[: 2 * PAGE]


def test_more_files_than_there_are_blocks_for(tmp_path, direct):
    with Commit() as commit:
        for number in range(7):
            fill(commit.create(str(tmp_path / str(number)), seekable=True), number)
    assert [path.read_bytes() == DATA for path in tmp_path.iterdir()] == [True] * 7
    assert 2 * len(DATA) < sum(direct) < 4 * len(DATA)


def test_an_array_through_the_command(host_cli, direct):
    np.save("in.npy", array := np.frombuffer(DATA, np.uint8, 1001 * 999).reshape(1001, 999))
    host_cli("reverse", "in.npy", "-o", "out.npy", "--chunk-rows", 100)
    assert direct and np.array_equal(np.load("out.npy"), array[:, ::-1])
