"""Times in a column of text sort as times, or not at all."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain
from seqtool.errors import DataError

# Each is in the order of time, and not in that of its bytes.
SPELLINGS = [
    ["2/1/2024", "10/13/2024", "1/2/2025"],
    ["13.01.2024 9:05", "13.01.2024 10:00", "01.02.2024 0:00"],
    ["Jan 5 2024", "Feb 1 2024", "Apr 1 2024"],
    ["2024-01-01T01:00:00+02:00", "2024-01-01T00:00:00+00:00", "2023-12-31T23:00:00-02:00"],
    ["2024-01-01T00:00:00Z", "2024-01-01T00:00:00.5Z", "2024-01-01 00:00:01Z"],
]


def write(name, times):
    rows = [{"user": 1, "t": time, "n": number} for number, time in enumerate(times)][::-1]
    if name.endswith("parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name)
    else:
        Path(name).write_text("\n".join(map(json.dumps, rows)))


def ordered(cli, *words):
    cli(*words, "-o", "out.parquet")
    return pq.read_table("out.parquet")["n"].to_pylist()


@pytest.mark.parametrize("times", SPELLINGS)
@pytest.mark.parametrize(("name", "chunk_rows"), [("in.parquet", 1), ("in.jsonl", 100)])
def test_they_are_refused_with_a_way_out(host_cli, times, name, chunk_rows):
    write(name, times)
    for step, expected in [
        ("sort --by t", [0, 1, 2]),
        ("group --by user --order-by t", [[0, 1, 2]]),
        ("group --by user then sort --by t", [[0, 1, 2]]),
    ]:
        words = [*step.split(), name, "--chunk-rows", chunk_rows]
        message = host_cli(*words, "-o", "refused.parquet", status=3).stderr
        assert ordered(host_cli, *words, "--dtype", re.search(r"--dtype (\S+)\.", message)[1]) == expected
    assert not Path("refused.parquet").exists()


def test_a_date_that_reads_two_ways_needs_its_order(host_cli):
    write("in.parquet", ["2/1/2024", "1/2/2024", None])
    words = ["sort", "--by", "t", "in.parquet", "--dtype"]
    assert "t=timestamp:dmy" in host_cli(*words, "t=timestamp", "-o", "out.parquet", status=3).stderr
    assert ordered(host_cli, *words, "t=timestamp:dmy") == [0, 1, 2]
    assert ordered(host_cli, *words, "t=date:mdy") == [1, 0, 2]


@pytest.mark.parametrize(
    "texts",
    [
        ["2024-01-01 09:00:00", "2024-01-01 09:00:00.5", "2024-01-01 10:00"],
        ["2024-01-02", "2024-01-10", None],
        ["1/2/2024", "Mayday", "b"],
        ["1.10.2", "1.2.10", "1.9.0"],
    ],
)
@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_other_text_sorts_by_its_bytes(cli, texts, chunk_rows):
    write("in.parquet", texts)
    assert ordered(cli, "sort", "--by", "t", "in.parquet", "--chunk-rows", chunk_rows) == [0, 1, 2]


def test_a_table_in_memory():
    with pytest.raises(DataError, match="sort by their spelling"):
        Chain.parse("sort --by t")(pa.table({"t": SPELLINGS[0]}))


def test_dtype_converts_the_shards_of_a_folder_and_names_a_bad_row(host_cli):
    Path("in").mkdir()
    write("in/a.parquet", SPELLINGS[2])
    host_cli("convert", "in", "--dtype", "t=date", "-o", "out/")
    assert list(map(str, pq.read_table("out/a.parquet")["t"])) == ["2024-04-01", "2024-02-01", "2024-01-05"]
    write("in/b.parquet", ["soon", None])
    message = host_cli("convert", "in", "--dtype", "t=date", "-o", "out.parquet", status=3).stderr
    assert "in/b.parquet, row 1, column 't': 'soon' is no date" in message
