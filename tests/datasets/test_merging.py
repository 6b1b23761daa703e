"""Shards whose schemas differ, and what lives only in their metadata."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.datasets.merging import common_schema
from seqtool.errors import DataError
from tests.formats.tables import piped, read, rows


def save(path, metadata=None, **columns):
    pq.write_table(pa.table(columns, metadata=metadata), path)


@pytest.mark.parametrize(
    ("first", "second", "wide"),
    [("i4", "i8", "i8"), ("u2", "i4", "i4"), ("u4", "i4", "i8"), ("f8", "f4", "f8"), ("i2", "f4", "f4")],
)
def test_numbers_are_widened(cli, tmp_path, first, second, wide):
    (tmp_path / "in").mkdir()
    largest = [(np.finfo if kind[0] == "f" else np.iinfo)(kind).max for kind in (first, second)]
    for number, (kind, value) in enumerate(zip((first, second), largest, strict=True)):
        save(f"in/{number}.parquet", x=[np.array([value, 1], kind)], n=np.array([value], kind))
    cli("reverse", "in", "-o", "out.parquet")
    table = pq.read_table("out.parquet")
    assert table["x"].type.value_type == table["n"].type == pa.from_numpy_dtype(np.dtype(wide))
    assert table.to_pydict() == {"x": [[1, value] for value in largest], "n": largest}


@pytest.mark.parametrize(("first", "second"), [("u8", "i8"), ("i8", "f8"), ("i4", "f4"), ("?", "i1")])
def test_no_type_holds_both(tmp_path, first, second):
    np.save(tmp_path / "0.npy", np.ones(1, first))
    np.save(tmp_path / "1.npy", np.ones(1, second))
    with pytest.raises(DataError, match="one type"):
        read(tmp_path)


def test_times_take_the_finer_unit_if_they_fit(tmp_path):
    save(tmp_path / "0", t=pa.array([5], pa.timestamp("ns")))
    save(tmp_path / "1", t=pa.array([7], pa.timestamp("us")))
    assert read(tmp_path)["t"].cast(pa.int64()).to_pylist() == [5, 7000]
    save(tmp_path / "1", t=pa.array([2**60], pa.timestamp("us")))
    with pytest.raises(DataError, match="out of bounds"):
        read(tmp_path)


def test_pandas_does_not_narrow_a_widened_column(tmp_path):
    pd.DataFrame({"n": pd.array([1], "Int8")}).to_parquet(tmp_path / "0")
    pd.DataFrame({"n": pd.array([1000], "Int64")}).to_parquet(tmp_path / "1")
    assert read(tmp_path).to_pandas()["n"].tolist() == [1, 1000]


def test_empty_json_shards(tmp_path):
    (tmp_path / "0.jsonl").touch()
    with pytest.raises(DataError, match="empty"):
        read(tmp_path)
    save(tmp_path / "1.parquet", x=[[1]])
    assert rows(tmp_path) == [[1]]


def test_one_file_with_the_schema_of_all(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"n": 1, "bad": 1}\n')
    other = pa.schema({"s": pa.string(), "n": pa.int32(), "bad": pa.string()})
    shared = common_schema([("a", read(path).schema, True), ("b", other, False)])
    assert shared.names == ["n", "s"]
    (path := tmp_path / "a.jsonl").write_text('{"n": 1}\n')
    shared = common_schema(
        [("a", read(path).schema, True), ("b", pa.schema({"s": pa.string(), "n": pa.float64()}), True)]
    )
    assert read(path, inferred_schema=shared) == pa.table({"n": [1.0], "s": pa.nulls(1, pa.string())})
    np.save(path := tmp_path / "a.npy", np.ones((1, 2), "i4"))
    shared = pa.schema({"values": pa.list_(pa.int64()), "other": pa.int8()})
    assert read(path, inferred_schema=shared) == pa.table({"values": [[1, 1]]})


def test_one_file_with_its_rows_of_an_extra_column(tmp_path):
    save(tmp_path / "a", x=[0, 0])
    np.save(extra := tmp_path / "y.npy", np.arange(5))
    assert rows(tmp_path / "a", names=["y"], extra_columns=(("y", str(extra)),), extra_rows=(2, 5)) == [2, 3]
    with pytest.raises(DataError, match="it has 5 rows, but the input has 4"):
        read(tmp_path / "a", extra_columns=(("y", str(extra)),), extra_rows=(2, 4))


@pytest.mark.parametrize(
    "indexes",
    [
        [pd.RangeIndex(100, 103, name="user")],
        [pd.RangeIndex(3, name="user"), pd.RangeIndex(30, 0, -10, name="user")],
        [pd.RangeIndex(50, 53)],
        [pd.RangeIndex(3), pd.Index([4, 9, 11])],
        [pd.Index([4, 9, 11], name="user"), pd.RangeIndex(20, 23, name="user")],
    ],
)
def test_a_range_index_of_ids_survives(host_cli, tmp_path, indexes):
    (tmp_path / "in").mkdir()
    frames = [pd.DataFrame({"x": [[1], [], [3]]}, index=index) for index in indexes]
    for number, frame in enumerate(frames):
        frame.to_parquet(f"in/{number}.parquet", row_group_size=2)
    host_cli("filter", "--where", "len(x) > 0", "in", "-o", "out.parquet", "--chunk-rows", 1)
    expected = pd.concat([frame.iloc[[0, 2]] for frame in frames]).index
    pd.testing.assert_index_equal(pd.read_parquet("out.parquet").index, expected, exact=False)


def test_an_index_that_counts_rows_is_no_column(tmp_path):
    frame = pd.DataFrame({"x": range(6)})
    for number, part in enumerate([frame[:2], frame[2:], frame]):
        part.to_parquet(tmp_path / str(number))
    assert read(tmp_path).column_names == ["x"]


def test_text_labels_in_some_shards(tmp_path):
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "0")
    pd.DataFrame({"x": [2]}, index=["b"]).to_parquet(tmp_path / "1")
    assert read(tmp_path).to_pydict() == {"x": [1, 2], "__index_level_0__": [None, "b"]}


def test_a_range_index_in_a_pipe():
    table = pa.table(pd.DataFrame({"x": [1, 2]}, index=pd.RangeIndex(7, 9, name="id")))

    def through_pipe(part):
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as stream:
            stream.write(part)
        with piped(sink.getvalue().to_pybytes()) as pipe:
            return read(pipe)

    assert through_pipe(table)["id"].to_pylist() == [7, 8]
    with pytest.raises(DataError, match="index is for 2 rows"):
        through_pipe(table[1:])


def test_partitions_of_a_frame(tmp_path):
    frame = pd.DataFrame({"x": [1, 2], "day": pd.array(["20", "3"], "string")}, index=pd.RangeIndex(7, 9, name="id"))
    frame.to_parquet(tmp_path, partition_cols=["day"])
    found = read(tmp_path).to_pandas()
    assert found.to_dict("list") == {"x": [2, 1], "day": [3, 20]}
    assert found.index.tolist() != [7, 8]


def test_a_partition_fills_a_column_that_only_some_files_store(tmp_path):
    for day, line in ((1, '{"x": 1, "day": 1}'), (2, '{"x": 2}')):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}/a.jsonl").write_text(line)
    assert read(tmp_path)["day"].to_pylist() == [1, 2]


def test_class_labels_that_differ(tmp_path):
    for number, names in enumerate([["neg", "pos"], ["neg", "pos"], ["pos", "neg"]]):
        features = {"label": {"_type": "List", "feature": {"_type": "ClassLabel", "names": names}}}
        save(tmp_path / str(number), {"huggingface": json.dumps({"info": {"features": features}})}, label=[[0]], x=[1])
    assert rows(tmp_path / "[01]", names=["label"]) == [[0], [0]]
    assert rows(tmp_path, names=["x"]) == [1, 1, 1]
    with pytest.raises(DataError, match="ClassLabel names"):
        read(tmp_path)


def test_geometry_metadata(tmp_path):
    def save_geo(name, **entries):
        geo = {"primary_column": "g", "columns": {"g": {"encoding": "WKB", "bbox": [0, 0, 1, 1], **entries}}}
        save(tmp_path / name, {"geo": json.dumps(geo)}, g=[b""], x=[1])

    save_geo("0", geometry_types=["Point"])
    save_geo("1", geometry_types=["Polygon"])
    merged = json.loads(read(tmp_path).schema.metadata[b"geo"])
    assert merged["columns"] == {"g": {"encoding": "WKB", "geometry_types": ["Point", "Polygon"]}}
    save_geo("2", crs=None)
    assert read(tmp_path, names=["x"]).schema.metadata is None
    with pytest.raises(DataError, match="coordinate system"):
        read(tmp_path)
