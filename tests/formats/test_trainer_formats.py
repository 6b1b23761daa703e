"""Megatron, llm.c and Hugging Face folders, against their layouts spelled out byte by byte."""

import json
import struct

import numpy as np
import pyarrow as pa
import pytest

from seqtool.errors import DataError
from seqtool.formats.arrays import megatron, row_cuts
from tests.formats.tables import files_in, read, rows, write

ROWS = [[1, 2, 3], [], [65535], [4, 5]]
TOKENS = {"ids": pa.array(ROWS, pa.list_(pa.uint16()))}
FLAT = [1, 2, 3, 65535, 4, 5]


@pytest.mark.parametrize("block_rows", [3, 100])
def test_megatron(tmp_path, monkeypatch, block_rows):
    for module in (megatron, row_cuts):
        monkeypatch.setattr(module, "BLOCK_ROWS", block_rows)
    write(TOKENS, tmp_path / "train", format="megatron")
    index = struct.pack("<9sQBQQ4i4q5q", b"MMIDIDX\0\0", 1, 8, 4, 5, *(3, 0, 1, 2), *(0, 6, 6, 8), *range(5))
    assert files_in(tmp_path) == {"train.idx": index, "train.bin": struct.pack("<6H", *FLAT)}
    for name in ("train", "train.bin", "train.idx", "train.*", ""):
        assert rows(tmp_path / name) == ROWS


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("a.bin", lambda data: data[:-2], "a.bin: the data is cut short"),
        ("a.bin", lambda data: data * 2, "not a pair"),
        ("a.idx", lambda data: data[:-8], "a.idx: the data is cut short"),
        ("a.idx", lambda data: data[:58] + b"\x07" + data[59:], "row 1: the sequence does not begin"),
    ],
)
def test_a_damaged_megatron_pair(tmp_path, name, damage, cause):
    write(TOKENS, tmp_path / "a.idx")
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(DataError, match=cause):
        read(tmp_path / "a")


@pytest.mark.parametrize(("dtype", "signature"), [("uint16", [20240520, 1]), ("uint32", [20240801, 7])])
def test_llmc(tmp_path, dtype, signature):
    path, lengths = tmp_path / "train.bin", str(tmp_path / "lengths.npy")
    write({"ids": pa.array(ROWS, pa.list_(pa.type_for_alias(dtype)))}, path, format="llmc", lengths_out=lengths)
    assert np.fromfile(path, "<i4", 256).tolist() == [*signature, 6] + [0] * 253
    assert np.fromfile(path, dtype, offset=1024).tolist() == FLAT
    assert rows(path) == [FLAT]
    assert rows(path, lengths_from=lengths) == ROWS
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(DataError, match="cut short"):
        read(path)


def test_a_dataset_folder_replaces_its_old_shards(tmp_path):
    old = ["data-00001-of-00002.arrow", "data-00000-of-00002.arrow"]
    for value, name in enumerate([*old, "cache-1234.arrow"]):
        write({"ids": [[value]]}, tmp_path / name)
    (tmp_path / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in old]}))
    assert rows(tmp_path) == [[0], [1]]

    write(TOKENS, tmp_path, format="hf")
    assert rows(tmp_path) == ROWS
    assert files_in(tmp_path).keys() == {
        "data-00000-of-00001.arrow",
        "dataset_info.json",
        "state.json",
        "cache-1234.arrow",
    }

    (tmp_path / "data-00000-of-00001.arrow").unlink()
    with pytest.raises(DataError, match="which is not in its folder"):
        read(tmp_path)
