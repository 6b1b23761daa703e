"""The kernel cache under strain, a GPU that is short of memory, and the corpus on a GPU."""

import os
import sys
import threading
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, Ragged
from seqtool.devices import cache, choose, nvrtc
from tests.conftest import on_gpus, run_in_process
from tests.formats.tables import comparable, read
from tests.formats.test_corpus import CASES

from .processes import environment, shell, tokens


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


@pytest.fixture
def short_of_memory(request, device, monkeypatch):
    """Gives the emulator a --device-memory."""
    if request.node.callspec.params["device"] == "cuda":
        return
    from tests.emulator import EmulatedGpu

    held = weakref.WeakSet()

    class SmallGpu(EmulatedGpu):
        limit = 0
        counting = threading.Lock()

        def empty(self, shape, dtype):
            with self.counting:
                array = super().empty(shape, dtype)
                if array.nbytes + sum(it.data.nbytes for it in held) > self.limit:
                    del array
                    raise MemoryError
                held.add(array._allocation)
                return array

    def start_gpu(name, memory, fallback=None):
        SmallGpu.limit = memory
        (started := Future()).set_result(SmallGpu())
        return started

    monkeypatch.setattr(choose, "start_gpu", start_gpu)


@on_gpus
@pytest.mark.parametrize("output", ["out.arrow", "out.parquet"])
@pytest.mark.parametrize("steps", ["pad --to 1000", "reverse then filter --where len(x)>0 then pad --to 600"])
def test_chunks_shrink_to_fit(cli, short_of_memory, steps, output):
    pq.write_table(tokens(1200), "in.parquet")
    run_in_process(*steps.split(), "in.parquet", "-o", "want.arrow", "--device", "cpu")
    cli(*steps.split(), "in.parquet", "-o", output, "--device-memory", "1M", "--threads", 4)
    assert read(output)["x"].equals(read("want.arrow")["x"])


@on_gpus
@pytest.mark.parametrize(
    "steps",
    [
        "window --size 40 --step 4",
        "reverse then window --size 40 --step 4 then reverse",
        "pad --to 600 then pack --to 700 --positions-as at",
        "pad --to 600 then pack --to 2000 --strategy best-fit --positions-as at then reverse -c at",
    ],
)
def test_new_rows_come_in_pieces_that_fit(cli, short_of_memory, steps):
    pq.write_table(tokens(1200), "in.parquet")
    run_in_process(*steps.split(), "in.parquet", "-o", "want.arrow", "--device", "cpu")
    cli(*steps.split(), "in.parquet", "-o", "out.arrow", "--device-memory", "1M", "--threads", 4)
    assert read("out.arrow").equals(read("want.arrow"))


@on_gpus
def test_a_window_that_does_not_fit_says_so(cli, short_of_memory):
    np.save("in.npy", np.zeros((1, 300_000), np.int32))
    message = cli("window", "--size", 200_000, "in.npy", "-o", "out.arrow", "--device-memory", "1M", status=1).stderr
    assert "even one row does not fit" in message and "Lower --size" in message


@on_gpus
def test_rows_that_fit_only_one_at_a_time(cli, short_of_memory):
    np.save("in.npy", np.arange(16, dtype=np.int32)[:, None])
    cli("pad", "--to", 150_000, "in.npy", "-o", "out.npy", "--device-memory", "1M", "--threads", 4, "--chunk-rows", 1)
    assert np.load("out.npy").sum(axis=1).tolist() == list(range(16))


@pytest.mark.gpu
def test_a_run_s_limit_leaves_the_caller_s_arrays_alone():
    import cupy

    chain, rows = Chain.parse("pad --to 1000000"), Ragged(cupy.ones(2, np.int32), [1, 1])
    before = chain(rows)
    np.save("in.npy", np.arange(6).reshape(2, 3))
    Chain.parse("reverse").run("in.npy", "out.npy", device="cuda", device_memory="1M")
    assert np.load("out.npy").tolist() == [[2, 1, 0], [5, 4, 3]]
    assert before.dense().shape == chain(rows).dense().shape == (2, 1_000_000)


@on_gpus
def test_one_row_that_does_not_fit_says_so(cli, short_of_memory):
    pq.write_table(pa.table({"x": [[1], [2], [3] * 300_000, [4]]}), "in.parquet")
    message = cli("reverse", "in.parquet", "-o", "out.parquet", "--device-memory", "1M", status=1).stderr
    assert "in.parquet, row 2: even one row does not fit" in message and "--device-memory" in message
    assert os.listdir() == ["in.parquet"]


@pytest.mark.parametrize("is_cut", [False, True], ids=["whole", "small"])
@pytest.mark.parametrize(("folder", "entry"), CASES)
@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)
def test_the_corpus_reversed(cli, folder, entry, is_cut):
    """tests/formats/test_corpus.py holds what `convert` reads against the manifest."""
    chunks = ("--chunk-rows", max(5, (entry.get("row_count") or 0) // 100)) if is_cut else ()
    name = entry["column"] or "values"
    source = [folder / entry["path"], "--keep", name]
    if cuts := entry.get("lengths"):
        source += [f"--{entry['lengths_kind']}-from", folder / cuts if cuts.endswith(".npy") else cuts]
    if entry["expect"] == "refusal":
        cli("reverse", "-c", name, *source, "-o", "out.arrow", *chunks, status=3)
        return
    run_in_process("convert", *source, "-o", "plain.arrow", "--device", "cpu")
    want = read("plain.arrow").column(0).to_pylist()
    is_list = all(row is None or isinstance(row, list) for row in want)
    cli(*(("reverse", "-c", name) if is_list else ("convert",)), *source, "-o", "out.arrow", *chunks)
    got = read("out.arrow").column(0).to_pylist()
    assert len(got) == entry["row_count"]
    assert comparable([row and row[::-1] for row in got] if is_list else got) == comparable(want)
