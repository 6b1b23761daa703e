"""A file that cannot be read is refused with its real cause."""

import contextlib
import gzip
import pickle
import random
import struct

import numpy as np
import pyarrow as pa
import pytest

from seqtool.data.from_arrow import as_column
from seqtool.errors import DataError, SeqtoolError, UsageError
from tests.formats.tables import piped, read, read_chunks, write

TABLE = pa.table({"x": pa.array([[row, -1, 0] for row in range(12)], pa.list_(pa.int32()))})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b" \r\n\n", "empty"),
        pytest.param(b"\n" * 2000, "empty", id="blank lines"),
        (gzip.compress(b"", mtime=0), "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "web page"),
        (b"Some words\nand more\n", "plain text"),
        (b"[[1], [2]]", "JSON array"),
        (b'{\n  "x": [1]\n}', "jq -c"),
        (b'# exported, today\n{"x": [1]}\n', "but for line 1"),
        (pickle.dumps([[1]]), "pickle"),
        (bytes(64), "zeros"),
        (b"\x01\x02\x03", "not recognised"),
    ],
)
def test_what_is_not_data(tmp_path, content, cause):
    (path := tmp_path / "data.parquet").write_bytes(content)
    with pytest.raises(DataError, match=f"(?s)data.parquet.*{cause}"):
        read(path)


@pytest.mark.parametrize("extension", ["parquet", "arrow", "arrows", "npy", "npz", "jsonl.gz"])
def test_a_file_cut_anywhere(tmp_path, extension):
    write(TABLE, path := tmp_path / f"in.{extension}", chunk_rows=12 if "gz" in extension else 5)
    whole = path.read_bytes()
    for size in range(8, len(whole), 4):
        path.write_bytes(whole[:size])
        with pytest.raises(DataError, match="cut short"):
            read(path)


def test_a_pipe_cut_anywhere(tmp_path):
    write(TABLE, path := tmp_path / "in.arrows", chunk_rows=6)
    whole = path.read_bytes()
    for size in range(4, len(whole)):
        with piped(whole[:size]) as pipe, pytest.raises(DataError, match="cut short"):
            read(pipe)


def test_another_writers_stream_needs_no_end_marker():
    with piped(bytes(TABLE.schema.serialize()) + bytes(TABLE.to_batches()[0].serialize())) as pipe:
        assert read(pipe) == TABLE


@pytest.mark.parametrize("memory", [None, 512])
@pytest.mark.parametrize("offsets", [(0, 3, 2**30, 9), (0, 6, 3, 9), (-5, 3, 6, 9)])
@pytest.mark.parametrize("extension", ["arrow", "arrows"])
def test_arrow_offsets_are_checked(tmp_path, extension, offsets, memory):
    write(TABLE, path := tmp_path / f"in.{extension}", chunk_rows=12)
    path.write_bytes(damaged := path.read_bytes().replace(struct.pack("<4i", 0, 3, 6, 9), struct.pack("<4i", *offsets)))
    with piped(damaged) as pipe:
        for where in (path, pipe):
            with pytest.raises(DataError, match="damaged"):
                read_chunks(where, memory=memory)


@pytest.mark.parametrize("extension", ["parquet", "arrow", "arrows", "npy", "npz", "jsonl"])
def test_random_damage_gives_an_error_or_sound_buffers(tmp_path, extension):
    write(TABLE, path := tmp_path / f"in.{extension}", chunk_rows=5)
    whole, generator, accepted = path.read_bytes(), random.Random(0), 0
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.randrange(256)
        path.write_bytes(damaged)
        with contextlib.suppress(SeqtoolError):
            for chunk in read_chunks(path)[1]:
                for column in map(as_column, chunk.columns.values()):
                    assert column.rows == chunk.rows
                    if column.offsets is not None:
                        assert (np.diff(column.offsets) >= 0).all() and column.offsets[-1] == len(column.values)
            accepted += 1
    assert 0 < accepted < 200


@pytest.mark.parametrize("extension", ["parquet", "npz"])
def test_a_changed_value_fails_its_checksum(tmp_path, extension):
    write({"x": np.arange(5000) + 2**40}, path := tmp_path / f"in.{extension}", 5000, compression="none")
    path.write_bytes(path.read_bytes().replace(struct.pack("<q", 2**40 + 77), struct.pack("<q", 1)))
    with pytest.raises(DataError, match="damaged"):
        read(path)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickled_arrays_are_never_loaded(tmp_path):
    objects = np.array([Trap(tmp_path / "loaded")], object)
    np.save(tmp_path / "in.npy", objects)
    np.savez(tmp_path / "in.npz", x=[1], objects=objects)
    for name in ("in.npy", "in.npz"):
        with pytest.raises(DataError, match="pickled"):
            read(tmp_path / name)
    assert read(tmp_path / "in.npz", names=["x"]).to_pydict() == {"x": [1]}
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [([np.zeros(2, "c8")], "complex64"), ([np.zeros(2, "i4,f4")], "records"), ([[1], [2]], "several arrays")],
)
def test_arrays_that_are_no_column(tmp_path, arrays, cause):
    with open(tmp_path / "in.npy", "wb") as file:
        for array in arrays:
            np.save(file, array)
    with pytest.raises(DataError, match=cause):
        read(tmp_path / "in.npy")


@pytest.mark.parametrize(
    ("option", "cuts", "cause"),
    [
        ("lengths_from", [2, 1], "sum to 3, but no array has that many values: 'values' has 4"),
        ("lengths_from", [5, -1], "row 1: the length is -1"),
        ("lengths_from", np.array([2**64 - 1, 5], "u8"), "row 0: the length is 18446744073709551615"),
        ("lengths_from", [2.0, 2.0], "integers"),
        ("offsets_from", [1, 4], "do not begin with 0"),
        ("offsets_from", np.array([0, 3, 2, 4], "u1"), "row 1: the offsets fall by 1"),
        ("offsets_from", [0, 2], "end at 2"),
    ],
)
def test_cuts_that_do_not_add_up(tmp_path, option, cuts, cause):
    np.save(tmp_path / "values.npy", np.arange(4))
    np.save(tmp_path / "cuts.npy", cuts)
    with pytest.raises(DataError, match=cause):
        read(tmp_path / "values.npy", **{option: str(tmp_path / "cuts.npy")})


def test_lengths_need_one_flat_array(tmp_path):
    write(TABLE, tmp_path / "in.parquet")
    np.save(lengths := str(tmp_path / "n.npy"), [1])
    with pytest.raises(UsageError, match="this is Parquet"):
        read(tmp_path / "in.parquet", lengths_from=lengths)
    with pytest.raises(UsageError, match="several inputs"):
        read(lengths, lengths, lengths_from=lengths)


@pytest.mark.parametrize("words", ["--recipe {}", "pad --to 2 --fill @{}", "gather --table {} --indices values --as e"])
def test_no_message_repeats_a_password(host_cli, words):
    """These options take only local files, so nothing is requested."""
    np.save("in.npy", [[0]])
    done = host_cli(*words.format("s3://key:se/cret@bucket/a.npy").split(), "in.npy", "-o", "out.npz", status=2)
    assert "s3://***@bucket/a.npy" in done.stderr and "cret" not in done.stderr


@pytest.mark.parametrize("choice", [(), ("-c", "x")])
def test_lists_stored_as_text(host_cli, choice):
    write({"x": ["[1, 2]"]}, "in.parquet")
    assert "stored as JSON text" in host_cli("reverse", *choice, "in.parquet", "-o", "out.npy", status=2).stderr
