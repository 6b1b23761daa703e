"""Folders, globs, shards, pipes, chunk sizes and limits."""

import gzip
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.datasets.inputs import InputOptions
from seqtool.datasets.open_input import open_input
from seqtool.errors import DataError, UsageError
from seqtool.runtime.resources import Resources
from tests.formats.tables import piped, read, read_chunks, rows, write

TABLE = pa.table({"x": [[row] * 3 for row in range(1000)], "n": range(1000)})
FORMATS = ["parquet", "arrow", "arrows", "npz", "jsonl"]


def save(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("names", [[], ["n"], ["n", "x"]])
@pytest.mark.parametrize("limit", [None, 0, 1, 1000, 1234, 5000])
def test_chunks_say_where_they_come_from(tmp_path, extension, names, limit):
    paths = [str(tmp_path / f"{name}.{extension}") for name in "ba"]
    for path in paths:
        write(TABLE, path, chunk_rows=300)
    _, chunks = read_chunks(*paths, names=names, limit=limit, chunk_rows=70, memory=1 << 16)
    found = [(chunk.origin.path, chunk.origin.file_row(row)) for chunk in chunks for row in range(chunk.rows)]
    assert found == [(path, row) for path in paths for row in range(1000)][:limit]
    assert all(0 < chunk.rows <= 70 and list(chunk.columns) == names for chunk in chunks)
    if names:
        assert read(*paths, names=names, limit=limit)["n"].to_pylist() == [row for _, row in found]


@pytest.mark.parametrize("extension", ["parquet", "arrow", "arrows", "jsonl"])
def test_one_large_batch_of_uneven_rows_is_cut_to_size(tmp_path, extension):
    data = [[1]] * 2000 + [list(range(100))] * 200
    write({"x": data}, tmp_path / f"in.{extension}", chunk_rows=len(data))
    _, chunks = read_chunks(tmp_path / f"in.{extension}", memory=1 << 16)
    assert max(chunk.nbytes for chunk in chunks) <= 1.25 * Resources(2, 1 << 16).chunk_bytes
    assert rows(tmp_path / f"in.{extension}", memory=1 << 16) == data


def test_small_row_groups_are_read_together(tmp_path):
    pq.write_table(TABLE, tmp_path / "in", row_group_size=10)
    assert [chunk.rows for chunk in read_chunks(tmp_path / "in")[1]] == [1000]


def test_nothing_is_read_past_the_limit_or_of_other_columns(tmp_path):
    pq.write_table(TABLE, path := tmp_path / "in", row_group_size=500)
    start = pq.read_metadata(path).row_group(1).column(0).data_page_offset
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), b"\xff" * 30, start)
    assert read(path, limit=500) == TABLE[:500]
    assert read(path, names=["n"]) == TABLE.select(["n"])
    with pytest.raises(DataError, match="damaged"):
        read(path)


def test_a_dotted_name_is_not_a_struct_field(tmp_path):
    path = save(tmp_path / "in", **{"a": [{"b": 1}], "a.b": [2]})
    assert read(path, names=["a.b"]).to_pydict() == {"a.b": [2]}


def test_folder_and_globs(tmp_path):
    for value, name in enumerate(["a/1", "a/b/2", "a.parquet", "c[1].parquet"]):
        save(tmp_path / name, x=[value])
    for name in ["_SUCCESS", ".a.crc", "README.md", "dataset_info.json", "a/state.json", "_logs/x"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("{}")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert rows(tmp_path) == rows(f"file://{tmp_path}") == [0, 1, 2, 3]
    (tmp_path / "a/loop").unlink()
    assert rows(tmp_path / "*") == rows(tmp_path / "**") == [0, 1, 2, 3]
    assert rows(tmp_path / "*.parquet", tmp_path / "a") == [2, 3, 0, 1]
    assert rows(tmp_path / "c[1].parquet") == [3]


def test_paths_that_give_nothing(tmp_path):
    with pytest.raises(DataError, match="no data files"):
        read(tmp_path)
    with pytest.raises(UsageError, match="no data file matches"):
        read(tmp_path / "*.npy")
    with pytest.raises(UsageError, match="does not exist"):
        read(tmp_path / "a.npy")


def test_hive_partitions_become_columns(tmp_path):
    save(tmp_path / "year=2024/city=San%20Jos%C3%A9/zip=007/a", x=[1, 2])
    save(tmp_path / "year=2025/city=__HIVE_DEFAULT_PARTITION__/zip=10/a", x=[3])
    expected = {
        "x": [1, 2, 3],
        "year": [2024, 2024, 2025],
        "city": ["San José"] * 2 + [None],
        "zip": ["007", "007", "10"],
    }
    assert read(tmp_path).to_pydict() == read(tmp_path / "*/*/*/a").to_pydict() == expected
    assert read(tmp_path / "year=2025").column_names == ["x", "city", "zip"]


def test_shards_whose_types_differ_in_spelling(tmp_path):
    save(tmp_path / "0", x=pa.array([[]]), s=[None])
    save(tmp_path / "1", s=["a"], x=pa.array([[1]], pa.list_(pa.field("item", pa.int32(), False))))
    save(tmp_path / "2", x=pa.array([[2, None]], pa.large_list(pa.int32())), s=pa.array(["b"]).dictionary_encode())
    save(tmp_path / "3", x=pa.array([[3]], pa.list_(pa.int32(), 1)), s=pa.array(["c"], pa.large_string()))
    assert read(tmp_path).to_pydict() == {"x": [[], [1], [2, None], [3]], "s": [None, "a", "b", "c"]}


def test_arrays_of_different_widths_are_ragged(tmp_path):
    for width in (1, 2, 3):
        np.save(tmp_path / f"{width}.npy", np.full((1, width), width))
    assert rows(tmp_path) == [[1], [2, 2], [3, 3, 3]]


def test_shards_that_disagree_stop_only_a_run_that_needs_the_column(tmp_path):
    save(tmp_path / "a", x=[1], y=[[1]], z=[1])
    save(tmp_path / "b", x=[2], y=[[1.5]])
    assert rows(tmp_path, names=["x"]) == [1, 2]
    with pytest.raises(DataError, match=r"b, column 'y': it is float64\[\*\] here, but int64\[\*\] in"):
        read(tmp_path, names=["y"])
    with pytest.raises(DataError, match="b, column 'z': it is missing here"):
        read(tmp_path, names=["z"])


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_any_format_comes_through_a_pipe(tmp_path, extension, compress):
    write(TABLE, path := tmp_path / f"in.{extension}", chunk_rows=300)
    with piped(compress(path.read_bytes())) as pipe:
        assert read(pipe).to_pydict() == TABLE.to_pydict()


def test_a_rereadable_pipe(tmp_path):
    write(TABLE, path := tmp_path / "in.arrows", chunk_rows=300)
    with piped(path.read_bytes()) as pipe, open_input([pipe], InputOptions(), True) as found, Resources() as resources:
        assert [sum(chunk.rows for chunk in found.chunks(["x"], resources)) for _ in range(2)] == [1000, 1000]


def test_streams_joined_by_cat(tmp_path):
    write(TABLE, path := tmp_path / "in.arrows", chunk_rows=300)
    path.write_bytes(path.read_bytes() * 2)
    with piped(path.read_bytes()) as pipe:
        assert read(pipe) == read(path) == pa.concat_tables([TABLE, TABLE])


def test_stream_in_the_format_before_arrow_0_15(tmp_path):
    with pa.ipc.new_stream(
        tmp_path / "in", TABLE.schema, options=pa.ipc.IpcWriteOptions(use_legacy_format=True)
    ) as out:
        out.write(TABLE)
    assert read(tmp_path / "in") == TABLE


@pytest.mark.parametrize("extension", ["parquet", "arrows"])
def test_with_adds_columns(tmp_path, extension):
    write(TABLE, path := tmp_path / f"in.{extension}", chunk_rows=300)
    np.save(extra := tmp_path / "extra.npy", np.arange(4000).reshape(2000, 2))
    options = {"extra_columns": (("e", str(extra)),), "memory": 1 << 14}
    assert read(path, path, **options)["e"].to_pylist() == np.load(extra).tolist()
    assert rows(path, path, names=["e"], limit=2, **options) == [[0, 1], [2, 3]]
    for copies in (1, 3):
        with pytest.raises(DataError, match="it has 2000 rows, but the input has"):
            read(*[path] * copies, **options)
    with pytest.raises(UsageError, match="exists already"):
        read(path, extra_columns=(("x", str(extra)),))


def test_npz_arrays_are_cut_or_have_an_entry_a_row(tmp_path):
    np.savez(path := tmp_path / "in.npz", v=[1, 2, 3], n=[2, 1], label=[7, 8], other=np.zeros(5), note=1.5)
    assert read(path, names=["v", "label"], lengths_from="n").to_pydict() == {"v": [[1, 2], [3]], "label": [7, 8]}
    with pytest.raises(DataError, match="'other': it has 5 entries, but there are 2 rows and the lengths sum to 3"):
        read(path, names=["other"], lengths_from="n")
    with pytest.raises(DataError, match="'note': it holds a single value"):
        read(path, names=["note"])
    with pytest.raises(DataError, match="--lengths-from"):
        read(path, names=["v", "n"])
    with pytest.raises(UsageError, match="The keys are: 'v', 'n'"):
        read(path, lengths_from="lengths")
