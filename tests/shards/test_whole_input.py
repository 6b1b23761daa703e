"""The shards of -o DIR/ hold what -o FILE would."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.command_line import SHELL_FUNCTION
from tests.conftest import ROOT
from tests.shards.folders import counts, make, read, write


def lines(path, *rows):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def rows_of(folder):
    return [row for path in sorted(Path(folder).rglob("*.parquet")) for row in pq.read_table(path).to_pylist()]


@pytest.fixture
def three_files(tmp_path):
    write(tmp_path / "in/a.parquet", [[1, 2, 3], [4]])
    write(tmp_path / "in/b.parquet", [])
    write(tmp_path / "in/c.parquet", [[5, 6], [], [7, 8, 9, 10, 11]])
    np.save(tmp_path / "y.npy", np.arange(5) * 10)


@pytest.mark.parametrize(
    "line",
    [
        "pad --to longest",
        "head -n 3",
        "set id=row()",
        "set r=randint(0,1000000)",
        "filter --where len(x)>0 --indices-as i",
        "convert --with y=y.npy",
        "filter --where y>0 then set id=row() --with y=y.npy",
        "filter --where row()!=1 then window --size 2 then set id=row() then head -n 5",
        "filter --where row()<4 then pad --to longest then filter --where row()>0 then pad --to longest",
        "mask --mode upper",
    ],
)
def test_the_shards_hold_what_one_file_would(cli, three_files, line):
    cli(*line.split(), "in", "-o", "one.parquet")
    cli(*line.split(), "in", "-o", "out/")
    assert rows_of("out") == pq.read_table("one.parquet").to_pylist()


@pytest.mark.parametrize("step", ["roll --axis 0 --by 1", "roll --axis flat --by 1", "gather-pad --before 0 --after 0"])
def test_a_step_that_moves_rows_between_files_is_refused(host_cli, three_files, step):
    assert "--per-file" in host_cli(*step.split(), "in", "-o", "out/", status=2).stderr
    assert not os.path.exists("out")
    host_cli(*step.split(), "in", "-o", "out/", "--per-file")
    host_cli(*step.split(), "in/c.parquet", "-o", "one.parquet")
    assert pq.read_table("out/c.parquet") == pq.read_table("one.parquet")


@pytest.mark.parametrize("line", ["pad --to longest", "set id=row()", "head -n 1", "convert --with y=y.npy"])
def test_a_job_of_an_array_refuses_what_needs_the_other_files(host_cli, three_files, line):
    assert "--per-file" in host_cli(*line.split(), "in", "-o", "out/", "--shard", "0/2", status=2).stderr


def test_per_file(host_cli, three_files):
    host_cli("head", "-n", 1, "then", "pad", "--to", "longest", "in", "-o", "out/", "--per-file")
    assert rows_of("out") == [{"x": [1, 2, 3]}, {"x": [5, 6]}]


def test_the_longest_row_of_arrays_of_two_widths(host_cli):
    os.mkdir("in")
    np.save("in/a.npy", np.ones((1, 2), np.int32))
    np.save("in/b.npy", np.ones((1, 3), np.int32))
    host_cli("pad", "--to", "longest", "in", "-o", "out/")
    assert [np.load(f"out/{name}.npy").tolist() for name in "ab"] == [[[1, 1, 0]], [[1, 1, 1]]]


def test_resuming_writes_again_what_a_new_file_changes(host_cli, three_files):
    words = ("pad", "--to", "longest", "in", "-o", "out/", "--resume")
    assert counts(host_cli, *words) == (3, 0, 0)
    write("in/d.parquet", [[1]])
    assert counts(host_cli, *words) == (1, 3, 0)
    write("in/e.parquet", [[1] * 6])
    assert counts(host_cli, *words) == (5, 0, 0)
    assert {len(row["x"]) for row in rows_of("out")} == {6}


def test_shards_of_per_file_are_not_resumed_as_one_input(host_cli, three_files):
    host_cli("set", "id=row()", "in", "-o", "out/", "--per-file")
    host_cli("set", "id=row()", "in", "-o", "out/", "--resume")
    assert [row["id"] for row in rows_of("out")] == [0, 1, 2, 3, 4]


def test_a_mended_file_renumbers_those_after_it(host_cli, three_files):
    os.rename("in/a.parquet", "good")
    Path("in/a.parquet").write_bytes(b"PAR1")
    words = ("set", "id=row()", "in", "-o", "out/", "--keep-going", "--resume")
    assert counts(host_cli, *words, status=3) == (2, 0, 1)
    os.replace("good", "in/a.parquet")
    host_cli(*words)
    assert [row["id"] for row in rows_of("out")] == [0, 1, 2, 3, 4]


def test_json_types_come_from_all_files(host_cli):
    lines("in/a.jsonl", {"x": [1]})
    lines("in/b.jsonl")
    lines("in/c.jsonl", {"x": [0.5], "note": "new"})
    lines("in/d.jsonl", {"x": []})
    host_cli("pad", "--to", 2, "--fill", 0.25, "in", "-o", "one.parquet")
    host_cli("pad", "--to", 2, "--fill", 0.25, "in", "-o", "out/", "--format", "parquet")
    one = pq.read_table("one.parquet")
    assert rows_of("out") == one.to_pylist()
    assert all(pq.read_schema(f"out/{name}.parquet") == one.schema for name in "abcd")


def test_an_array_of_json_jobs_agrees_on_types_before_it_closes(host_cli):
    lines("in/a.jsonl", {"x": [1]})
    lines("in/b.jsonl", {"x": [0.5]})
    words = ("reverse", "in", "-o", "out/", "--resume", "--shard")
    host_cli(*words, "0/2")
    assert "--resume" in host_cli(*words, "1/2", status=3).stderr
    assert not os.path.exists("out/_SUCCESS")
    host_cli(*words, "0/2")
    assert Path("out/a.jsonl").read_text() == '{"x":[1.0]}\n' and os.path.exists("out/_SUCCESS")


@pytest.mark.parametrize("output", ["out/{column}.npy", "out/{part}/", "{COL}.npy", "a-{n:03}.parquet", "{}.npy"])
def test_an_unknown_field_is_refused(host_cli, output):
    write("a.parquet", [[1]])
    assert "there is no field" in host_cli("convert", "a.parquet", "-o", output, status=2).stderr
    assert os.listdir() == ["a.parquet"]


def test_the_slurm_script_finishes_the_jobs_that_are_submitted_again(host_cli, tmp_path):
    script = re.search(r"```bash\n(.*?)```", (ROOT / "docs/scaling.md").read_text(), re.DOTALL)[1]
    make("corpus", 8)
    Path("prepare.txt").write_text("reverse")
    for job in (3, 7):
        environment = os.environ | {"SLURM_ARRAY_TASK_ID": str(job), "SLURM_ARRAY_TASK_COUNT": "2"}
        command = SHELL_FUNCTION + script.replace("/data/", shlex.quote(f"{tmp_path}/"))
        subprocess.run(["bash", "-c", command], env=environment, check=True)
    assert sorted(path.name for path in Path("out").rglob("*.parquet")) == ["006.parquet", "007.parquet"]
    assert read("out/1/007.parquet") == [row[::-1] for row in read("corpus/1/007.parquet")]


@pytest.mark.parametrize(
    ("kinds", "step"),
    [
        ((pa.timestamp("ms"), pa.timestamp("us")), "y=x+1000"),
        ((pa.float32(), pa.float64()), "y=x/3"),
        ((pa.int32(), pa.int64()), "y=x*2000000000"),
    ],
)
def test_shards_compute_in_the_type_of_all_files(host_cli, kinds, step):
    os.mkdir("in")
    for name, kind in zip("ab", kinds, strict=True):
        pq.write_table(pa.table({"x": pa.array([[2]], pa.list_(kind))}), f"in/{name}.parquet")
    host_cli("set", step, "in", "-o", "one.parquet")
    host_cli("set", step, "in", "-o", "out/")
    assert rows_of("out") == pq.read_table("one.parquet").to_pylist()
    assert pq.read_schema("out/a.parquet").types == pq.read_schema("one.parquet").types


def test_class_labels_that_differ_are_refused(host_cli):
    os.mkdir("in")
    for name, labels in (("a", ["n", "p"]), ("b", ["p", "n"])):
        info = {"info": {"features": {"label": {"names": labels, "_type": "ClassLabel"}}}}
        table = pa.table({"x": [[1]], "label": [0]}, metadata={"huggingface": json.dumps(info)})
        pq.write_table(table, f"in/{name}.parquet")
    assert "--per-file" in host_cli("reverse", "in", "-o", "out/", "--format", "npz", status=3).stderr
    host_cli("reverse", "in", "-o", "out/", "--drop", "label")
    host_cli("reverse", "in", "-o", "each/", "--per-file")


def test_slices_of_one_frame_gain_no_index_column(host_cli):
    import pandas as pd

    os.mkdir("in")
    frame = pd.DataFrame({"x": [[1], [2], [3], [4]]})
    frame.iloc[:2].to_parquet("in/0.parquet")
    frame.iloc[2:].to_parquet("in/1.parquet")
    host_cli("reverse", "in", "-o", "out/", "--format", "npy")
    assert np.load("out/1.npy").tolist() == [[3], [4]]
