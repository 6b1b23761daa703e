"""The cache of compiled kernels, shared and damaged."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from seqtool.devices import cache, nvrtc
from tests.reliability.processes import environment, shell


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQTOOL_CACHE_DIR", str(tmp_path / "cache"))
    cache.cache_folder.cache_clear()
    yield tmp_path / "cache"
    cache.cache_folder.cache_clear()


def test_runs_that_share_the_cache_see_only_whole_entries(own_cache):
    code = """
import sys
from seqtool.devices import cache
for _ in range(300):
    cache.store("key", sys.argv[1].encode() * 200_000)
    assert cache.load("key") in (b"a" * 200_000, b"b" * 200_000)
"""
    Path("run.py").write_text(code)
    python = sys.executable
    done = shell(f"{python} run.py a & first=$!; {python} run.py b && wait $first")
    assert (done.returncode, done.stderr) == (0, "")
    assert os.listdir(own_cache) == ["key"]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_compiled_again(own_cache, monkeypatch, damage):
    compiled = []
    monkeypatch.setattr(nvrtc, "version", lambda: (13, 0))
    monkeypatch.setattr(nvrtc, "compile_source", lambda source, _: compiled.append(source) or b"binary")
    assert nvrtc.compiled("source", 90) == nvrtc.compiled("source", 90) == b"binary" and len(compiled) == 1
    (entry,) = own_cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert nvrtc.compiled("source", 90) == nvrtc.compiled("source", 90) == b"binary" and len(compiled) == 2


@pytest.mark.gpu
def test_two_runs_fill_one_cache_and_a_third_finds_it_damaged(own_cache):
    np.save("in.npy", np.arange(6).reshape(2, 3))

    def run(name):
        done = shell(f"seqtool reverse in.npy --device cuda -o {name}.npy", environment())
        assert (done.returncode, done.stderr) == (0, "")
        assert np.load(f"{name}.npy").tolist() == [[2, 1, 0], [5, 4, 3]]

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(run, "ab"))
    entries = [path for path in own_cache.iterdir() if path.is_file()]
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:500])
    run("c")
