"""An output, its lengths and the report replace nothing that the run needs, and a report is never stale."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from seqtool.storage.commit import Commit, atomic_file
from tests.formats.tables import files_in
from tests.shards.folders import read, write
from tests.storage import faults


@pytest.fixture
def files(host_cli, tmp_path):
    write("in/a.parquet", [[1, 0]])
    write("in/b.parquet", [[0, 1]])
    np.save("t.npy", np.arange(2))
    np.save("fill.npy", np.int32(7))
    Path("recipe").write_text("reverse")
    host_cli("convert", "in", "-o", "flat.npy", "--lengths-out", "lengths.npy")
    host_cli("convert", "in", "-o", "m.idx")
    return files_in(tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        "convert in -o o.parquet --report in/b.parquet",
        "convert in/*.parquet -o o.parquet --report in/b.parquet",
        "convert in -o out/ --report in/b.parquet",
        "convert in -o out/ --report out/a.parquet",
        "convert in -o out/{col}/ --report out/x/a.parquet",
        "convert in -o out/ --max-file-size 1M --report out/a-00001.parquet",
        "convert in -o out/ --report out/_manifest.json",
        "convert in -o {col}.npy --report x.npy",
        "convert in -o o.idx --report o.bin",
        "convert in --format hf -o ds --report ds/state.json",
        "convert m.idx -o o.parquet --report m.bin",
        "--recipe recipe in -o o.parquet --report recipe",
        "--recipe recipe in -o out/ --report recipe",
        "--recipe recipe in -o recipe --format jsonl",
        "--recipe recipe in -o o.npy --lengths-out recipe",
        "convert in --with t=t.npy -o o.parquet --report t.npy",
        "pad --to 3 --fill @fill.npy in -o o.parquet --report fill.npy",
        "gather --table t.npy --indices x --as y in --keep y -o t.npy",
        "gather --table t.npy --indices x --as y in --keep y -o o.npy --lengths-out t.npy",
        "convert in -o o.npy --lengths-out in/a.parquet",
        "convert flat.npy --lengths-from lengths.npy -o o.npy --lengths-out flat.npy",
        "pad --eos 1 flat.npy --lengths-from lengths.npy -o o.npy --lengths-out lengths.npy",
        "convert flat.npy --lengths-from lengths.npy -o lengths.npy",
        "categorify --vocab in/b.parquet in/a.parquet -o in/b.parquet",
        "decontaminate --against in/b.parquet in/a.parquet -o in/b.parquet",
        "decontaminate --against in m.idx -o in/b.parquet",
        "decontaminate --against in/b.parquet m.idx -o in/ --prune --format parquet",
    ],
)
def test_nothing_that_the_run_needs_is_replaced(host_cli, files, tmp_path, line):
    assert "would replace" in host_cli(*line.split(), status=2).stderr
    assert files_in(tmp_path) == files


def test_a_folder_or_a_saved_dataset_does_not_replace_the_evaluation_set(host_cli, files):
    write("evals/a.parquet", [[5]])
    host_cli("convert", "evals", "--format", "hf", "-o", "saved")
    for words in (["evals/a.parquet", "-o", "evals/"], ["saved", "-o", "saved", "--format", "hf"]):
        assert "would replace" in host_cli("decontaminate", "in", "--against", *words, status=2).stderr


@pytest.mark.parametrize("output", ["in/clean.parquet", "in/{n}.parquet --rows-per-file 1", "in/clean/"])
def test_the_output_does_not_join_the_evaluation_set(host_cli, files, output):
    message = host_cli("decontaminate", "--against", "in", "m.idx", "-o", *output.split(), status=2).stderr
    assert "among the files of --against in" in message


def test_values_and_their_lengths_may_be_replaced_together(host_cli, files):
    host_cli(
        "pad", "--eos", 5, "flat.npy", "--lengths-from", "lengths.npy", "-o", "flat.npy", "--lengths-out", "lengths.npy"
    )
    assert (np.load("flat.npy").tolist(), np.load("lengths.npy").tolist()) == ([1, 0, 5, 0, 1, 5], [3, 3])


@pytest.mark.parametrize("source", ["in", "in/*.parquet"])
@pytest.mark.parametrize("name", ["all.parquet", "b.parquet"])
def test_an_output_is_not_put_among_its_inputs(host_cli, files, tmp_path, source, name):
    assert f"--exclude {name}" in host_cli("reverse", source, "-o", f"in/{name}", status=2).stderr
    assert files_in(tmp_path) == files
    for _ in range(2):
        host_cli("reverse", source, "-o", f"in/{name}", "--exclude", name)
    assert read(f"in/{name}") == ([[0, 1]] if name == "b.parquet" else [[0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("pad --to 1 in -o o.parquet", 3),
        ("pad --to 1 in -o out/", 3),
        ("reverse inn -o o.parquet", 2),
        ("--recipe missing in -o o.parquet", 2),
        ("reverse in -o o.parquet --threads none", 2),
    ],
)
def test_a_failed_run_leaves_no_report(host_cli, files, line, status):
    host_cli("reverse", "in", "-o", "o.parquet", "--report", "report.json")
    assert json.loads(Path("report.json").read_text())["rows_out"] == 2
    host_cli(*line.split(), "--report", "report.json", status=status)
    assert not os.path.exists("report.json")


def test_a_report_that_cannot_be_saved_leaves_the_old_output(host_cli, files):
    Path("o.parquet").write_bytes(b"old")
    host_cli("reverse", "in", "-o", "o.parquet", "--report", "/dev/full", status=1)
    assert Path("o.parquet").read_bytes() == b"old"


def test_a_run_on_another_machine_neither_clears_nor_publishes_a_live_runs_file(tmp_path):
    """The other run has another host name, and its locks do not reach here."""
    other_run = f"""
import fcntl, os
from seqtool.storage.commit import Commit
fcntl.flock, os.uname = lambda *_: None, lambda: os.uname_result(("", "elsewhere", "", "", ""))
del os.O_TMPFILE
Commit().create({str(tmp_path / "out")!r}).write(b"unfinished")
os._exit(0)"""
    with faults.faulty(faults.fail, -1, unnamed_files=False), Commit() as commit:
        commit.create(str(tmp_path / "out")).write(b"whole")
        subprocess.run([sys.executable, "-c", other_run], check=True)
    assert sorted(files_in(tmp_path).values()) == [b"unfinished", b"whole"]
    assert (tmp_path / "out").read_bytes() == b"whole"

    (left,) = tmp_path.glob(".*/*")
    os.utime(left, (0, 0))
    with atomic_file(str(tmp_path / "out")):
        pass
    assert os.listdir(tmp_path) == ["out"]
