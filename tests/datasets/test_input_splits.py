"""Any split of an input, in any order, gives exactly its rows with their origin."""

import gzip
import json
import os
import pickle
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.data.to_arrow import as_arrow
from seqtool.datasets.inputs import InputOptions
from seqtool.datasets.open_input import open_input
from seqtool.errors import DataError, RunError
from seqtool.formats.arrays import row_cuts
from seqtool.formats.jsonl import scan
from seqtool.formats.parquet import footer
from seqtool.runtime.resources import Resources

COUNT = 600
RAGGED = [[row] * (row % 7) for row in range(COUNT)]
DENSE = [[row, -row] for row in range(COUNT)]
TABLE = pa.table({"values": RAGGED})
VALUES = np.array([cell for row in RAGGED for cell in row])
LENGTHS = np.array([len(row) for row in RAGGED])
LINES = [json.dumps({"values": row}) for row in RAGGED]


@pytest.fixture
def resources(monkeypatch, host_cli):
    monkeypatch.setattr(row_cuts, "BLOCK_ROWS", 64)
    monkeypatch.setattr(scan, "PLACE_BYTES", 1)
    monkeypatch.setattr(Resources, "chunk_bytes", 2000)
    with Resources(2) as small:
        yield small


def arrow(path, new=pa.ipc.new_file, compression=None):
    with new(path, TABLE.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        for batch in TABLE.to_batches(50):
            writer.write_batch(batch)
            writer.write_batch(batch[:0])


def write(name, cli):
    """Write the named input. Return its rows and the options that read it."""
    match name:
        case "a.parquet":
            pq.write_table(TABLE, name, row_group_size=50)
        case "a.arrow" | "zstd.arrow":
            arrow(name, compression="zstd" if "zstd" in name else None)
        case "a.arrows":
            arrow(name, pa.ipc.new_stream)
        case "a.npy" | "fortran.npy":
            np.save(name, np.array(DENSE, order="F" if "fortran" in name else "C"))
            return DENSE, InputOptions()
        case "flat.npy":
            np.save(name, VALUES)
            np.save("cuts.npy", np.append(0, LENGTHS.cumsum()))
            return RAGGED, InputOptions(offsets_from="cuts.npy")
        case "a.npz" | "deflated.npz":
            (np.savez if name == "a.npz" else np.savez_compressed)(name, values=VALUES, lengths=LENGTHS)
            return RAGGED, InputOptions(lengths_from="lengths")
        case "a.idx" | "a.parquet.gz":
            pq.write_table(TABLE, "t.parquet", row_group_size=50)
            Path("a.parquet.gz").write_bytes(gzip.compress(Path("t.parquet").read_bytes()))
            cli("convert", "t.parquet", "-o", "a.idx")
        case "a.jsonl" | "utf16.jsonl":
            Path(name).write_text("\n".join(LINES), "utf-16" if "16" in name else "utf-8")
        case "windows.jsonl":
            Path(name).write_bytes("\r\n\r\n".join(["", *LINES, ""]).encode("utf-8-sig"))
        case "a.jsonl.gz":
            Path(name).write_bytes(gzip.compress("\n".join(LINES).encode()))
        case "a.json":
            Path(name).write_text(f"[{','.join(LINES)}]")
    return RAGGED, InputOptions()


def read(source, resources, name="values", limit=None):
    """Return each row's file, its number there and its value."""
    return [
        (chunk.origin.path, chunk.origin.file_row(row), value)
        for chunk in source.chunks([name], resources, limit)
        for row, value in enumerate(as_arrow(chunk.columns[name]).to_pylist())
    ]


SEEKABLE = "a.parquet a.arrow zstd.arrow a.npy fortran.npy flat.npy a.npz a.idx a.jsonl windows.jsonl".split()  # noqa: SIM905
STREAMS = ["a.arrows", "deflated.npz", "a.parquet.gz", "a.jsonl.gz", "utf16.jsonl", "a.json"]


@pytest.mark.parametrize("name", SEEKABLE + STREAMS)
def test_any_split_in_any_order(name, host_cli, resources):
    rows, options = write(name, host_cli)
    with open_input([name], options, resources=resources) as source:
        whole = read(source, resources)
        splits = pickle.loads(pickle.dumps(source.input_splits(source.size // 8)))
    assert [row[1:] for row in whole] == list(enumerate(rows))
    assert len(splits) > 3 if name in SEEKABLE else len(splits) == 1
    assert [row for own in splits for row in whole[own.start : own.stop]] == whole

    draw = random.Random(1)
    ranges = [(0, 0), (COUNT, COUNT), (COUNT - 1, COUNT), *(sorted(draw.sample(range(COUNT), 2)) for _ in range(8))]
    splits += [splits[0]._replace(start=start, stop=stop) for start, stop in ranges]
    draw.shuffle(splits)
    expected = [row for own in splits for row in whole[own.start : own.stop]]
    with open_input([name], options, resources=resources) as source:
        for own in splits:
            assert read(source.only([own]), resources) == whole[own.start : own.stop]
        assert read(source.only(splits), resources) == expected
        assert read(source.only(splits), resources, limit=777) == expected[:777]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.npz", "a.jsonl"])
def test_a_split_does_not_read_the_rows_before_it(name, host_cli, resources, monkeypatch):
    _, options = write(name, host_cli)
    with open_input([name], options, resources=resources) as source:
        last = source.only(source.input_splits(source.size // 8)[-1:])
        positions = []
        opened, preadv = pa.OSFile, os.preadv

        class Watched(opened):
            def note(self, start, size):
                positions.extend(range(start, start + size))

            def read_at(self, size, offset):
                self.note(offset, size)
                return super().read_at(size, offset)

            def read_buffer(self, size):
                self.note(self.tell(), size)
                return super().read_buffer(size)

        def watched_preadv(descriptor, targets, offset):
            positions.extend(range(offset, offset + sum(map(len, targets))))
            return preadv(descriptor, targets, offset)

        # The usual look for a footer would take in the whole of so small a file.
        monkeypatch.setattr(footer, "TAIL_BYTES", 64)
        monkeypatch.setattr(os, "preadv", watched_preadv)
        monkeypatch.setattr(pa, "OSFile", Watched)
        assert read(last, resources)[-1][1:] == (COUNT - 1, RAGGED[-1])
        assert positions and source.size // 4 not in positions


def test_splits_of_several_files_keep_their_added_columns(host_cli, resources):
    for folder in ("d/day=1", "d/day=2"):
        os.makedirs(folder)
        pq.write_table(TABLE, f"{folder}/a.parquet", row_group_size=50)
    np.save("ids.npy", np.arange(2 * COUNT))
    with open_input(["d"], InputOptions(extra_columns=(("id", "ids.npy"),)), resources=resources) as source:
        splits = source.input_splits(source.size // 8)[::-1]
        places = [(own.path, row, own.file) for own in splits for row in range(own.start, own.stop)]
        assert source.only(splits).rows == len(places) == 2 * COUNT
        assert read(source.only(splits), resources, "id") == [(p, row, n * COUNT + row) for p, row, n in places]
        assert read(source.only(splits), resources, "day") == [(p, row, n + 1) for p, row, n in places]


def test_a_bad_line_in_a_later_split_has_its_true_number(resources):
    Path("a.jsonl").write_text("\n\n".join([*LINES, "{oops}"]))
    with open_input(["a.jsonl"], InputOptions(), resources=resources) as source, pytest.raises(DataError) as caught:
        read(source.only(source.input_splits(2000)[-1:]), resources)
    assert caught.value.row == COUNT and f"line {2 * COUNT + 1} " in caught.value.cause


def test_a_split_of_other_data_is_refused(host_cli, resources):
    write("a.parquet", host_cli)
    with open_input(["a.parquet"], InputOptions()) as source:
        (own,) = source.input_splits(1 << 30)
        with pytest.raises(RunError):
            source.only([own._replace(path="b.parquet")])
        with pytest.raises(DataError, match="600 rows, where 601"):
            read(source.only([own._replace(stop=COUNT + 1)]), resources)
