"""Lists of lists with one inner length do all that tensor cells do, and ragged ones all that they did."""

import shlex
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, Ragged
from tests.command_line import SHELL_FUNCTION
from tests.verbs.files import read, refusal, result, write

ROWS = [[], [], [[1, 2, 3], [4, 5, 6]], [[7, 8, 9]], [[0, 0, 0], [2, 4, 6], [1, 1, 1]]]
NESTED, TENSORS = pa.list_(pa.list_(pa.float32())), pa.list_(pa.list_(pa.float32(), 3))
RAGGED = [[], [[1, 2]], [[3, 4], [5]], [[6]]]


def frames(kind=NESTED, rows=ROWS):
    return {"f": pa.array(rows, kind)}


@pytest.mark.parametrize(
    "steps",
    [
        "set 'f=f - mean(f)'",
        "set 'm=max(f)' then pad -c f --to 3",
        "pad --to longest --mask-as mask",
        "pad --after 1 --fill 7",
        "pad --to 4 then unpad --value 0",
        "mask --where 'f > 4'",
        "mask --where 'random(f) < 0.5'",
        "mask --mode upper --axis -1",
        "roll --by 1 --axis 2",
        "roll --by 1 --axis -1",
        "roll --by 1 --axis flat",
        "gather --at 2,0 --axis 2",
        "cast --to int8",
        "sparsify --indices-as i then densify --indices i --values f --width 3",
        "stack -c f,f --as g",
        "gather-pad --before 0",
        "window --size 2 then reverse then set 'f=f * 2'",
        "shuffle then pack --to 2 then pad --to 2",
    ],
)
def test_as_tensor_cells(host_cli, steps):
    want = result(host_cli, steps, frames(TENSORS)).to_pydict()
    for rows in (1, 100):
        assert result(host_cli, f"{steps} --chunk-rows {rows}", frames()).to_pydict() == want


def test_on_each_device(cli):
    rows = [None, [None, [1, None]], [[3, 4]]]
    assert result(cli, "set 'f=f + 1'", frames(rows=rows))["f"].to_pylist() == [None, [None, [2, None]], [[4, 5]]]


def test_a_column_that_is_only_read_keeps_its_type(host_cli):
    kind = pa.large_list(pa.field("frame", pa.list_(pa.float32())))
    table = result(host_cli, "set 's=sum(f)' then filter --where 'len(f) > 0'", frames(kind))
    assert table["f"].type == kind
    assert table.to_pydict() == {"f": ROWS[2:], "s": [[5, 7, 9], [7, 8, 9], [3, 5, 7]]}


@pytest.mark.parametrize(
    ("steps", "want"),
    [
        ("set 'n=len(f)'", RAGGED),
        ("reverse", [row[::-1] for row in RAGGED]),
        ("filter --where 'pos(f) < 1'", [row[:1] for row in RAGGED]),
        ("pad --to 2", [[*row, None, None][:2] for row in RAGGED]),
        ("pad --after 1 --fill '[9]'", [[*row, [9]] for row in RAGGED]),
        ("roll --by 1 --axis -1", [row[-1:] + row[:-1] for row in RAGGED]),
        ("filter --where 'row() < 2' then set 'f=f * 2'", [[], [[2, 4]]]),
    ],
)
def test_ragged_lists_still_move(host_cli, steps, want):
    for rows in (1, 100):
        assert result(host_cli, f"{steps} --chunk-rows {rows}", frames(rows=RAGGED))["f"].to_pylist() == want


@pytest.mark.parametrize("rows", [1, 100])
def test_the_row_that_differs_is_named(host_cli, rows):
    message = refusal(host_cli, f"set 'f=f + 1' --chunk-rows {rows}", frames(rows=RAGGED), 3)
    assert "in.arrow, row 2, column 'f', step 1 (set): an inner list has the length 1, and the first has 2" in message
    deep = {"f": [[[[1], [2]]], [[[3], [4, 5]]], [[[6]]]]}
    assert "row 1, column 'f'" in host_cli("convert", write(deep), "-o", "f.npy", status=3).stderr


def test_json_and_groups_to_npy(host_cli):
    Path("in.jsonl").write_text('{"k": 2, "e": [1, 2.5]}\n{"k": 1, "e": [3, 4]}\n{"k": 2, "e": [5, 6]}\n')
    host_cli(*shlex.split("group --by k then pad --to 2 --keep e in.jsonl -o e.npy"))
    assert np.load("e.npy").tolist() == [[[3, 4], [0, 0]], [[1, 2.5], [5, 6]]]
    host_cli("convert", write(frames()), "-o", "flat.npy", "--lengths-out", "lengths.npy")
    assert np.load("flat.npy").tolist() == [frame for row in ROWS for frame in row]


@pytest.mark.parametrize("option", [[], ["--per-file"]])
def test_a_file_of_empty_rows_comes_first(host_cli, option):
    Path("in").mkdir()
    for number, rows in enumerate([ROWS[:2], ROWS[2:]]):
        pq.write_table(pa.table(frames(rows=rows)), f"in/{number}.parquet")
    host_cli("pad", "--to", 3, "--fill", 0, "in", "-o", "out/", "--format", "npy", *option)
    assert np.load("out/1.npy").shape == (3, 3, 3)
    if not option:
        np.testing.assert_array_equal(np.load("out/0.npy"), np.zeros((2, 3, 3)))


def test_a_job_of_an_array_needs_no_other_file(host_cli):
    Path("in").mkdir()
    for number in range(2):
        pq.write_table(pa.table(frames()), f"in/{number}.parquet")
    for number in range(2):
        host_cli("set", "f=f + 1", "in", "-o", "out/", "--shard", f"{number}/2")
    assert pq.read_table("out/1.parquet")["f"][3].as_py() == [[8, 9, 10]]


def test_down_a_pipe(host_cli):
    script = f"seqtool convert {write(frames())} --chunk-rows 1 | seqtool pad --to 3 then set 'f=f + 1' -o out.arrow"
    subprocess.run(["sh", "-ec", SHELL_FUNCTION + script], check=True)
    assert read()["f"][3].as_py() == [[8, 9, 10], [1, 1, 1], [1, 1, 1]]


def test_null_fill_reaches_the_elements(host_cli):
    table = frames(rows=[[None, [1, None]]]) | {"n": [1]}
    assert result(host_cli, "convert --null-fill 0", table)["f"].to_pylist() == [[[0, 0], [1, 0]]]


def test_explain_shows_the_shape(host_cli):
    assert "float32[2, 3]" in host_cli("pad", "--to", 2, write(frames()), "--explain").stdout


def test_from_python(tmp_path):
    table = pa.table(frames())
    assert Chain.parse("set 'f=f * 2'")(table)["f"][3].as_py() == [[14, 16, 18]]
    batch = next(Chain.parse("convert").batches(write(frames(), str(tmp_path / "even.arrow"))))
    assert batch["f"].values.shape == (6, 3)
    batch = next(Chain.parse("convert").batches(write(frames(rows=RAGGED), str(tmp_path / "ragged.arrow"))))
    assert batch["f"].to_pylist() == RAGGED
    grouped = Chain.parse("group --by k")({"k": np.array([1, 1]), "e": Ragged(np.arange(4), np.array([2, 2]))})
    assert grouped["e"].values.tolist() == [[0, 1], [2, 3]]


@pytest.mark.slow
def test_what_datasets_and_duckdb_write(host_cli):
    import datasets
    import duckdb

    features = datasets.Features({"f": datasets.Array2D((None, 3), "float32")})
    datasets.Dataset.from_dict({"f": ROWS[2:]}, features).save_to_disk("saved")
    duckdb.sql(f"copy (select unnest({ROWS[2:]})::float[][] as f) to 'duck.parquet'")
    for source in ("saved", "duck.parquet"):
        host_cli("pad", "--to", 3, source, "-o", "f.npy")
        assert np.load("f.npy").tolist() == [(row + [[0, 0, 0]] * 2)[:3] for row in ROWS[2:]]
    host_cli("set", "s=sum(f)", "saved", "--format", "hf", "-o", "again")
    assert datasets.load_from_disk("again").features["f"] == features["f"]
