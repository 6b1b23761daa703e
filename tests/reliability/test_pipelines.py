"""In `A | B`, a failure of A fails B, in a shell without pipefail."""

import os
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from .processes import ROWS, outcome, save_tokens, shell, started, tokens

LATE = "pad --to 250 late.parquet --chunk-rows 100"
FAILURES = {
    "a wrong command": "pda late.parquet",
    "a missing input": "reverse missing.parquet",
    "a bad last row": LATE,
    "a check after the last row": "slice --first 1 late.parquet --max-dropped 1",
    "a report that cannot be written": "reverse late.parquet --report /proc/nowhere/report.json",
    **{
        f"a bad last row, as {form}": f"{LATE} --format {form}"
        for form in ("jsonl", "jsonl --compression gzip", "jsonl --compression zstd", "npy")
    },
    "a bad last row, as parquet": f"{LATE} --format parquet --row-group-size 100K",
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
            written += first.stdout.read(1 << 20)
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
