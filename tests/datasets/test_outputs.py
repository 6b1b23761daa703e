"""Where outputs go, and what each format refuses."""

import fcntl
import io
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool.datasets.outputs import OutputOptions, plan_output
from seqtool.errors import DataError, RunError, UsageError
from seqtool.runtime.descriptors import allow_many_files
from seqtool.storage.commit import atomic_file
from seqtool.storage.output_file import OutputFile
from tests.formats.tables import chunks_of, fifo, files_in, piped, read, read_chunks, rows, schema_of, write

TABLE = pa.table({"x": [[row, row] for row in range(7)]})
TWO = {"x": [[1], [2]], "y": [3, 4]}


@pytest.mark.parametrize(
    ("data", "path", "options", "cause"),
    [
        (TWO, "out.npy", {}, r"(?s)holds one column, and there are 2.*--keep.*'x', 'y'"),
        (TWO, "out.csv", {}, "does not tell its format"),
        (TWO, "out.arrow", {"compression": "snappy"}, "cannot be compressed with snappy"),
        (TWO, "out.npz", {"row_group_size": 5}, "is for Parquet"),
        (TWO, "out.parquet", {"lengths_out": "n.npy"}, "--lengths-out is for"),
        (TWO, "out.npz", {"lengths_out": "y"}, "is also a column"),
        ({"y": [1]}, "out.npy", {"lengths_out": "n.npy"}, "needs a sequence column"),
        ({"x": [[1]], "y": [[1]]}, "{col}.npy", {"lengths_out": "n.npy"}, "one file for 2 sequence columns"),
        ({"x": [["a"]]}, "out.npy", {}, r"cannot hold the type string\[\*\]"),
        ({"../x": [1]}, "out.npz", {}, "unsafe"),
        ({"x": [{}]}, "out.parquet", {}, "Parquet cannot hold"),
        (TABLE, "out", {"format": "llmc"}, "cast --to uint16"),
        ({"x": [[True]]}, "out", {"format": "megatron"}, "cast --to"),
        ({"y": [1]}, "out", {"format": "megatron"}, "a sequence"),
        (TABLE, "-", {"format": "megatron"}, "two files"),
        (TABLE, "-", {"format": "hf"}, "is a folder"),
    ],
)
def test_refused_by_the_plan(data, path, options, cause):
    with pytest.raises(UsageError, match=cause):
        plan_output(path, OutputOptions(**options), schema_of(pa.table(data)))


@pytest.mark.parametrize("taken_apart", [False, True])
@pytest.mark.parametrize("extension", ["npy", "npz"])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([[1]], "has 1 cells and those before it 2.*pad --to"),
        ([None], "row is null.*--null-rows"),
        ([[1, None], [1]], "position 1 is null.*--null-fill"),
    ],
)
def test_a_row_that_an_array_cannot_hold(tmp_path, bad, cause, extension, taken_apart):
    with pytest.raises(DataError, match=f"(?s)in.parquet, row 4, column 'x': .*{cause}"):
        write({"x": [[1, 2]] * 4 + bad + [[3], None]}, tmp_path / f"new/out.{extension}", taken_apart=taken_apart)
    assert list(tmp_path.iterdir()) == []


def test_flat_columns_of_an_npz_must_be_aligned(tmp_path):
    with pytest.raises(DataError, match="row 1, column 'y': the row has 0 cells, but 1 in 'x'"):
        write({"x": [[1], [2]], "y": [[1], []]}, tmp_path / "out.npz", lengths_out="n")


def test_values_and_lengths_cannot_share_a_file(tmp_path):
    with pytest.raises(UsageError, match="two outputs"):
        write(TABLE, tmp_path / "out.npy", lengths_out=f"{tmp_path}/./out.npy")
    assert files_in(tmp_path) == {}


def test_a_column_name_cannot_leave_the_folder(tmp_path):
    write({name: [1] for name in ["../up", "..", "", "/etc", "a b", "%2Fetc"]}, tmp_path / "out/{col}/v.npy")
    folders = ["%2E.%2Fup", "%2E.", "%", "%2Fetc", "a b", "%252Fetc"]
    assert files_in(tmp_path).keys() == {f"out/{folder}/v.npy" for folder in folders}


def test_a_file_and_lengths_for_each_column(tmp_path):
    write(TWO, tmp_path / "{col}.npy", lengths_out=str(tmp_path / "{col}_n.npy"))
    saved = {name: np.load(tmp_path / name).tolist() for name in files_in(tmp_path)}
    assert saved == {"x.npy": [1, 2], "x_n.npy": [1, 1], "y.npy": [3, 4]}


@pytest.mark.parametrize("chunk_rows", [3, 10_000])
def test_row_group_size_and_compression(tmp_path, chunk_rows):
    write({"x": range(10_000)}, tmp_path / "out.parquet", chunk_rows, row_group_size=8000, compression="zstd")
    footer = pq.read_metadata(tmp_path / "out.parquet")
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    assert all(800 <= group.num_rows <= 1000 for group in groups[:-1]) and len(groups) >= 10
    assert groups[0].column(0).compression == "ZSTD"
    assert rows(tmp_path / "out.parquet") == list(range(10_000))


def test_the_output_may_be_the_input_and_keeps_its_mode(tmp_path):
    write(TABLE, path := tmp_path / "data.arrow")
    path.chmod(0o640)
    write(TABLE, path, chunks=read_chunks(path, limit=2)[1])
    assert read(path) == TABLE[:2]
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_symlink_is_written_through(tmp_path):
    (link := tmp_path / "link.npy").symlink_to("elsewhere/real.npy")
    write(TABLE, link)
    assert link.is_symlink() and rows(tmp_path / "elsewhere/real.npy") == TABLE["x"].to_pylist()


@pytest.mark.parametrize("name", ["parquet", "arrow", "npy", "npz", "jsonl"])
def test_a_fifo_and_dev_null_are_written_through(tmp_path, name):
    with fifo(path := tmp_path / "fifo") as received:
        size = write(TABLE, path, format=name)
    assert path.is_fifo() and size == len(received[0])
    with piped(received[0]) as pipe:
        assert rows(pipe) == TABLE["x"].to_pylist()
    assert write(TABLE, os.devnull, format=name) > 0
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)


def test_standard_output(capfdbinary):
    write(TABLE, "-")
    assert pa.ipc.open_stream(capfdbinary.readouterr().out).read_all() == TABLE
    write(TABLE, "/dev/stdout", format="npy")
    assert np.load(io.BytesIO(capfdbinary.readouterr().out)).tolist() == TABLE["x"].to_pylist()


@pytest.mark.parametrize("name", ["parquet", "arrow", "npy", "npz"])
def test_a_failed_writer_fails_the_reader_of_its_pipe(tmp_path, name):
    def failing():
        yield from chunks_of(TABLE)
        raise DataError("bad row")

    with fifo(path := tmp_path / "fifo") as received, pytest.raises(DataError, match="bad row"):
        write(TABLE, path, chunks=failing(), format=name)
    with piped(received[0]) as pipe, pytest.raises(DataError, match=r"cut short|empty"):
        read(pipe)


@pytest.mark.parametrize("name", ["parquet", "arrow", "npy", "npz", "jsonl"])
def test_a_closed_pipe(name):
    reader, writer = os.pipe()
    os.close(reader)
    with pytest.raises(BrokenPipeError):
        write(TABLE, f"/dev/fd/{writer}", format=name)
    os.close(writer)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("name", ["parquet", "arrow", "npy", "npz", "jsonl"])
def test_a_full_device(name):
    with pytest.raises(RunError, match="/dev/full: cannot write it: No space left"):
        write(TABLE, "/dev/full", format=name)


def test_atomic_file(tmp_path):
    with atomic_file(str(path := tmp_path / "reports" / ("x" * 255))) as file:
        file.write(b"first")
        assert not path.exists()
    with pytest.raises(KeyboardInterrupt), atomic_file(str(path)) as file:
        file.write(b"second")
        raise KeyboardInterrupt
    assert list(files_in(tmp_path).values()) == [b"first"]


@pytest.mark.parametrize("report", ["in.npy", "./out.npy", "lengths.npy", "link"])
def test_the_report_replaces_no_data(host_cli, tmp_path, report):
    np.save("in.npy", [[1]])
    os.symlink("in.npy", "link")
    before = files_in(tmp_path)
    done = host_cli("convert", "in.npy", "-o", "out.npy", "--lengths-out", "lengths.npy", "--report", report, status=2)
    assert "--report would replace" in done.stderr and files_in(tmp_path) == before


def test_a_pipe_that_does_not_block_is_waited_for_at_any_descriptor():
    allow_many_files()
    reader, low = os.pipe()
    os.set_blocking(low, False)
    data = bytes(range(256)) * 20_000
    with open(reader, "rb") as pipe, ThreadPoolExecutor(1) as pool:
        received = pool.submit(pipe.read)
        file = OutputFile("pipe", fcntl.fcntl(low, fcntl.F_DUPFD, 1024), is_seekable=False)
        os.close(low)
        try:
            file.write(data)
        finally:
            file.detach_from_file()
        assert received.result() == data
