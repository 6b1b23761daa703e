"""What is written reads back the same: by seqtool, and by the format's own library."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from seqtool.data.from_arrow import as_column
from seqtool.data.types import DTYPES
from seqtool.formats.parquet.with_pyarrow import READS_NULL_FIXED_LISTS
from tests.formats.strategies import numbers, some_examples, tables
from tests.formats.tables import comparable, read, read_chunks, rows, write

OWN_READERS = {
    "parquet": pq.read_table,
    "arrow": lambda path: pa.ipc.open_file(path).read_all(),
    "arrows": lambda path: pa.ipc.open_stream(path).read_all(),
}
chunk_rows = st.integers(1, 10)
memories = st.sampled_from([None, 256])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trips")


def same(first, second):
    return comparable(first.to_pydict()) == comparable(second.to_pydict())


@pytest.mark.parametrize("extension", OWN_READERS)
@some_examples
@given(tables(), chunk_rows, st.booleans(), memories, st.sampled_from([None, "zstd", "lz4", "none"]))
def test_tables(folder, extension, table, chunk_rows, taken_apart, memory, compression):
    path = folder / f"out.{extension}"
    assert write(table, path, chunk_rows, taken_apart, compression=compression) == path.stat().st_size
    back = read(path, memory=memory)
    assert back.schema == table.schema
    assert same(back, table)
    if extension != "parquet" or READS_NULL_FIXED_LISTS:
        assert same(OWN_READERS[extension](path), table)


json_types = st.recursive(
    numbers | st.just(pa.string()), lambda items: items.map(pa.list_) | items.map(lambda a: pa.struct({"a": a}))
)


@some_examples
@given(tables(json_types).filter(len), chunk_rows, memories, st.sampled_from(["", ".gz", ".zst"]))
def test_json_lines(folder, table, chunk_rows, memory, codec):
    path = folder / f"out.jsonl{codec}"
    write(table, path, chunk_rows)
    lines = pa.input_stream(path).read().splitlines()
    assert comparable([json.loads(line) for line in lines]) == comparable(table.to_pylist())
    assert same(read(path, memory=memory), table)


@some_examples
@given(
    arrays.arrays(st.sampled_from(list(DTYPES.values())), arrays.array_shapes(max_dims=4, min_side=0, max_side=4)),
    st.sampled_from("CF"),
    st.sampled_from("<>"),
    st.sampled_from([(1, 0), (2, 0), (3, 0), np.savez, np.savez_compressed]),
    memories,
)
def test_arrays_in_any_order_and_version(folder, array, order, byte_order, saver, memory):
    stored = np.asarray(array.astype(array.dtype.newbyteorder(byte_order)), order=order)
    with open(folder / "in", "wb") as file:
        saver(file, values=stored) if callable(saver) else np.lib.format.write_array(file, stored, saver)
    _, chunks = read_chunks(folder / "in", memory=memory)
    assert b"".join(as_column(chunk.columns["values"]).values.tobytes() for chunk in chunks) == array.tobytes()

    table = read(folder / "in", memory=memory)
    write(table, folder / "out.npy")
    write(table, folder / "out.npz")
    with np.load(folder / "out.npz") as archive:
        for back in (np.load(folder / "out.npy"), archive["values"]):
            assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())


@some_examples
@given(tables((numbers | numbers.map(lambda n: pa.list_(n, 2))).map(pa.list_), False, 1), chunk_rows, memories)
def test_flat_values_and_lengths(folder, table, chunk_rows, memory):
    expected, lengths = table.column(0).to_pylist(), str(folder / "lengths.npy")
    write(table, folder / "flat.npy", chunk_rows, lengths_out=lengths)
    write(table, folder / "flat.npz", chunk_rows, lengths_out="n")
    write(table, folder / "flat.bin", chunk_rows)
    assert np.load(lengths).tolist() == [len(row) for row in expected]
    assert (folder / "flat.bin").read_bytes() == np.load(folder / "flat.npy").tobytes()
    np.save(folder / "offsets.npy", np.cumsum([0, *map(len, expected)]).astype(">u2"))
    for back in (
        rows(folder / "flat.npy", lengths_from=lengths, memory=memory),
        rows(folder / "flat.npy", offsets_from=str(folder / "offsets.npy"), memory=memory),
        rows(folder / "flat.npz", lengths_from="n", memory=memory),
    ):
        assert comparable(back) == comparable(expected)


@pytest.mark.parametrize("dtype", ["M8[ms]", "m8[s]", "U3", "S3"])
def test_arrays_of_times_and_text(tmp_path, dtype):
    array = np.arange(6).reshape(3, 2).astype(dtype)
    np.save(tmp_path / "in.npy", array)
    assert rows(tmp_path / "in.npy") == array.tolist()
    if dtype[0] in "Mm":
        write(read(tmp_path / "in.npy"), tmp_path / "out.npy")
        assert (tmp_path / "out.npy").read_bytes() == (tmp_path / "in.npy").read_bytes()
