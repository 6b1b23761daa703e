"""categorify and its vocabulary, beyond the random chains of test_reference.py."""

import datetime
import decimal
import json
import math
import os
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Categorify, Chain, DataError, Ragged, UsageError
from seqtool.stages import partitioning
from tests.verbs.files import ragged, read, refusal, result, write

LOG = {"item": ["b", "c", None, "a", "c", "é", "b", "c", "B"], "row": range(9)}
IDS = [3, 2, 1, 5, 2, 6, 3, 2, 4]
# A stored format: users' embedding tables depend on these ids.
VOCABULARY = pa.table(
    {"value": ["c", "b", "B", "a", "é"], "id": pa.array([2, 3, 4, 5, 6], pa.int32()), "count": [3, 2, 1, 1, 1]}
)
SAVING = "categorify -c item --vocab-out vocab.parquet"


def ids(cli, line, values):
    return result(cli, f"categorify -c x {line}", {"x": values})["x"].to_pylist()


def vocabulary(values, ids=None):
    return write({"value": values, "id": ids or range(2, 2 + len(values))}, "vocab.arrow")


@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_the_vocabulary_has_its_recorded_form(cli, chunk_rows):
    got = result(cli, f"{SAVING} --chunk-rows {chunk_rows}", LOG)["item"]
    assert (got.type, got.to_pylist()) == (pa.int32(), IDS)
    assert pq.read_table("vocab.parquet").equals(VOCABULARY)


def test_a_recorded_vocabulary_is_read(cli):
    Path("vocab.jsonl").write_text('{"value":"c","id":2,"count":3}\n{"value":"b","id":3,"count":2}\n')
    assert ids(cli, "--vocab vocab.jsonl", [["b", "new"], None, [None, "c"]]) == [[3, 1], None, [1, 2]]
    assert ids(cli, "--vocab vocab.jsonl --min-count 3", ["b", "c"]) == [1, 2]


def test_rare_values_are_left_out(host_cli):
    assert result(host_cli, f"{SAVING} --min-count 2", LOG)["item"].to_pylist() == [3, 2, 1, 1, 2, 1, 3, 2, 1]
    assert pq.read_table("vocab.parquet").equals(VOCABULARY[:2])


def test_all_nans_are_one_value_and_so_are_both_zeros(host_cli):
    values = np.array([np.nan, -np.nan, 0.0, -0.0, np.inf, np.inf, -1.0], np.float32)
    assert ids(host_cli, "--vocab-out vocab.arrow", values) == [4, 4, 2, 2, 3, 3, 5]
    assert math.copysign(1, read("vocab.arrow")["value"][0].as_py()) == 1


ORDERED = {
    "int8": pa.array([-128, 0, 127], pa.int8()),
    "uint64": pa.array([0, 2**63, 2**64 - 1], pa.uint64()),
    "float16": pa.array(np.array([-0.1, 0.1, 6e4], np.float16)),
    "float32": pa.array([0.1, 0.3, 1e30], pa.float32()),
    "seconds": pa.array([-5, 0, 10**9], pa.timestamp("s")),
    "zoned": pa.array([-5, 0, 10**15 + 1], pa.timestamp("us", "Europe/Paris")),
    "date": pa.array([datetime.date(2024, month, 1) for month in (2, 10, 11)]),
    "digits": pa.array(["007", "07", "7"]),
    "dates as text": pa.array(["2024-01-01", "2024-01-02", "2024-01-03"]),
    "long text": pa.array(["", "x" * 100 + "a", "x" * 100 + "b"], pa.large_string()),
    "categories": pa.array(["a", "b", "c"]).dictionary_encode(),
    "decimal": pa.array(map(decimal.Decimal, [-1, 25, 10**18 + 1]), pa.decimal128(38, 0)),
}


@pytest.mark.parametrize("extension", ["parquet", "arrow", "jsonl"])
@pytest.mark.parametrize("kind", ORDERED)
def test_a_saved_vocabulary_gives_the_same_ids(host_cli, kind, extension):
    values = ORDERED[kind].take([2, 1, None, 0, 2])
    assert ids(host_cli, f"--vocab-out vocab.{extension}", values) == [2, 4, 1, 3, 2]
    assert ids(host_cli, f"--vocab vocab.{extension}", values) == [2, 4, 1, 3, 2]


@pytest.mark.parametrize("extension", ["parquet", "arrow"])
@pytest.mark.parametrize("values", [pa.nulls(2), pa.nulls(2, pa.string()), pa.nulls(0, pa.int64())], ids=str)
def test_without_values_the_vocabulary_is_empty(host_cli, values, extension):
    assert ids(host_cli, f"--vocab-out vocab.{extension}", values) == [1] * len(values)
    assert ids(host_cli, f"--vocab vocab.{extension}", ["a"]) == [1]


@pytest.mark.parametrize("kind", ["integers", "text"])
def test_more_distinct_values_than_fit_in_memory(host_cli, monkeypatch, kind):
    monkeypatch.setattr(partitioning, "MIN_BATCH_BYTES", 1 << 20)
    numbers = np.random.default_rng(0).zipf(1.1, 400_000) % 10**9 + 10**9
    distinct, places, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    values = pa.array(numbers).cast(pa.int64() if kind == "integers" else pa.string())
    got = result(host_cli, "categorify --vocab-out vocab.arrow --memory 4M", {"x": ragged([4] * 100_000, values)})
    assert np.array_equal(got["x"].combine_chunks().flatten(), np.argsort(order)[places] + 2)
    saved = read("vocab.arrow")
    assert np.array_equal(saved["value"].cast(pa.int64()), distinct[order])
    assert np.array_equal(saved["count"], counts[order])
    assert "Raise --memory" in refusal(host_cli, "categorify -c x --vocab vocab.arrow --memory 4M", {"x": values}, 1)


@pytest.mark.parametrize(
    ("saved", "values", "expected"),
    [
        (pa.array([300, 44, -1]), pa.array([44, 255], pa.uint8()), [3, 1]),
        (pa.array([44, -1], pa.int8()), pa.array([300, 44, 2**64 - 1], pa.uint64()), [1, 2, 1]),
        (pa.array([1.5, 2.0, math.nan, 2.0**63]), pa.array([1, 2, 0, 2**63 - 1]), [1, 3, 1, 1]),
        (pa.array([2**53 + 1, 7]), pa.array([2.0**53, 7.0]), [1, 3]),
        (pa.array([0.1, math.inf], pa.float32()), pa.array([0.1, 1e300, math.inf]), [2, 1, 3]),
        (pa.array([1 + 1e-12, 1.0, 1e300]), pa.array([1, math.inf], pa.float32()), [3, 1]),
        (pa.array(["a"], pa.large_string()), pa.array(["a", "b"]), [2, 1]),
        (pa.array([1500, 2000], pa.timestamp("ms")), pa.array([1, 2], pa.timestamp("s")), [1, 3]),
    ],
)
def test_types_that_differ_in_width_are_compared_by_value(host_cli, saved, values, expected):
    assert ids(host_cli, f"--vocab {vocabulary(saved)}", values) == expected


@pytest.mark.parametrize(
    ("columns", "status", "message"),
    [
        ({"value": [5, 6, 5], "id": [2, 3, 4]}, 3, "vocab.arrow, row 2, column 'value', step 1 (categorify): 5 is in"),
        ({"value": [5, 6], "id": [2, 2]}, 3, "row 1, column 'id', step 1 (categorify): 2 is in row 0 too"),
        ({"value": [5, None], "id": [2, 3]}, 3, "row 1, column 'value', step 1 (categorify): it is null"),
        ({"value": [5, 6], "id": [0, 1]}, 3, "the id 0 is not from 2 to 2147483647"),
        ({"value": [5], "id": [2**31]}, 3, "the id 2147483648 is not from 2"),
        ({"value": ["5"], "id": [2]}, 2, "its values are string, and those of 'x' are int64"),
        ({"item": [5], "id": [2]}, 2, "needs the column 'value', and this has 'item', 'id'"),
        ({"value": [5], "id": ["2"]}, 2, "one integer a row here, not string"),
    ],
)
def test_a_bad_vocabulary_is_refused(host_cli, columns, status, message):
    assert message in refusal(host_cli, f"categorify --vocab {write(columns, 'vocab.arrow')}", {"x": [5]}, status)


@pytest.mark.parametrize(
    "rest", ["then head -n 1", "then head -n 0", "--keep row", "then group --by row then pad --to longest"]
)
def test_the_vocabulary_is_whole_whatever_follows(host_cli, rest):
    result(host_cli, f"{SAVING} {rest} --chunk-rows 2", LOG)
    assert pq.read_table("vocab.parquet").equals(VOCABULARY)


@pytest.mark.parametrize("output", ["out.arrow", "'parts/{n}.arrow' --rows-per-file 2", "out/"])
def test_a_failed_run_leaves_the_old_vocabulary(host_cli, output):
    Path("vocab.parquet").write_text("old")
    host_cli(*shlex.split(f"{SAVING} then set 'row=uint8(row * 40)' -o {output}"), write(LOG), status=3)
    assert Path("vocab.parquet").read_text() == "old"
    host_cli(*shlex.split(f"{SAVING} -o {output}"), "in.arrow")
    assert pq.read_table("vocab.parquet").equals(VOCABULARY)


def test_an_output_that_cannot_be_published_takes_the_vocabulary_back(host_cli, monkeypatch):
    Path("vocab.parquet").write_text("old")
    replace = os.replace

    def failing(source, target):
        if target.endswith("out.arrow"):
            raise OSError(28, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    host_cli(*SAVING.split(), write(LOG), "-o", "out.arrow", status=1)
    assert (Path("vocab.parquet").read_text(), Path("out.arrow").exists()) == ("old", False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--vocab-out in/a.arrow -o out.arrow", "would replace one of the run's inputs"),
        ("--vocab-out steps.jsonl --recipe steps.jsonl -o out.arrow", "would replace one of the run's inputs"),
        ("--vocab-out vocab.arrow then categorify -c row --vocab vocab.arrow -o out.arrow", "one of the run's inputs"),
        ("--vocab-out in/v.arrow -o out.arrow", "the next run would read its rows too"),
        ("--vocab-out ./out.arrow -o out.arrow", "writes already"),
        ("--vocab-out r.jsonl --report r.jsonl -o out.arrow", "writes already"),
        ("--vocab-out v.arrow then categorify -c row --vocab-out v.arrow -o out.arrow", "writes already"),
        ("--vocab-out row.arrow -o {col}.arrow", "writes already"),
        ("--vocab-out 00007.arrow -o {n}.arrow --rows-per-file 5", "writes already"),
        ("--vocab-out /dev/stdout", "writes already"),
        ("--vocab-out out/v.arrow -o out/", "Write it beside the folder"),
        ("--vocab-out v.npy -o out.arrow", "ends in .parquet"),
        ("--vocab-out v.txt -o out.arrow", "does not tell its format"),
        ("--vocab-out {split}.arrow -o out.arrow", "takes no fields"),
    ],
)
def test_the_vocabulary_replaces_nothing_of_the_run(host_cli, line, message):
    Path("in").mkdir()
    Path("steps.jsonl").write_text("convert\n")
    write(LOG, "in/a.arrow")
    vocabulary([1])
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert message in host_cli("categorify", "-c", "item", *line.split(), "in", status=2).stderr
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_a_changed_vocabulary_is_not_resumed(host_cli):
    Path("in").mkdir()
    for name in "ab":
        write({"x": [5, 6]}, f"in/{name}.arrow")

    def skipped():
        host_cli(*shlex.split("categorify --vocab vocab.arrow in -o out/ --resume --report report.json"))
        return json.loads(Path("report.json").read_text())["shards"]["skipped"]

    vocabulary([5, 6])
    assert (skipped(), skipped()) == (0, 2)
    vocabulary([6, 5])
    assert (skipped(), read("out/b.arrow")["x"].to_pylist()) == (0, [3, 2])


def test_from_python(tmp_path):
    path = tmp_path / "vocab.npz"
    with pytest.raises(DataError):
        Chain.parse(f"categorify --vocab-out {path} then pad --to 1")(Ragged(np.array([9, 7, 9]), [2, 1]))
    assert not path.exists()
    assert Chain(Categorify(vocab_out=path))(Ragged(np.array([9, 7, 9]), [2, 1])).values.tolist() == [2, 3, 2]
    assert Chain(Categorify(vocab=path))(np.array([[7, 8]])).tolist() == [[3, 1]]
    with pytest.raises(UsageError, match="batches have none"):
        Chain(Categorify(vocab_out=path)).batches(path)


def test_ids_that_a_csv_file_reads_as_numbers_can_be_read_as_text(host_cli):
    Path("new.csv").write_text("item\n7\n")
    line = f"categorify --vocab {vocabulary(['007', '7'])} new.csv -o out.arrow".split()
    assert "--dtype item=string" in host_cli(*line, status=2).stderr
    host_cli(*line, "--dtype", "item=string")
    assert read()["item"].to_pylist() == [3]


def test_a_field_of_a_struct(host_cli):
    table = {"jets": [[{"tag": "b", "pt": 1.0}, {"tag": "c", "pt": 2.0}], [{"tag": "c", "pt": 3.0}]]}
    assert "-c jets.tag --as ids" in refusal(host_cli, "categorify", table, 2)
    assert result(host_cli, "categorify -c jets.tag --as ids", table)["ids"].to_pylist() == [[3, 2], [2]]
