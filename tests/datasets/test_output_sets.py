"""{n} and {split} in an output's name, and the folders of splits that give that column."""

import json
import os
import resource
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.errors import DataError
from tests.formats.tables import files_in, piped, read, write

ROWS = [[1, 2, 3], [], [4], [5, 6, 7, 8, 9, 10, 11], [], [12, 13], [14]]
SPLITS = ["train", "val", "train", "test", "train", "val", "train"]


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"x": pa.array(ROWS, pa.list_(pa.uint16())), "split": SPLITS}), "in.parquet")


@pytest.fixture
def run(host_cli):
    return lambda line, **options: host_cli(*shlex.split(line), **options)


def visible(folder="out"):
    return sorted(name for name in files_in(Path(folder)) if not name.startswith((".", "_")))


def values(folder="out", column="x"):
    return {name: read(f"{folder}/{name}")[column].to_pylist() for name in visible(folder)}


def of_split(name):
    return [row for row, split in zip(ROWS, SPLITS, strict=True) if split == name]


@pytest.mark.parametrize("chunk_rows", [1, 2, 100])
@pytest.mark.parametrize(
    ("option", "stops"),
    [("--rows-per-file 3", [3, 6, 7]), ("--cells-per-file 4", [3, 5, 7]), ("--rows-per-file 1k", [7])],
)
def test_parts_end_between_rows(run, option, stops, chunk_rows):
    run(f"convert in.parquet -o out/{{n}}.parquet {option} --chunk-rows {chunk_rows}")
    bounds = zip([0, *stops], stops, strict=False)
    assert values() == {f"{n:05d}.parquet": ROWS[start:stop] for n, (start, stop) in enumerate(bounds)}


def test_explain_lists_no_split_column_among_those_written(run):
    reading, writing = run("reverse in.parquet -o out/{split}.parquet --explain").stdout.split("\nwrite ")
    assert "'split'" in reading and "'split'" not in writing and "'x'" in writing


@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_flat_formats_cut_cells_exactly(run, chunk_rows):
    start = f"convert in.parquet --keep x --chunk-rows {chunk_rows}"
    run(f"{start} -o out/{{n}}.bin --cells-per-file 3 --lengths-out cuts/{{n}}.npy")
    found = [np.fromfile(f"out/{name}", np.uint16).tolist() for name in visible()]
    assert found == [[1, 2, 3], [4, 5, 6], [7, 8, 9], [10, 11, 12], [13, 14]]
    assert [np.load(f"cuts/{name}").tolist() for name in visible("cuts")] == [[3, 0], [1, 2], [3], [2, 0, 1], [1, 1]]
    run(f"{start} -o llmc/{{n}}.bin --format llmc --max-file-size {1024 + 14}")
    assert list(values("llmc", "values").values()) == [[list(range(1, 8))], [list(range(8, 15))]]


@pytest.mark.parametrize("name", ["parquet", "jsonl.gz", "arrow", "npz", "idx"])
def test_sized_parts_do_not_depend_on_chunks_and_come_from_a_pipe(run, name):
    rows = [[0] * 8] * 500 + np.random.default_rng(0).integers(0, 2**31, (1500, 8)).tolist()
    write({"x": rows}, "big.arrows", chunk_rows=333)
    run(f"convert big.arrows -o a/{{n}}.{name} --max-file-size 20K --threads 1")
    with piped(Path("big.arrows").read_bytes()) as pipe:
        run(f"convert {pipe} -o b/{{n}}.{name} --max-file-size 20K --chunk-rows 37 --memory 8M")
    sizes = [{path: len(data) for path, data in files_in(Path(folder)).items()} for folder in "ab"]
    assert sizes[0] == sizes[1] and 14 << 10 < max(sizes[0].values()) <= 20 << 10
    assert read("b").columns[0].to_pylist() == rows


@pytest.mark.parametrize("limit", ["--rows-per-file 900", "--cells-per-file 50k", "--max-file-size 200K"])
def test_parts_and_splits_on_each_device(cli, limit):
    rows = np.random.default_rng(0).integers(0, 2**31, (2000, 64)).tolist()
    pq.write_table(pa.table({"x": rows, "split": ["a", "b"] * 1000}), "big.parquet")
    cli("reverse", "big.parquet", "-o", "out/{n}.parquet", *limit.split())
    assert len(visible()) > 2 and read("out")["x"].to_pylist() == [row[::-1] for row in rows]
    cli("reverse", "big.parquet", "-o", "by/{split}/{n}.parquet", *limit.split())
    assert read("by/b")["x"].to_pylist() == [row[::-1] for row in rows[1::2]]


@pytest.mark.parametrize(
    "output", ["out/{n}.parquet", "out/{n}/{col}.jsonl", "out/p{n}.idx --keep x", "out/{split}/{n}.arrow"]
)
def test_surplus_parts_go(run, output):
    run(f"filter --where len(x)>0 in.parquet -o {output} --rows-per-file 1")
    for folder in ("out", "fresh"):
        run(f"head --rows 1 in.parquet -o {output.replace('out', folder)} --rows-per-file 4")
    assert sorted(path.relative_to("out") for path in Path("out").rglob("*")) == sorted(
        path.relative_to("fresh") for path in Path("fresh").rglob("*")
    )


def test_a_file_that_only_looks_like_a_part_stays(run):
    os.mkdir("out")
    Path("out/20240101.parquet").write_bytes(b"a date")
    os.link("in.parquet", "out/00007.parquet")
    options = "-o out/{n}.parquet --rows-per-file 5"
    assert "an input of the run" in run(f"convert out/00007.parquet {options}", status=2).stderr
    assert "would pass for a part" in run(f"convert in.parquet {options}", status=2).stderr
    os.rename("out/00007.parquet", "moved.parquet")
    run(f"convert in.parquet {options}")
    assert visible() == ["00000.parquet", "00001.parquet", "20240101.parquet"]
    assert "--report" in run(f"convert in.parquet {options} --report out/00009.parquet", status=2).stderr


def test_parts_among_the_inputs_need_an_exclusion(run):
    hint = run("convert . -o p-{n}.parquet --rows-per-file 5", status=2).stderr.partition("with ")[2]
    for _ in range(2):
        run(f"convert . -o p-{{n}}.parquet --rows-per-file 5 {hint.strip().removesuffix('.')}")
    assert read("p-00001.parquet")["x"].to_pylist() == ROWS[5:]


def test_finished_parts_are_closed(run):
    write({"x": np.arange(150)}, "many.arrow", chunk_rows=150)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/proc/self/fd"))) + 60, limits[1]))
    try:
        run("convert many.arrow -o out/{n}.npz --rows-per-file 1 --threads 2")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(visible()) == 150


def test_shards_are_cut_by_the_same_options(run):
    run("convert in.parquet -o out/ --rows-per-file 2")
    run("convert in.parquet -o out/ --cells-per-file 11")
    assert values() == {"in-00000.parquet": ROWS[:5], "in-00001.parquet": ROWS[5:]}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o {n}.parquet", "--rows-per-file N"),
        ("-o o.parquet --cells-per-file 3", "needs {n}"),
        ("-o o --format hf --max-file-size 1M", "needs {n}"),
        ("-o {n}.parquet --rows-per-file 1 --max-file-size 1M", "do not go together"),
        ("-o {shard-id}.parquet", "no field {shard-id}"),
        ("-o out/{split}/", "takes no {split}"),
        ("-o {n}.npy --keep x --rows-per-file 1 --lengths-out l.npy", "only one of"),
        ("-o {split}.parquet --keep split", "no other to write"),
    ],
)
def test_refusals(run, words, message):
    assert message in run(f"convert in.parquet {words}", status=2).stderr
    assert os.listdir() == ["in.parquet"]


def test_an_output_for_each_split(run):
    run("convert in.parquet --keep x -o out/{split}.parquet --chunk-rows 3")
    assert values() == {f"{name}.parquet": of_split(name) for name in SPLITS}
    assert pq.read_schema("out/val.parquet").names == ["x"]
    assert "needs a column 'split'" in run("convert out/val.parquet -o {split}.parquet", status=2).stderr


def test_only_recorded_splits_are_removed(run):
    run("convert in.parquet -o {split}.parquet")
    run("head --rows 2 in.parquet -o {split}.parquet")
    assert visible(".") == ["in.parquet", "train.parquet", "val.parquet"]
    Path("val.parquet").write_bytes(b"the user's own")
    assert "has changed since" in run("head --rows 1 in.parquet -o {split}.parquet", status=2).stderr
    assert Path("val.parquet").read_bytes() == b"the user's own"


def test_a_split_never_replaces_an_input(run):
    os.rename("in.parquet", "val.parquet")
    assert "an input of the run" in run("convert val.parquet -o {split}.parquet", status=2).stderr
    assert os.listdir() == ["val.parquet"]


def test_splits_are_escaped():
    write({"x": [1, 2, 3, 4], "split": ["../a", "", "{col}", "%"]}, "out/{split}-{col}.npy")
    assert visible() == ["%-x.npy", "%25-x.npy", "%2E.%2Fa-x.npy", "{col}-x.npy"]


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        (["a", None], "row 1.*null"),
        (["a", "A"], "one name"),
        (list(range(300)), "more than 256"),
        (["a" * 300], "long"),
    ],
)
def test_bad_splits(splits, message):
    with pytest.raises(DataError, match=message):
        write({"x": range(len(splits)), "split": splits}, "out/{split}.npy", chunk_rows=1000)
    assert os.listdir() == ["in.parquet"]


def test_interleaved_splits_share_the_memory_for_row_groups(run):
    pq.write_table(pa.table({"x": np.arange(400_000), "split": np.arange(400_000) % 20}), "big.parquet")
    run("convert big.parquet -o out/{split}.parquet --memory 16M")
    assert pq.ParquetFile("out/7.parquet").num_row_groups > 1
    assert read("out/7.parquet")["x"].to_pylist() == list(range(7, 400_000, 20))


def test_a_dataset_dict_and_its_column(run):
    run("convert in.parquet --drop split --format hf -o ds")
    run("convert in.parquet --keep x --format hf -o ds")
    assert sorted(os.listdir("ds")) == ["dataset_dict.json", "test", "train", "val"]
    run("convert ds -o all.parquet")
    assert pq.read_table("all.parquet")["split"].to_pylist() == sorted(SPLITS, key=SPLITS.index)
    assert pq.read_schema("all.parquet").field("split").metadata is None
    assert json.loads(run("info ds --json").stdout)["rows"] == 7
    for words in (
        "convert --keep x",
        "convert --keep x --null-rows drop",
        "reverse --keep x",
        "head --rows 3 --keep x",
    ):
        assert "several splits" in run(f"{words} ds -o o.parquet", status=2).stderr
    run("convert ds --drop split -o o.bin")
    run("""filter --where 'split == "val"' ds --keep x -o o.parquet""")
    assert read("o.parquet")["x"].to_pylist() == of_split("val")
    run("""filter --where 'split == "val"' ds --format hf -o ds""")
    assert sorted(os.listdir("ds")) == ["dataset_dict.json", "val"]
    run("convert ds -o out/{split}.parquet")
    assert values() == {"val.parquet": of_split("val")}


@pytest.mark.slow
def test_datasets_loads_a_dataset_dict(run):
    datasets = pytest.importorskip("datasets")
    datasets.Dataset.from_dict({"y": [1]}).save_to_disk("ds")
    run("convert in.parquet --format hf -o ds")
    loaded = datasets.load_from_disk("ds")
    assert {name: part.to_dict() for name, part in loaded.items()} == {name: {"x": of_split(name)} for name in SPLITS}


@pytest.mark.parametrize("folder", ["hub/data", "hub"])
def test_hub_shards_give_the_column(run, folder):
    for number, name in enumerate(["train_gen", "train_sft"]):
        write({"x": [number]}, f"{folder}/{name}-00000-of-00001.parquet")
    assert read("hub").to_pydict() == {"x": [0, 1], "split": ["train_gen", "train_sft"]}
    assert "several splits" in run("convert hub --keep x -o o.npy", status=2).stderr


@pytest.mark.parametrize(
    "names", ["trainset testset", "TrainData TestData", "validation_matched validation_mismatched"]
)
def test_splits_by_their_names_are_not_merged(run, names):
    for name in names.split():
        write({"x": [1]}, f"data/{name}.jsonl")
    assert "several splits" in run("convert data -o o.parquet", status=2).stderr


def test_pack_keeps_splits_apart_in_token_files(run):
    run("pack --to 2 in.parquet --keep x --format llmc --cells-per-file 4 -o out/{split}-{n}.bin")
    found = {name: rows[0] for name, rows in values(column="values").items()}
    assert found["train-00000.bin"] == [1, 2, 3, 4] and found["val-00000.bin"] == [12, 13]


@pytest.mark.parametrize("name", ["{n}", "{split}-{n}"])
def test_a_gap_in_the_old_parts_is_refused_before_the_work(run, name):
    output = f"-o out/{name}.parquet --rows-per-file 1"
    run(f"convert in.parquet {output}")
    start = name.replace("{split}", "train").removesuffix("{n}")
    os.remove(f"out/{start}00001.parquet")
    # This chain would fail at its fourth row, with status 3.
    error = run(f"pad --to 3 in.parquet {output} --chunk-rows 1", status=2).stderr
    assert f"{start}00002.parquet" in error and "Part 1 is missing" in error
    for number in range(2, 7):
        Path(f"out/{start}{number:05d}.parquet").unlink(missing_ok=True)
    run(f"convert in.parquet {output}")
    assert len(visible()) == len(ROWS)


def test_the_removal_of_the_marker_is_synced(run, monkeypatch):
    calls, unlink = [], os.unlink
    monkeypatch.setattr(os, "unlink", lambda path: (unlink(path), calls.append(("unlink", os.path.dirname(path)))))
    monkeypatch.setattr(os, "fsync", lambda fd: calls.append(("sync", os.readlink(f"/proc/self/fd/{fd}"))))
    run("convert in.parquet -o out/{n}.parquet --rows-per-file 5")
    markers = os.path.realpath("out/.seqtool-unfinished")
    assert calls[-2:] == [("unlink", markers), ("sync", markers)]
