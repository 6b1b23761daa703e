"""Steps that mark rows by other rows, under -o DIR/."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain
from seqtool.errors import DataError, RunError, UsageError
from seqtool.shards import marks
from tests.shards.folders import contents, manifest
from tests.shards.test_whole_input import rows_of
from tests.stages.test_marking import RunningSum

SUM = Chain(RunningSum(lag=3))


def write(name, numbers):
    table = pa.table(
        {"n": pa.array(numbers, pa.int64()), "x": pa.array([[1] * n for n in numbers], pa.list_(pa.int8()))}
    )
    pq.write_table(table, f"in/{name}.parquet")


def written(chain, **options):
    """Run to a folder, compare that with one file, and return how many shards were written."""
    report = chain.run("in", "out/", spill_dir="spill", **options)
    chain.run("in", "one.parquet")
    assert rows_of("out") == pq.read_table("one.parquet").to_pylist()
    assert os.listdir("spill") == []
    return report.shards["written"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    os.mkdir("spill")
    for name, numbers in {"b": [3, 1, 4], "c": [], "d": [1, 5], "f": [9, 2, 6, 5]}.items():
        write(name, numbers)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("convert", "convert"),
        ("filter --where row()!=1 then set n=n+row()", "filter --where sum%2>0 then set id=row()"),
        ("pad --to longest", "filter --where sum<20 then slice --stop 3 then unpad --value 0 then pad --to longest"),
        ("head -n 6", "head -n 4"),
    ],
)
def test_the_shards_hold_what_one_file_would(device, before, after):
    chain = Chain(*Chain.parse(before).verbs, *SUM.verbs, *Chain.parse(after).verbs)
    assert written(chain, device=device, chunk_rows=2) == 4


def test_resume_writes_exactly_the_shards_whose_marks_differ():
    written(SUM)
    write("g", [7])
    assert written(SUM, resume=True, chunk_rows=1) == 1
    write("d", [2, 5])
    assert written(SUM, resume=True) == 3
    write("a", [1])
    assert written(SUM, resume=True) == 5  # but for the empty one
    os.remove("in/f.parquet")
    assert written(SUM, resume=True, prune=True) == 1


def test_a_finished_folder_needs_no_keys(monkeypatch):
    written(SUM)
    monkeypatch.setattr(marks.Marker, "request", None)
    assert written(SUM, resume=True) == 0


def test_a_lost_shard_gets_its_marks_again():
    written(SUM)
    os.remove("out/f.parquet")
    assert written(SUM, resume=True) == 1


@pytest.mark.parametrize("step", ["convert", "set n=1//(n-5)"])
def test_keep_going_writes_nothing_without_every_files_keys(step):
    if step == "convert":
        Path("in/d.parquet").write_bytes(b"PAR1")
    with pytest.raises(DataError, match=r"(?s)in/d.parquet.*needs every file"):
        Chain(*Chain.parse(step).verbs, *SUM.verbs).run("in", "out/", keep_going=True, spill_dir="spill")
    assert not os.path.exists("out") and os.listdir("spill") == []


def test_keep_going_passes_over_a_fault_after_the_marks():
    with pytest.raises(DataError, match="1 of 4 shards failed"):
        Chain(*SUM.verbs, *Chain.parse("set y=1//(sum-9)").verbs).run("in", "out/", keep_going=True)
    assert [row["sum"] for row in rows_of("out")] == [3, 4, 8, 23, 25, 31, 36]


def test_a_file_that_changes_after_it_gave_its_keys_is_refused(monkeypatch):
    find = marks.Marker.marks
    monkeypatch.setattr(marks.Marker, "marks", lambda *arguments: (write("f", [1, 1, 1, 1]), find(*arguments))[1])
    with pytest.raises((DataError, RunError), match=r"in/f.parquet: .*changed"):
        SUM.run("in", "out/")


def test_in_place_and_in_an_array_it_is_refused():
    before = contents("in")
    with pytest.raises(UsageError, match="Write to another folder"):
        SUM.run("in", "in/")
    with pytest.raises(UsageError, match="--shard leaves to other jobs"):
        SUM.run("in", "out/", shard="0/2")
    assert contents("in") == before
    SUM.run("in", "in/", per_file=True)
    assert [row["sum"] for row in rows_of("in")] == [3, 4, 8, 1, 6, 9, 11, 17, 22]


@pytest.mark.parametrize("output", ["in/", "out/ --shard 0/2"])
def test_per_file_is_offered_only_where_it_would_work(host_cli, output):
    words = ("categorify", "-c", "n", "in", "-o", *output.split())
    assert "--per-file" in host_cli(*words, status=2).stderr
    assert "--per-file" not in host_cli(*words, "--vocab-out", "vocab.parquet", status=2).stderr


@pytest.mark.parametrize("source", ["in", "in/f.parquet"])
def test_the_vocabulary_is_that_of_all_files_and_resume_writes_it_again(host_cli, source):
    words = ("categorify", "-c", "n", "--vocab-out", "vocab.parquet", "then", "pad", "--to", "longest", source)
    host_cli(*words, "-o", "one.parquet")
    vocabulary = pq.read_table("vocab.parquet")
    for _ in range(2):
        os.remove("vocab.parquet")
        host_cli(*words, "-o", "out/", "--resume")
        assert rows_of("out") == pq.read_table("one.parquet").to_pylist()
        assert pq.read_table("vocab.parquet") == vocabulary
    assert "each file has its own" in host_cli(*words, "-o", "apart/", "--per-file", status=2).stderr


@pytest.mark.parametrize("steps", ["dedup", "dedup -c n --cluster-as first then dedup --near 0.9 --ngram 2"])
def test_a_row_comes_back_when_the_file_with_its_first_copy_goes(steps):
    written(chain := Chain.parse(steps))
    os.remove("in/b.parquet")
    assert written(chain, resume=True, prune=True)
    assert 1 in pq.read_table("out/d.parquet")["n"].to_pylist()


def test_files_are_compared_by_their_columns_names():
    os.mkdir("flat")
    pq.write_table(pa.table({"a": [1, 2], "b": [2, 3]}), "flat/0.parquet")
    pq.write_table(pa.table({"b": pa.array([2, 2], pa.int8()), "a": [1, 3]}), "flat/1.parquet")
    Chain.parse("dedup").run("flat", "out/")
    assert rows_of("out") == [{"a": 1, "b": 2}, {"a": 2, "b": 3}, {"a": 3, "b": 2}]
    pq.write_table(pa.table({"a": [1]}), "flat/2.parquet")
    with pytest.raises(UsageError, match=r"flat/2.parquet: its columns are not those of the first"):
        Chain.parse("dedup").run("flat", "out/")


def test_rows_that_differ_only_in_their_partition_are_not_taken_for_equal(host_cli):
    for day in (1, 2):
        os.makedirs(f"log/day={day}")
        pq.write_table(pa.table({"a": [1, 2]}), f"log/day={day}/0.parquet")
    assert "'day' is only in the folders' names" in host_cli("dedup", "log", "-o", "out/", status=2).stderr
    host_cli("dedup", "-c", "a", "log", "-o", "out/")
    assert [entry["rows_out"] for entry in manifest()] == [2, 0]
