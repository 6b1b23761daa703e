"""Megatron's documents and modes, and outputs that would replace another kind of token file."""

import struct
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from seqtool.formats.arrays import documents
from tests.formats.parquet.test_other_tools import needed
from tests.formats.tables import files_in

ROWS = [[1, 2], [3], [4, 5, 6], [7], [8, 9]]


def index_bytes(rows, starts, modes=()):
    lengths = np.array([len(row) for row in rows], "<i4")
    header = struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, 8, len(rows), len(starts))
    arrays = (lengths, 2 * (np.cumsum(lengths, dtype="<i8") - lengths), np.array(starts, "<i8"), np.array(modes, "i1"))
    return header + b"".join(array.tobytes() for array in arrays)


def save(prefix, rows, starts, modes=()):
    Path(f"{prefix}.idx").write_bytes(index_bytes(rows, starts, modes))
    np.concatenate(rows).astype("<u2").tofile(f"{prefix}.bin")


@pytest.mark.parametrize("starts", [[0, 2, 3, 5], [0, 0, 2, 2, 2, 5, 5], [0, 5], [0, 1, 2, 3, 4, 5]])
@pytest.mark.parametrize("modes", [(), (0, 1, 0, 2, 1)])
def test_the_index_comes_back_byte_for_byte(host_cli, monkeypatch, starts, modes):
    monkeypatch.setattr(documents, "BLOCK_ROWS", 2)
    save("a", ROWS, starts, modes)
    host_cli("convert", "a.idx", "--chunk-rows", "2", "--memory", "1K", "-o", "direct.idx")
    host_cli("convert", "a.idx", "-o", "a.parquet")
    host_cli("convert", "a.parquet", "-o", "back.idx")
    assert Path("direct.idx").read_bytes() == Path("back.idx").read_bytes() == Path("a.idx").read_bytes()


@pytest.mark.parametrize(
    ("step", "rows", "starts", "modes"),
    [
        ("filter --where len(values)<3", [[1, 2], [3], [7], [8, 9]], [0, 2, 4], [0, 1, 3, 4]),
        ("window --size 2", [[1, 2], [3], [4, 5], [6], [7], [8, 9]], [0, 2, 4, 6], [0, 1, 2, 2, 3, 4]),
        ("head -n 4", ROWS[:4], [0, 2, 3, 4], [0, 1, 2, 3]),
    ],
)
def test_documents_and_modes_follow_their_rows(cli, step, rows, starts, modes):
    save("a", ROWS, [0, 2, 3, 5], range(5))
    cli(*step.split(), "a.idx", "--chunk-rows", "1", "-o", "o.idx")
    assert Path("o.idx").read_bytes() == index_bytes(rows, starts, modes)


def test_documents_of_several_files_stay_apart(host_cli):
    save("a", ROWS[:2], [0, 2])
    save("b", ROWS[2:4], [0, 2])
    save("c", ROWS[4:], [0, 1])
    host_cli("convert", "a.idx", "b.idx", "c.idx", "-o", "o.idx")
    assert Path("o.idx").read_bytes() == index_bytes(ROWS, [0, 2, 4, 5])


def test_documents_are_a_column_only_in_tables(host_cli):
    save("a", ROWS, [0, 2, 3, 5])
    host_cli("convert", "a.idx", "-o", "o.parquet")
    assert pq.read_table("o.parquet").to_pydict() == {"values": ROWS, "document": [0, 0, 1, 2, 2]}
    host_cli("convert", "a.idx", "-o", "o.npy", "--lengths-out", "n.npy")
    assert np.load("o.npy").tolist() == list(range(1, 10))
    host_cli("convert", "a.idx", "-o", "{col}.idx")
    assert Path("values.idx").read_bytes() == Path("a.idx").read_bytes()


def test_falling_documents_are_refused(host_cli):
    save("a", ROWS, [0, 3, 2, 5])
    assert "documents" in host_cli("convert", "a.idx", "-o", "o.idx", status=3).stderr


@pytest.mark.parametrize("step", ["head -n 0", "slice --stop 0"])
def test_no_tokens_are_refused(host_cli, tmp_path, step):
    save("a", ROWS, [0, 5])
    assert "no tokens" in host_cli(*step.split(), "a.idx", "-o", "o.idx", status=3).stderr
    assert files_in(tmp_path).keys() == {"a.idx", "a.bin"}


def test_a_shard_without_tokens_gets_no_files(host_cli):
    Path("in").mkdir()
    save("in/a", ROWS, [0, 2, 5])
    save("in/b", [[1]], [0, 1])
    host_cli("filter", "--where", "len(values) > 1", "in/", "-o", "out/")
    assert sorted(path.name for path in Path("out").glob("[ab].*")) == ["a.bin", "a.idx"]
    host_cli("convert", "out", "-o", "o.idx")
    assert Path("o.idx").read_bytes() == index_bytes(ROWS[::2], [0, 1, 3])


@pytest.mark.parametrize("stated", ["bin", "llmc", "megatron"])
def test_tokens_of_an_index_are_replaced_only_as_stated(host_cli, tmp_path, stated):
    save("c", ROWS, [0, 5])
    before = files_in(tmp_path)
    assert "--format megatron" in host_cli("pad", "--eos", "0", "c.bin", "-o", "c.bin", status=2).stderr
    assert files_in(tmp_path) == before
    host_cli("pad", "--eos", "0", "c.bin", "-o", "c.bin", "--format", stated)
    expected = index_bytes([[*row, 0] for row in ROWS], [0, 5]) if stated == "megatron" else None
    assert files_in(tmp_path).get("c.idx") == expected


@pytest.mark.parametrize("output", ["c.bin", "c.idx"])
def test_an_llmc_header_is_removed_only_as_stated(host_cli, output):
    save("a", ROWS, [0, 5])
    host_cli("convert", "a.idx", "--format", "llmc", "-o", "c.bin")
    assert "llm.c" in host_cli("reverse", "c.bin", "-o", output, status=2).stderr
    host_cli("reverse", "c.bin", "-o", output, "--format", "bin" if output == "c.bin" else "megatron")
    assert np.fromfile("c.bin", "<u2").tolist() == list(range(9, 0, -1))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_megatron_reads_its_documents_and_modes(host_cli):
    needed("megatron.core")
    from megatron.core.datasets.indexed_dataset import IndexedDataset, IndexedDatasetBuilder

    builder = IndexedDatasetBuilder("a.bin", np.uint16, multimodal=True)
    builder.add_document([1, 2, 3], [2, 1], [0, 1])
    builder.add_document([4, 5, 6, 7], [3, 1], [1, 2])
    builder.finalize("a.idx")
    host_cli("filter", "--where", "len(values) < 3", "a.idx", "-o", "o.idx")
    found = IndexedDataset("o", multimodal=True)
    assert found.document_indices.tolist() == [0, 2, 3]
    assert [(found[row][0].tolist(), found[row][1]) for row in range(3)] == [([1, 2], 0), ([3], 1), ([7], 2)]
