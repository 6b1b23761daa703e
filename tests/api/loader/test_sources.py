"""What a loader reads, in place or through its cache, and what it does when files change."""

import datetime
import decimal
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain, DataError, Loader, RunError, SeqtoolWarning, UsageError
from tests.api.loader.sources import flat, numbered, numbers, parquet_of, table_of

OTHER_TYPES = {
    "text": pa.array(["a", None, "", "déjà"]),
    "large": pa.array([b"a", b"", None, b"\0b"], pa.large_binary()),
    "chat": pa.array([[{"role": "a", "ids": [1]}], None, [], [None, {"role": None, "ids": [2, None]}]]),
    "lists": pa.array([[[1], []], [None], None, [[2, 3]]]),
    "map": pa.array([[("a", True)], None, [], [("b", None), ("c", False)]], pa.map_(pa.string(), pa.bool_())),
    "time": pa.array([datetime.datetime(2020, 1, day) for day in (1, 2, 3)] + [None]),
    "money": pa.array([decimal.Decimal("1.5"), None, decimal.Decimal("-2.5"), decimal.Decimal(0)]),
    "pairs": pa.array([["a", "b"], ["c", None], ["", ""], ["d", "e"]], pa.list_(pa.string(), 2)),
    "nothing": pa.nulls(4),
}


def entries(cache):
    return sorted(path.name for path in Path(cache).glob("*/*") if path.is_dir())


def rows_of(batches, name="x"):
    return [row.tolist() for batch in batches for row in np.split(batch[name].values, batch[name].offsets[1:-1])]


@pytest.mark.parametrize("collate", [None, "set m=n+1"])
@pytest.mark.parametrize("chunk_rows", [1, None])
def test_columns_that_are_no_numbers_stay_arrow(collate, chunk_rows):
    table = pa.concat_tables([pa.table(OTHER_TYPES)] * 3).append_column("n", pa.array(range(12)))
    for batch in Loader(table, 5, shuffle=True, collate=collate, chunk_rows=chunk_rows):
        for name in OTHER_TYPES:
            batch[name].validate(full=True)
            assert batch[name].to_pylist() == table[name].take(batch["n"]).to_pylist(), name


@pytest.mark.parametrize("output", ["a.parquet", "a.arrow", "a.jsonl", "megatron", "lengths"])
def test_every_format_gives_the_rows_and_takes_the_state(output, default_cache):
    table, options = numbered(40).select(["x"]).rename_columns(["values"]), {}
    written = {"megatron": {"format": "megatron"}, "lengths": {"lengths_out": "lengths.npy"}}.get(output, {})
    path = {"megatron": "a.bin", "lengths": "a.npy"}.get(output, output)
    Chain.parse("convert").run(parquet_of(table), path, **written)
    options = {"lengths": {"lengths_from": "lengths.npy"}, "a.jsonl": {"dtype": "values=int32"}}.get(output, {})
    want = Loader(table, 7, shuffle=True)
    for _ in range(2):
        loader = Loader(path, 7, shuffle=True, **options)
        loader.load_state_dict(want.state_dict(taken=0))
        assert rows_of(loader, "values") == rows_of(want, "values")
    assert bool(list(default_cache.rglob("*.values"))) == (not written)


def test_plain_arrays_need_no_cache_however_many_they_are(default_cache):
    os.mkdir("parts")
    whole = np.arange(300 * 6, dtype=np.float32).reshape(300, 2, 3)
    for row in range(300):
        np.save(f"parts/{row:03}.npy", whole[row : row + 1])
    np.save("parts/100a.npy", whole[:0])
    assert np.array_equal(next(iter(Loader("parts", 300)))["values"], whole)
    assert sorted(flat(numbers(Loader("parts", 200, shuffle=True), "values"))) == whole.tolist()
    assert not default_cache.exists()


@pytest.mark.parametrize(
    "array", [np.eye(3, 4, dtype=">i4"), np.eye(3, 4, order="F"), np.eye(3, dtype=bool), np.zeros((3, 0))]
)
def test_other_arrays(array):
    np.save("a.npy", array)
    np.save("n.npy", np.arange(3))
    (batch,) = Loader("a.npy", shuffle=True, with_={"n": "n.npy"})
    assert batch["values"].tolist() == array[batch["n"]].tolist()


def test_nested_lists_of_one_shape_are_tensors():
    (batch,) = Loader(pa.table({"frames": [[[1, 2], [3, 4]], [[5, 6]]]}), collate="pad --to longest")
    assert batch["frames"].tolist() == [[[1, 2], [3, 4]], [[5, 6], [0, 0]]]


@pytest.mark.parametrize("keep", ["x", "x,mask"])
def test_keep_picks_from_the_source_and_collate_adds_to_that(keep):
    source = numbered(4).append_column("other", numbered(4)["x"])
    (batch,) = Loader(source, keep=keep, collate="pad --to longest --mask-as mask")
    assert {name: array.shape for name, array in batch.items()} == {"x": (4, 4), "mask": (4, 4)}


def test_a_copied_column_can_be_written_to():
    (batch,) = Loader(numbered(2), collate="pad --to longest then set labels=x then set m=n")
    batch["labels"][:], batch["m"][:] = -100, -100
    assert (batch["x"].tolist(), batch["n"].tolist()) == ([[0, 0], [1, 1]], [0, 1])


def test_errors_name_the_source_row_and_come_in_their_turn():
    paths = [parquet_of(table_of([1] * 20), "a.parquet"), parquet_of(table_of([1, 1, 9, 1]), "b.parquet")]
    with pytest.raises(DataError, match=r"b.parquet, row 2, column 'x', step 1"):
        list(Loader(paths, 4, shuffle=True, collate="pad --to 3"))
    loader = Loader(paths, 2, collate="pad --to 3")
    with pytest.raises(DataError):
        list(loader)
    assert loader.state_dict()["step"] == 11
    with pytest.raises(DataError, match="no batch may be empty"):
        list(Loader(paths, 2, collate="filter --where 'n > 5'"))


def test_nulls_are_named_or_settled():
    path = parquet_of(pa.table({"x": [[1], None, [2], [3, None]]}))
    with pytest.raises(DataError, match=r"rows.parquet, row 1, column 'x'.*null"):
        list(Loader(path, 1))
    with pytest.warns(SeqtoolWarning, match="dropped: 1 of 4"), pytest.raises(DataError, match="row 3"):
        list(Loader(path, 1, null_rows="drop"))
    assert rows_of(Loader(path, null_rows="empty", null_fill=7)) == [[1], [], [2], [3, 7]]
    settled = Loader(path, null_rows="empty", collate="set 'x=where(x is null, 8, x)'")
    assert rows_of(settled) == [[1], [], [2], [3, 8]]


def test_splits_are_mixed_only_on_request():
    os.makedirs("set/data")
    train = parquet_of(numbered(3), "set/data/train-00000-of-00001.parquet")
    parquet_of(numbered(1), "set/data/test-00000-of-00001.parquet")
    for keep in ((), "n"):
        with pytest.raises(UsageError, match=rf"(?s)several splits.*{train}.*keep=.*drop='split'"):
            Loader("set", keep=keep)
    assert numbers(Loader(train)) == [[0, 1, 2]]
    assert numbers(Loader("set", keep="n", drop="split")) == numbers(Loader("set", keep="n,split")) == [[0, 0, 1, 2]]


def test_a_set_of_paths_has_one_order_in_every_process():
    for number in range(9):
        np.save(f"{number}.npy", [number])
    paths = {f"{number}.npy" for number in range(9)}
    for batches in (Loader(paths), Chain.parse("convert").batches(paths, rows=9)):
        assert numbers(batches, "values") == [list(range(9))]


def test_a_pipe_is_read_once(default_cache):
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_text, args=('{"n": 1}\n{"n": 2}\n',))
    writer.start()
    loader = Loader("pipe", 1)
    writer.join()
    assert numbers(loader) == numbers(loader) == [[1], [2]]
    assert not default_cache.exists()


@pytest.mark.parametrize("memory", [0, 1 << 30], ids=["read", "mapped"])
@pytest.mark.parametrize("change", ["cut", "overwritten"])
def test_an_array_that_changes_is_an_error(change, memory, monkeypatch):
    monkeypatch.setattr("seqtool.api.loader.buffers._mapped_bytes", lambda: memory)
    np.save("a.npy", np.zeros((4000, 100)))
    batches = iter(Loader("a.npy", 4, shuffle=True))
    next(batches)
    with open("a.npy", "r+b") as file:
        file.seek(128)
        file.truncate() if change == "cut" else file.write(np.ones((4000, 100)))
    with pytest.raises(RunError, match=r"a\.npy: it was changed"):
        assert not any(batch["values"].any() for batch in batches)


def test_the_cache_is_private_used_again_and_made_anew(default_cache):
    old = Loader(parquet_of(numbered(9)), 9)
    (manifest,) = default_cache.rglob("manifest.json")
    made = manifest.stat().st_mtime_ns
    Loader("rows.parquet", 2, shuffle=True, threads=1, collate="reverse")
    assert (default_cache.stat().st_mode & 0o777, manifest.stat().st_mtime_ns) == (0o700, made)
    assert numbers(Loader(parquet_of(numbered(5)), 9)) == [list(range(5))]
    assert len(entries(default_cache)) == 1 and not manifest.exists()
    assert numbers(old) == [list(range(9))]


def test_a_damaged_cache_is_made_anew(default_cache):
    Loader(parquet_of(numbered(9)))
    for damage in (os.unlink, lambda path: os.truncate(path, 3)):
        for name in ("0.values", "manifest.json"):
            damage(next(default_cache.rglob(name)))
            assert numbers(Loader("rows.parquet")) == [list(range(9))]


def test_no_cache_is_read_as_data_and_the_default_is_never_in_the_source():
    parquet_of(numbered(9))
    with pytest.raises(UsageError, match=r"(?s)inside the source.*cache="):
        Loader(".")
    for _ in range(2):
        assert numbers(Loader(".", cache="cache")) == [list(range(9))]


def test_the_stored_form_of_the_cache():
    Loader(parquet_of(pa.table({"x": [[7], [8, 9]], "t": ["a", None]})), cells=4, cache="cache")
    stored = {path.name: path.read_bytes() for path in Path("cache").glob("_loader-*/*/*") if path.suffix != ".json"}
    numbers = {"0.offsets": [0, 1, 3], "0.0.values": [7, 8, 9], "1.offsets": [0, 1, 1], "order": [1, 0]}
    assert stored == {"1.values": b"a", "1.nulls": b"\0\1"} | {
        k: np.array(v, "<i8").tobytes() for k, v in numbers.items()
    }
    rows, lengths = (json.loads(next(Path("cache").glob(f"*/*.{it}/*.json")).read_text()) for it in ("rows", "lengths"))
    assert (rows["version"], rows["buffers"]["1.values"]) == (1, [1, 3904355907])
    assert (rows["facts"]["rows"], rows["facts"]["files"], rows["facts"]["in_place"]) == (2, [[0, "rows.parquet"]], {})
    assert lengths["facts"] == {"bands": [[1, 2], [1, 1]], "longest": [1, "x"]}


def test_a_state_follows_its_data_to_another_place_and_sees_one_changed_cell():
    values = np.arange(1_200_000)
    np.save("a.npy", values)
    state = Loader(pa.table({"values": values})).state_dict()
    assert Loader("a.npy").state_dict() == Loader(shutil.copy("a.npy", "b.npy")).state_dict() == state
    values[1000] = 0
    np.save("b.npy", values)
    with pytest.raises(UsageError, match="other data"):
        Loader("b.npy").load_state_dict(state)


def test_a_large_array_is_read_once_for_its_states_and_needs_no_cache(monkeypatch):
    np.save("a.npy", np.arange(1_200_000))
    state = Loader("a.npy").state_dict()
    assert Loader("a.npy", cache="a.npy/cache").state_dict() == state
    monkeypatch.delattr("seqtool.api.loader.buffers.crc_of_range")
    assert Loader("a.npy").state_dict() == state


def test_holes_in_a_file_count_as_zeros():
    sparse = np.lib.format.open_memmap("a.npy", "w+", np.uint8, (7_000_001,))
    sparse[[5, 3_000_000]] = 1
    sparse.flush()
    assert Loader("a.npy").state_dict() == Loader(pa.table({"values": np.array(sparse)})).state_dict()


# A rank that reports each time it is about to publish a cache, and then does as it is told.
RANK = """
import os, signal, sys, time, seqtool
def before_publishing(event, arguments):
    if event == "os.rename":
        print("built", flush=True)
        os.kill(os.getpid(), signal.SIGKILL) if sys.argv[1] == "die" else time.sleep(0.5)
sys.dont_write_bytecode = True
sys.addaudithook(before_publishing)
print(sum(len(batch["n"]) for batch in seqtool.Loader("rows.parquet", cache="cache")))
"""


def test_ranks_build_the_cache_once_and_a_kill_leaves_none():
    parquet_of(numbered(50))
    assert subprocess.run([sys.executable, "-c", RANK, "die"], capture_output=True).returncode == -signal.SIGKILL
    assert [name.partition("-")[0] for name in entries("cache")] == ["partial"]
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, "live"], stdout=subprocess.PIPE, text=True) for _ in range(3)
    ]
    assert sorted(flat(rank.communicate()[0].split() for rank in ranks)) == ["50", "50", "50", "built"]
    assert [name.partition(".")[2] for name in entries("cache")] == ["rows"]


def test_leaving_the_loop_stops_the_thread():
    before = set(threading.enumerate())
    batches = iter(Loader(numbered(500), 1))
    next(batches)
    started = set(threading.enumerate()) - before
    del batches
    for thread in started:
        thread.join(30)
    assert started and not any(thread.is_alive() for thread in started)
