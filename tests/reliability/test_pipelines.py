"""In `A | B`, a failure of A fails B, in a shell without pipefail."""

import contextlib
import io
import json
import os
import select
import signal
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, DataError, RunError
from tests.reliability.processes import ROWS, outcome, save_tokens, shell, started, tokens
from tests.storage import faults

LATE = "pad --to 250 late.parquet --chunk-rows 100"
FAILURES = {
    "a wrong command": "pda late.parquet",
    "a missing input": "reverse missing.parquet",
    "a bad last row": LATE,
    "a check after the last row": "slice --first 1 late.parquet --max-dropped 1",
    "a report that cannot be written": "reverse late.parquet --report /proc/nowhere/report.json",
    "a report on a full disk": "reverse late.parquet --report /dev/full",
    "lengths on a full disk": "reverse late.parquet --format npy --lengths-out /dev/full",
    **{
        f"a bad last row, as {form}": f"{LATE} --format {form}"
        for form in ("jsonl", "jsonl --compression gzip", "jsonl --compression zstd", "npy")
    },
    "a bad last row, as parquet": f"{LATE} --format parquet --row-group-size 100K",
}

# All that can go down a pipe and be read again.
FORMS = {
    "arrow": {"format": "arrow"},
    "arrow-zstd": {"format": "arrow", "compression": "zstd"},
    "jsonl": {"format": "jsonl"},
    "jsonl-gzip": {"format": "jsonl", "compression": "gzip"},
    "jsonl-zstd": {"format": "jsonl", "compression": "zstd"},
    "parquet": {"format": "parquet"},
    "npy": {"format": "npy", "lengths_out": "lengths.npy"},
    "npz": {"format": "npz", "lengths_out": "lengths.npy"},
    "llmc": {"format": "llmc", "lengths_out": "lengths.npy"},
}


@pytest.fixture
def late():
    table = tokens(1000)
    pq.write_table(pa.concat_tables([table, pa.table({"x": [[0] * 251]}, table.schema)]), "late.parquet")


@pytest.mark.slow
@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_fails_the_next_command(late, failure):
    done = shell(f"seqtool {FAILURES[failure]} 2>/dev/null | seqtool reverse -o out.parquet")
    assert done.returncode == 3
    assert "standard input" in done.stderr
    assert os.listdir() == ["late.parquet"]


@pytest.mark.slow
@pytest.mark.parametrize("middle", ["reverse", "pad --to longest", "pack --to 7"])
def test_it_passes_through_a_whole_pipeline(late, middle):
    assert shell(f"seqtool {LATE} | seqtool {middle} | seqtool convert -o out.parquet").returncode == 3
    assert os.listdir() == ["late.parquet"]


@pytest.mark.parametrize("form", ["arrow", "jsonl"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["KILL", "TERM"])
def test_a_killed_writer(number, form):
    """It is killed while it waits for input, so that all it has written is whole rows."""
    table = tokens(1)
    with started(f"reverse --format {form}") as first:
        pa.ipc.new_stream(first.stdin, table.schema).write(table)
        written = b""
        while len(written) < 1000:
            written += (block := first.stdout.read(1 << 20))
            assert block, "it ended too soon"
        first.send_signal(number)
        written += first.stdout.read()
    with started("reverse -o out.parquet") as second:
        second.stdin.write(written)
        second.stdin.close()
        status, message = outcome(second)
    assert status == 3
    assert "cut short" in message
    assert not os.listdir()


@pytest.mark.parametrize("form", ["arrow", "jsonl", "jsonl --compression gzip"])
def test_a_sound_pipeline_passes(form):
    save_tokens()
    done = shell(f"seqtool reverse in.parquet --format {form} | seqtool reverse then cast --to int32 -o out.parquet")
    assert (done.returncode, done.stderr) == (0, "")
    assert pq.read_table("out.parquet")["x"].equals(pq.read_table("in.parquet")["x"])
    assert pq.read_metadata("out.parquet").num_rows == ROWS


@contextlib.contextmanager
def pipe():
    """A path to write to, and the bytes that have come through once the block has ended."""
    read_end, write_end = os.pipe()
    received = bytearray()
    with open(read_end, "rb") as file:
        (reader := threading.Thread(target=lambda: received.extend(file.read()))).start()
        try:
            yield f"/dev/fd/{write_end}", received
        finally:
            os.close(write_end)
            reader.join()


def save_rows(lengths):
    values = np.random.default_rng(0).integers(0, 2**16, sum(lengths), np.uint16)
    pq.write_table(pa.table({"x": pa.ListArray.from_arrays(np.cumsum([0, *lengths]), values)}), "in.parquet")


def passes_for_whole(data):
    Path("received").write_bytes(data)
    try:
        Chain.parse("convert").run("received", os.devnull, threads=1)
    except DataError:
        return False
    return True


@pytest.mark.parametrize("form", FORMS)
def test_a_failure_of_any_other_file_leaves_the_pipe_cut_short(form):
    save_rows([3, 0, 5])
    for nth in range(100):
        with pipe() as (path, received), faults.faulty(faults.fail, nth, True), contextlib.suppress(RunError):
            report = None
            report = Chain.parse("reverse").run("in.parquet", path, report="report.json", **FORMS[form])
        assert passes_for_whole(received) == (report is not None)
        if report is not None:
            break
    lengths = os.path.getsize("lengths.npy") if "lengths_out" in FORMS[form] else 0
    assert nth >= 4 and json.loads(Path("report.json").read_text())["bytes_out"] == len(received) + lengths


@pytest.mark.parametrize("form", FORMS)
def test_no_kill_leaves_what_passes_for_whole(form, monkeypatch):
    """A kill may come between any two writes, and anywhere in one that is too long to be atomic."""
    save_rows([2] * 300 + [3000, 0, 3000, 1])
    sizes, write = [], os.write
    monkeypatch.setattr(os, "write", lambda descriptor, data: sizes.append(len(data)) or write(descriptor, data))
    with pipe() as (path, received):
        Chain.parse("reverse").run("in.parquet", path, chunk_rows=301, **FORMS[form])
    assert sum(sizes) == len(received) and passes_for_whole(received)
    cuts = set()
    for start, size in zip(np.cumsum([0, *sizes]).tolist(), sizes, strict=False):
        inside = range(start + 1, start + size) if size > select.PIPE_BUF else ()
        cuts |= {start, *inside[:3], *inside[-3:]}
        cuts |= {cut for cut in inside if form == "jsonl" and received[cut - 1] in b"}\n"}
    assert [cut for cut in sorted(cuts) if passes_for_whole(received[:cut])] == []


def test_outputs_that_share_a_pipe_follow_each_other():
    save_rows([2, 1])
    with pipe() as (path, received):
        Chain.parse("convert").run("in.parquet", path, format="npy", lengths_out=path, report=path)
    file = io.BytesIO(received)
    assert (len(np.load(file)), np.load(file).tolist(), json.load(file)["rows_out"]) == (3, [2, 1], 2)
