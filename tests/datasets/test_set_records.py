"""What `dataset_dict.json` and an output's record say of a folder holds, whatever the names in it."""

import json
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.formats.tables import files_in, read

NAMES = ["train", "_holdout", "cache", "backup", "old", "train_old", "README", "meta", "a.bak", "test"]
ROWS = [[number] * (number + 1) for number in range(len(NAMES))]


@pytest.fixture
def run(host_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"x": ROWS, "_id": range(len(ROWS)), "split": NAMES}), "in.parquet")
    return lambda line, **options: host_cli(*shlex.split(line), **options)


def by_split(path, column="x"):
    table = read(path)
    return dict(zip(table["split"].to_pylist(), table[column].to_pylist(), strict=True))


def test_a_dataset_dict_is_its_listed_splits(run):
    run("convert in.parquet --format hf -o dd")
    shutil.copytree("dd/train", "dd/unlisted")
    assert read("dd")["split"].to_pylist() == NAMES
    assert read("dd/**/*.arrow").num_rows == len(NAMES) + 1
    run("shuffle dd --format hf -o dd")
    assert by_split("dd") == dict(zip(NAMES, ROWS, strict=True))
    shutil.rmtree("dd/old")
    assert "--exclude dd/old" in run("convert dd -o o.parquet", status=3).stderr
    run("convert dd -o o.parquet --exclude dd/old")
    assert read("o.parquet").num_rows == len(NAMES) - 1


def test_a_run_in_place_removes_no_split_that_it_did_not_read(run):
    run("convert in.parquet --format hf -o dd")
    before = files_in(Path("dd"))
    assert "would remove it" in run("shuffle dd --exclude test --format hf -o dd", status=2).stderr
    assert files_in(Path("dd")) == before
    run("set _id=7 dd/test --format hf -o dd/test")
    assert list(by_split("dd", "_id").values()) == [*range(len(NAMES) - 1), 7]


@pytest.mark.parametrize(
    "output",
    [
        "{split}.parquet",
        "{split} --format parquet",
        "{split} --format hf",
        "{split}.json --format jsonl",
        "{split}/{n}.parquet --rows-per-file 1",
        "{split}-{n}.parquet --rows-per-file 1",
    ],
)
def test_splits_come_back_from_their_folder(run, output):
    run(f"convert in.parquet -o V/{output}")
    assert not [name for name in os.listdir("V") if name.startswith("_")]
    assert "would be merged" in run("convert V --keep x -o o.parquet", status=2).stderr
    run("convert V -o W/{split}.parquet")
    assert by_split("W") == dict(zip(NAMES, ROWS, strict=True))


def test_a_split_as_a_partition(run):
    run("convert in.parquet -o V/split={split}/data.parquet")
    assert by_split("V") == dict(zip(NAMES, ROWS, strict=True))


@pytest.mark.parametrize("output", ["{col}.npy", "{col}/a.npy", "{col}/", "{col}/{n}.npy --rows-per-file 4"])
def test_a_hidden_column_is_not_passed_over(run, output):
    run(f"set y=_id+1 in.parquet --keep _id,y -o C/{output}")
    assert {"_id", "_id.npy"} & set(os.listdir("C"))
    assert "columns" in run("convert C -o o.parquet", status=2).stderr


def test_old_lengths_and_columns_of_parts_go(run):
    run("convert in.parquet --keep x -o B/{n}.bin --cells-per-file 30 --lengths-out B/{n}.lengths.npy")
    run("shuffle in.parquet --keep x -o B/{n}.bin --cells-per-file 30")
    run("convert in.parquet --keep _id -o B/{col}-{n}.npy --rows-per-file 50")
    run("set y=_id in.parquet --keep y -o B/{col}-{n}.npy --rows-per-file 50")
    assert sorted(name for name in os.listdir("B") if name[0] != ".") == ["00000.bin", "00001.bin", "y-00000.npy"]


def test_old_lengths_of_one_file_are_not_left(run):
    run("convert in.parquet --keep x -o B/a.bin --lengths-out B/a.lengths.npy")
    error = run("head --rows 2 in.parquet --keep x -o B/a.bin", status=2).stderr
    run(f"head --rows 2 in.parquet --keep x -o B/a.bin {error.partition('too with ')[2]}")
    assert np.load("B/a.lengths.npy").tolist() == [1, 2]


def test_a_record_of_another_version_is_refused(run):
    run("convert in.parquet -o V/{split}.parquet")
    (path,) = Path("V").glob(".seqtool-set-*")
    record = json.loads(path.read_text())
    assert record["version"] == 1 and record["files"]["%5Fholdout.parquet"]["split"] == "_holdout"
    path.write_text(json.dumps({**record, "version": 2}))
    assert "later seqtool" in run("convert V -o o.parquet", status=3).stderr


def test_pack_points_to_an_output_for_each_split(run):
    run("convert in.parquet --keep x --format hf -o dd")
    for keep in ("--keep x", ""):
        error = run(f"pack --to 4 dd {keep} -o a.jsonl", status=2).stderr
        assert "{split}" in error and "keep the column" not in error
        run(f"pack --to 4 dd {keep} -o P/{{split}}.jsonl")
    assert read("P/cache.jsonl")["x"].to_pylist() == [[2, 2, 2]]


def test_resume_is_to_be_left_out_of_a_run_to_parts(run):
    line = "shuffle in.parquet -o w/{n}.parquet --rows-per-file 50"
    assert "one job. Leave --resume out" in run(f"{line} --resume", status=2).stderr
    run(line)
