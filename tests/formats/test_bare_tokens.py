import gzip

import numpy as np
import pyarrow as pa
import pytest

from seqtool.errors import DataError, UsageError
from tests.formats.tables import piped, read, rows, write

STARTS = [b"\x01\x02", b"{\0", b'{"', b"[{", b"PAR1", b"\x1f\x8b\x08\0", b"BZh9", b"\xff" * 4, bytes(64), b"\x80\x04"]


@pytest.mark.parametrize("start", STARTS)
def test_tokens_that_look_like_a_format(tmp_path, start):
    (path := tmp_path / "train.bin").write_bytes(data := start + b"\xd0\x01\x50\xc4" * 20)
    assert rows(path, dtypes=("uint16",)) == [np.frombuffer(data, "<u2").tolist()]
    with pytest.raises(DataError, match="--dtype"):
        read(path)


def test_lengths_cut_them_from_a_file_or_a_pipe(tmp_path):
    data = np.array([123, 2, 3], "<i4").tobytes()
    (tmp_path / "a.bin.gz").write_bytes(gzip.compress(data))
    np.save(lengths := str(tmp_path / "n.npy"), [2, 1])
    with piped(data) as pipe:
        for path in (pipe, tmp_path / "a.bin.gz"):
            assert rows(path, dtypes=("int32",), lengths_from=lengths) == [[123, 2], [3]]


def test_files_of_any_length_are_one_table(tmp_path):
    paths = [tmp_path / f"{count}.bin" for count in (2, 0, 1)]
    for path in paths:
        np.arange(int(path.stem), dtype="<u2").tofile(path)
    assert rows(*paths, dtypes=("uint16",)) == [[0, 1], [0]]


@pytest.mark.parametrize(("size", "cause"), [(5, "no whole number of uint16"), (2**32, "--lengths-from")])
def test_sizes_that_make_no_row(tmp_path, size, cause):
    with open(tmp_path / "a.bin", "wb") as file:
        file.truncate(size)
    with pytest.raises(DataError, match=cause):
        read(tmp_path / "a.bin", dtypes=("uint16",))


@pytest.mark.parametrize("format", ["llmc", "megatron"])
def test_a_stored_type_wins_or_conflicts(tmp_path, format):
    write({"x": pa.array([[1, 2]], pa.list_(pa.uint16()))}, path := tmp_path / "a.bin", format=format)
    assert rows(path, names=["values"], dtypes=("uint16",)) == [[1, 2]]
    with pytest.raises(UsageError, match=r"--dtype says int32, but .* holds uint16"):
        read(path, dtypes=("int32",))


@pytest.mark.parametrize(("dtypes", "cause"), [(("unit16",), "'uint16'"), (("x=int8", "x=int16"), "contradicts")])
def test_a_wrong_dtype(tmp_path, dtypes, cause):
    write({"x": [1]}, tmp_path / "a.jsonl")
    with pytest.raises(UsageError, match=cause):
        read(tmp_path / "a.jsonl", dtypes=dtypes)
