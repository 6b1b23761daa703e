import gzip
import json

import pyarrow as pa
import pytest

from seqtool.errors import DataError
from seqtool.formats.detect import open_reader
from seqtool.formats.jsonl import reader
from seqtool.formats.reader import Opening
from tests.formats.tables import read, read_chunks, rows

EMPTY = {"b.jsonl": b"", "b.json": b" \r\n", "b.ndjson": b"\n" * 5000, "b.jsonl.gz": gzip.compress(b"")}


@pytest.mark.parametrize("name", EMPTY)
def test_an_empty_shard_has_no_rows(tmp_path, name):
    (tmp_path / name).write_bytes(EMPTY[name])
    (tmp_path / "a.jsonl").write_text('{"x": [1]}')
    opened = open_reader(str(tmp_path / name), Opening(None, False, None))
    assert (opened.rows, opened.schema.names, opened.is_inferred) == (0, [], True)
    assert rows(tmp_path / name, tmp_path / "a.jsonl", tmp_path / name) == [[1]]


@pytest.mark.parametrize("name", ["a.parquet", "a.npy", "a.arrow", "a.jsonl.gz"])
def test_a_format_with_a_header_is_never_empty(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(DataError, match="empty"):
        open_reader(str(tmp_path / name), Opening(None, False, None))


RECORDS = [{"x": [1, 2], "s": 'a "}," \\'}, {"x": [], "s": "é[\n{"}, {"x": None, "s": '\\\\"'}]


@pytest.fixture(params=[1, 7, reader.BLOCK_BYTES])
def saved(request, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_BYTES", request.param)

    def save(content):
        (tmp_path / "in.json").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "in.json"

    return save


def json_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        "\n" * 1100 + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
        json.dumps(RECORDS, ensure_ascii=False).encode("utf-8-sig"),
        json.dumps(RECORDS, indent=1, ensure_ascii=False).encode("utf-16-be"),
        gzip.compress(json.dumps(RECORDS).encode("utf-16")),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
    ids=["one line", "pretty", "bom", "utf-16 without a mark", "gzip", "as jq prints"],
)
def test_each_object_is_a_row(saved, content):
    assert read(saved(content)).to_pylist() == RECORDS
    assert read(saved(content), limit=2).to_pylist() == RECORDS[:2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[\n{"x": 1},\n{\n"x": oops}]', "row 1: line 4 is not JSON"),
        ('[\n{"x": 1}\n{"x": 2}]', "row 1: line 3 has a bracket where a comma"),
        ('[\n{"x": 1},\n\nnull]', "row 1: line 4 has 'n.* where an object belongs"),
        ('[{"x": 1},\n{\n"x": 2}\n,{"x": 3},\n,{"x": 4}]', "row 3: line 5 has ',' where an object belongs"),
        ('[{"x": 1},\n{\n"x": 2}\n,{"x": 3},\n{"x": "a"}]', "row 3, column 'x': on line 5"),
        ('{\n"x": 1}\n{"x": 2},\n{"x": 3}', "row 2: line 3 has ',' where an object belongs"),
        ('[\n{"x": 1},\n[2]]', "row 1: line 3 is not a JSON object"),
        ('[{"x": 1},\n{"x": "a"}]', "row 1, column 'x': on line 2"),
        ('[{"x": 1}]\n[{"x": 2}]', "has ended, and line 2 has more"),
        ('{\n"data": [{"x": 1}], "version": 1}', "one row or a whole table"),
        ('{\n"x": [1, 2], "y": [3, 4]}', "one row or a whole table"),
    ],
)
def test_a_fault_is_named(saved, content, cause):
    with pytest.raises(DataError, match=cause):
        read(saved(content))


def test_an_array_cut_anywhere(tmp_path):
    whole = json.dumps(RECORDS)
    for size in range(1, len(whole)):
        (tmp_path / "in.json").write_text(whole[:size])
        with pytest.raises(DataError, match="cut short"):
            read(tmp_path / "in.json")


def test_a_lone_object_that_is_no_table(saved):
    assert read(saved(json.dumps(RECORDS[0], indent=2))).to_pylist() == RECORDS[:1]


def test_an_array_larger_than_the_budget_comes_in_small_chunks(tmp_path):
    (tmp_path / "in.json").write_text(json.dumps([{"x": [row] * 20} for row in range(5000)]))
    chunks = read_chunks(tmp_path / "in.json", memory=400_000)[1]
    assert sum(chunk.rows for chunk in chunks) == 5000 and max(chunk.nbytes for chunk in chunks) < 50_000


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ('1, "x": 2', "key 'x' twice"),
        ('null, "x": 2', "key 'x' twice"),
        ('[{"a": 1, "a": true}]', "key 'a' twice"),
        ("[1e999]", "1e999 is too large"),
        ("1.9e308", "1.9e308 is too large"),
    ],
)
def test_a_value_without_one_reading_fails_only_its_column(saved, value, cause):
    path = saved(f'{{"y": 1, "y": 1}}\n{{"y": 2, "x": {value}}}')
    with pytest.raises(DataError, match=f"row 1, column 'x': on line 2, .*{cause}"):
        read(path)
    assert rows(path, names=["y"]) == [1, 2]


@pytest.mark.parametrize("last", [{"x": 0.5}, {"x": 2**63}, {"y": "a"}, {"z": [1]}, {"m": {"b": True}}])
def test_the_last_of_many_rows_can_widen_the_type(tmp_path, last):
    table = read(json_lines(tmp_path / "in.jsonl", [{"x": 1, "y": None, "m": {}}] * 2000 + [last]))
    assert last.items() <= table[-1:].to_pylist()[0].items()


@pytest.mark.parametrize("count", [3000, 20_000])
def test_free_form_keys_stop_only_a_run_that_keeps_them(tmp_path, count):
    nested = json_lines(tmp_path / "a.jsonl", ({"x": k, "meta": {f"u{k}": 1}} for k in range(count)))
    top = json_lines(tmp_path / "b.jsonl", ({"x": k, f"u{k}": 1} for k in range(count)))
    for path in (nested, top):
        assert rows(path, names=["x"]) == list(range(count))
        with pytest.raises(DataError, match=r"(?s)free-form keys.*--keep"):
            read(path)
    assert rows(nested, names=["meta"], dtypes=("meta=string",))[-1] == f'{{"u{count - 1}": 1}}'


def test_free_form_keys_that_are_spread_over_shards(tmp_path):
    paths = [
        json_lines(tmp_path / f"{shard}.jsonl", ({"x": shard, "m": {f"{shard}-{k}": 1}} for k in range(900)))
        for shard in range(8)
    ]
    assert rows(*paths, names=["x"])[::900] == list(range(8))
    with pytest.raises(DataError, match="column 'm': its objects have free-form keys"):
        read(*paths)


def test_many_keys_that_every_row_has_are_read(tmp_path):
    records = [{"m": {f"k{key}": row for key in range(2000)}} for row in range(3)]
    assert read(json_lines(tmp_path / "in.jsonl", records)).to_pylist() == records


@pytest.mark.parametrize(
    ("name", "values", "kind", "expected"),
    [
        ("uint16", [[1, 65535], [2.0], None], pa.list_(pa.uint16()), [[1, 65535], [2], None]),
        ("float32", [1, 2**24 + 1, 0.5], pa.float32(), [1, 2**24, 0.5]),
        ("float16", [[0.5, 1]], pa.list_(pa.float16()), [[0.5, 1]]),
        ("string", [7, "007", True, 2**70], pa.string(), ["7", "007", "true", str(2**70)]),
        ("int64", ["9007199254740993", -1], pa.int64(), [2**53 + 1, -1]),
        ("int8", [None], pa.int8(), [None]),
    ],
)
def test_dtype_gives_a_column_its_type(tmp_path, name, values, kind, expected):
    table = read(json_lines(tmp_path / "in.jsonl", ({"x": value} for value in values)), dtypes=(f"x={name}",))
    assert (table["x"].type, table["x"].to_pylist()) == (kind, expected)


def test_dtype_with_a_shard_of_nulls(tmp_path):
    paths = json_lines(tmp_path / "a.jsonl", [{"x": None}]), json_lines(tmp_path / "b.jsonl", [{"x": [1]}])
    assert rows(*paths, paths[0], dtypes=("x=int8",)) == [None, [1], None]


@pytest.mark.parametrize(
    ("name", "value"),
    [("uint8", 256), ("uint8", -1), ("int32", 0.5), ("int32", "007"), ("float64", "1e999"), ("float32", 1e39)],
)
def test_dtype_changes_no_value_silently(tmp_path, name, value):
    with pytest.raises(DataError, match="row 1, column 'x': on line 2"):
        read(json_lines(tmp_path / "in.jsonl", [{"x": [1]}, {"x": [value]}]), dtypes=(f"x={name}",))
