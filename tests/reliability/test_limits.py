"""What is past a stated limit is refused for that reason, by a process that has little memory and time to do it in."""

import gzip
import os
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, UsageError
from seqtool.data.limits import MAX_CELL_BYTES, MAX_NESTING
from tests.formats.tables import read
from tests.reliability.processes import shell

# 1 GiB of data, and ten seconds of CPU time.
CAPS = "ulimit -d 1048576; ulimit -t 10"


def sparse_npy(shape, dtype="u1"):
    """Its values take no room on the disk."""
    with open("in", "wb") as file:
        np.lib.format.write_array_header_2_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
        file.truncate(file.tell() + min(2**33, int(np.prod(shape, dtype=object))))


def save_arrow(**columns):
    with pa.ipc.new_file(
        "in", (table := pa.table(columns)).schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)
    ) as writer:
        writer.write(table)


def nested(levels):
    kind, value = pa.int8(), 1
    for _ in range(levels):
        kind, value = pa.list_(kind), [value]
    return pa.array([value], kind)


def long_row_of_nulls():
    save_arrow(
        x=pa.LargeListArray.from_arrays([0, 1, 2**31 + 1], pa.NullArray.from_buffers(pa.null(), 2**31 + 1, [None]))
    )


def row_of_zeros(short_rows):
    """A few hundred bytes that decode to 80 MB."""
    offsets = [0] * (short_rows + 1) + [10**7]
    pq.write_table(pa.table({"x": pa.ListArray.from_arrays(offsets, np.zeros(10**7, np.int64))}), "in")


def page_that_declares_2_gib():
    values = np.random.default_rng(0).integers(0, 9, (1, 500), np.int32).tolist()
    pq.write_table(pa.table({"x": values}), "in", compression="zstd", use_dictionary=False, data_page_version="1.0")
    data = Path("in").read_bytes()
    # The second field of the first page's header is its plain size, here of two bytes.
    assert data[6] == 0x15 and data[7] & 0x80 and not data[8] & 0x80
    # It grows by three bytes, and so does the size of its chunk in the footer.
    stored = pq.read_metadata("in").row_group(0).column(0).total_compressed_size
    field = [b"\x16" + bytes([(2 * size) & 127 | 128, 2 * size >> 7]) for size in (stored, stored + 3)]
    Path("in").write_bytes(
        data[:7] + b"\xfe\xff\xff\xff\x0f" + data[9 : 4 + stored] + data[4 + stored :].replace(*field)
    )


def arrow_body_of_a_terabyte():
    batch = pa.record_batch({"x": np.zeros(1000)})
    message = bytes(batch.serialize()).replace(struct.pack("<q", 8000), struct.pack("<q", 2**40))
    Path("in").write_bytes(bytes(batch.schema.serialize()) + message)


def raw(data):
    return lambda: Path("in").write_bytes(data)


def small():
    save_arrow(x=[[1]])


CASES = {
    "a row in .npy": (lambda: sparse_npy((1, 2**31)), "convert", 3, "at most 2147483647 cells"),
    "a row in Arrow": (long_row_of_nulls, "reverse", 3, "row 1, column 'x': a row can have at most 2147483647"),
    "a row that a step makes": (small, "pad --after 2147483647 --memory 999G", 3, "at most 2147483647 cells"),
    "a row past the budget in .npy": (lambda: sparse_npy((1, 2**31 - 1)), "convert", 1, "row 0: the row needs"),
    "a row past the budget in Arrow": (
        lambda: save_arrow(x=pa.ListArray.from_arrays([0, 10**7], np.zeros(10**7, np.int64))),
        "convert",
        1,
        "a row needs 80,",
    ),
    "a row past the budget in Parquet": (lambda: row_of_zeros(0), "convert", 1, "a row needs 80,"),
    "one such row among short ones": (lambda: row_of_zeros(100), "reverse", 1, "the memory budget is"),
    "a line past the budget": (
        raw(gzip.compress(b'{"x": "') + gzip.compress(b"a" * 10**6) * 3000),
        "convert",
        1,
        "line",
    ),
    "a cell in .npy": (lambda: sparse_npy((1, 1, MAX_CELL_BYTES + 1)), "reverse", 3, "the limit is 256 MiB"),
    "a cell in Arrow": (
        lambda: save_arrow(x=pa.array([[]], pa.list_(pa.list_(pa.list_(pa.int64(), 2**31 - 1), 2**31 - 1)))),
        "pad --to 1",
        3,
        "the limit is 256 MiB",
    ),
    "nesting in Arrow": (lambda: save_arrow(x=nested(MAX_NESTING + 1)), "convert", 3, "deeper than 48 levels"),
    "nesting in Parquet": (
        lambda: pq.write_table(pa.table({"x": nested(400)}), "in", store_schema=False),
        "convert",
        3,
        "nest",
    ),
    "objects in JSON": (raw(b'{"a":' * 10**5 + b"1" + b"}" * 10**5), "convert", 3, "line 1 nests deeper"),
    "lists in JSON": (
        raw(b'{"a": 1}\n{"b": "]]\\"", "a":' + b"[ " * 99 + b"]" * 99 + b"}"),
        "convert",
        3,
        "line 2 nests",
    ),
    "a .npy header": (raw(b"\x93NUMPY\2\0" + struct.pack("<I", 2**32 - 1) + b" " * 99), "convert", 3, "header"),
    "a .npy shape": (lambda: sparse_npy((2**60, 8)), "convert", 3, "cut short"),
    "a Parquet footer": (raw(b"PAR1" + bytes(9) + b"\xff\xff\xff\xffPAR1"), "convert", 3, "declares 4294967295 bytes"),
    "a Parquet page": (page_that_declares_2_gib, "convert", 1, "a page needs 2,147,483,647 bytes"),
    "Arrow metadata": (raw(b"\xff\xff\xff\xff\xf8\xff\xff\x7f" + bytes(64)), "convert", 3, "declares 2,147,483,640"),
    "an Arrow body": (arrow_body_of_a_terabyte, "convert", 3, "cut short"),
    "an Arrow body in a pipe": (arrow_body_of_a_terabyte, "convert --memory 9999G", 3, "cut short"),
    "a long expression": (small, "set x=x" + "+x" * 5000, 2, "10000"),
    "a deep expression": (small, "set x=" + "-" * 9000 + "x", 2, "deep"),
    "a long chain": (small, "reverse" + " then reverse" * 1000, 2, "at most 1000 steps"),
    "many heads": (small, "head" + " then head" * 100, 2, "at most 100 steps that span rows"),
    "a recipe without end": (small, "--recipe /dev/zero", 2, "recipe"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_refused_under_a_cap(case):
    make, steps, status, cause = CASES[case]
    make()
    line = f"seqtool --threads 2 {steps} -o out.arrow {'' if '--memory' in steps else '--memory 32M'}"
    done = shell(f"{CAPS}; cat in | {line}" if "pipe" in case else f"{CAPS}; {line} in")
    assert (done.returncode, cause in done.stderr) == (status, True), done.stderr[:1000]
    assert len(done.stderr.splitlines()) <= 3
    assert os.listdir() == ["in"]


@pytest.mark.parametrize("extension", ["parquet", "arrow", "jsonl"])
def test_the_deepest_nesting_comes_back(host_cli, extension):
    save_arrow(x=nested(MAX_NESTING))
    host_cli("reverse", "in", "-o", f"out.{extension}")
    assert read(f"out.{extension}")["x"].to_pylist() == nested(MAX_NESTING).to_pylist()


def test_a_page_of_runs_that_exceeds_the_budget_is_read_in_parts(host_cli):
    ones = pa.ListArray.from_arrays(np.arange(0, 5_000_001, 1000, np.int32), np.ones(5_000_000, np.int64))
    pq.write_table(pa.table({"x": ones}), "in")
    host_cli("set", "x=sum(x)", "in", "--memory", "16M", "-o", "out.npy")
    assert np.load("out.npy").tolist() == [1000] * 5000


def test_a_column_past_a_limit_can_be_left_out(host_cli):
    save_arrow(deep=nested(MAX_NESTING + 1), x=[[1, 2]])
    host_cli("reverse", "in", "in", "--drop", "deep", "-o", "out.arrow")
    assert read("out.arrow").to_pydict() == {"x": [[2, 1]] * 2}


def test_python_has_the_same_limits():
    with pytest.raises(UsageError, match="256 MiB"):
        Chain.parse("pad --to 1")(np.zeros((1, 0, MAX_CELL_BYTES + 1), np.uint8))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "count"), [("reverse", 1000), ("set x=x+0", 1000), ("head", 100), ("pack --to 9", 100)]
)
def test_the_longest_chain_runs(host_cli, step, count):
    small()
    host_cli(*" then ".join([step] * count).split(), "in", "-o", "out.arrow")
    assert read("out.arrow").to_pydict() == {"x": [[1]]}


@pytest.mark.slow
@pytest.mark.parametrize("output", ["out.npy", "out.parquet", "out.arrow", "out.idx"])
def test_an_output_of_more_than_2_to_the_31_cells(host_cli, output):
    rows, length = 2200, 1_000_003
    marks = np.arange(rows) % 251 + 1
    save_arrow(values=pa.FixedSizeListArray.from_arrays(marks.astype(np.uint8), 1))
    host_cli("pad", "--before", length - 1, "in", "-o", output, "--report", "report.json")
    assert f'"cells_out": {rows * length}' in Path("report.json").read_text() and rows * length > 2**31
    host_cli("set", "n=len(values)", "then", "slice", "--last", 2, "-c", "values", output, "-o", "ends.arrow")
    assert read("ends.arrow").to_pydict() == {"values": [[0, mark] for mark in marks], "n": [length] * rows}
    if output == "out.npy":
        assert np.load(output, "r")[:, -1].tolist() == marks.tolist()
    for name in os.listdir():
        os.unlink(name)
