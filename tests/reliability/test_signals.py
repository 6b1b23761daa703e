"""A signal or a closed pipe ends a run that would otherwise never end: quietly, and with nothing left behind."""

import contextlib
import os
import select
import signal
import sys
import time
from pathlib import Path

import pytest

from tests.command_line import SEQTOOL
from tests.formats.tables import files_in, rows
from tests.reliability.processes import outcome, save_tokens, started, tokens, unfinished_stream, wait_until
from tests.verbs.files import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes through /proc")
both_signals = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])


def patched(code):
    """The command, after some Python."""
    return [
        sys.executable,
        "-c",
        f"import signal, threading, time, os\n{code}\nfrom seqtool.__main__ import main\nmain()",
    ]


def open_files(process):
    links = []
    for entry in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(os.readlink(entry))
    return links


def has_loaded(process, library):
    return library in Path(f"/proc/{process.pid}/maps").read_text()


def check_stops(process, number):
    process.send_signal(number)
    assert outcome(process) == (128 + number, "")


@both_signals
@pytest.mark.parametrize("output", ["out.parquet", "{col}.npy"])
def test_while_waiting_for_more_input(tmp_path, number, output):
    Path(output.format(col="x")).write_bytes(b"old")
    # As on a file system without unnamed files, where there is something to clear up.
    with started(f"reverse -o {output}", patched("del os.O_TMPFILE")) as process:
        process.stdin.write(unfinished_stream(tokens(10)))
        wait_until(lambda: len(os.listdir()) == 2)
        check_stops(process, number)
    assert list(files_in(tmp_path).values()) == [b"old"]


def test_the_next_run_clears_up_after_a_killed_one_that_is_not_yet_reaped(host_cli):
    source = write({"x": [[1, 2]]})
    with started("reverse -o out.parquet", patched("del os.O_TMPFILE")) as process:
        process.stdin.write(unfinished_stream(tokens(10)))
        wait_until(lambda: list(Path().glob(".*/*")))
        host_cli("reverse", source, "-o", "out.parquet")
        assert list(Path().glob(".*/*")), "a live run's file was removed"
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        host_cli("reverse", source, "-o", "out.parquet")
    assert sorted(os.listdir()) == [source, "out.parquet"]


@both_signals
def test_while_waiting_for_the_first_byte(number):
    with started("reverse -o out.parquet") as process:
        wait_until(lambda: open_files(process).count(os.readlink(f"/proc/{process.pid}/fd/0")) == 2)
        check_stops(process, number)
    assert not os.listdir()


@both_signals
@pytest.mark.parametrize("form", ["arrow", "jsonl"])
def test_while_blocked_on_a_full_pipe(number, form):
    save_tokens()
    read_end, write_end = os.pipe()
    with (
        open(read_end, "rb"),
        open(write_end, "wb") as pipe,
        started(f"reverse in.parquet --format {form}", stdout=pipe) as process,
    ):
        wait_until(lambda: not select.select([], [pipe], [], 0)[1])
        check_stops(process, number)


@pytest.mark.parametrize("line", ["reverse fifo -o out.parquet", "reverse in.parquet -o fifo"])
def test_while_nobody_opens_the_fifo(line):
    save_tokens()
    os.mkfifo("fifo")
    with started(line) as process:
        wait_until(lambda: has_loaded(process, "_native"))
        time.sleep(0.3)
        check_stops(process, signal.SIGTERM)
    assert sorted(os.listdir()) == ["fifo", "in.parquet"]


@both_signals
@pytest.mark.parametrize("library", ["_multiarray_umath", "libarrow", "_native"])
def test_during_the_start(number, library):
    with started("reverse -o out.parquet") as process:
        wait_until(lambda: has_loaded(process, library))
        check_stops(process, number)
    assert not os.listdir()


@pytest.mark.parametrize("output", ["out.parquet", "out/"])
def test_while_computing(tmp_path, output):
    save_tokens()
    # Terabytes of cells, of which little is written.
    with started(f"pad --to 100000000 then set x=sum(x) in.parquet --threads 2 -o {output}") as process:
        wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) > 4)
        check_stops(process, signal.SIGTERM)
    assert list(files_in(tmp_path)) == ["in.parquet"]


@pytest.mark.parametrize(
    "mishap",
    [
        "type('Lost', (), {'__del__': lambda _: signal.raise_signal(15)})()",
        "try: signal.raise_signal(15)\n    except BaseException: raise ImportError from None",
        "threading.Timer(0.1, lambda: signal.pthread_kill(threading.get_ident(), 15)).start()",
    ],
    ids=["swallowed", "turned into another error", "taken by another thread"],
)
def test_a_signal_that_comes_at_a_bad_moment(mishap):
    code = f"from seqtool.jobs import run as jobs\ndef run(*_):\n    {mishap}\n    time.sleep(1000)\njobs.run_job = run"
    with started("convert", patched(code)) as process:
        assert outcome(process) == (143, "")


def test_nohup_is_respected():
    with started("reverse -o out.parquet", ["nohup", *SEQTOOL]) as process:
        wait_until(lambda: has_loaded(process, "_native"))
        process.send_signal(signal.SIGHUP)
        process.stdin.write(unfinished_stream(tokens(10)))
        process.stdin.close()
        assert outcome(process) == (0, "")
    assert rows("out.parquet") == [row[::-1] for row in tokens(10)["x"].to_pylist()]


@pytest.mark.parametrize("form", ["arrow", "jsonl", "parquet", "npy --lengths-out lengths.npy"])
def test_a_closed_pipe(form):
    save_tokens()
    with started(f"reverse in.parquet --format {form}") as process:
        process.stdout.read(1)
        process.stdout.close()
        assert outcome(process) == (141, "")
    assert os.listdir() == ["in.parquet"]


def test_a_closed_pipe_while_the_input_stays_open():
    with started("reverse") as process:
        process.stdout.close()
        process.stdin.write(unfinished_stream(tokens(10)))
        assert outcome(process) == (141, "")


def test_head_does_not_wait_for_the_rest():
    with started("head -n 5 -o out.parquet") as process:
        process.stdin.write(unfinished_stream(tokens(10)))
        assert outcome(process) == (0, "")
    assert rows("out.parquet") == tokens(10)["x"].to_pylist()[:5]


@pytest.mark.parametrize("call", ["os.open", "os.mkdir", "os.fchmod"])
def test_while_the_temporary_file_is_being_made(call):
    save_tokens()
    Path("out.parquet").write_bytes(b"old")
    code = f"""del os.O_TMPFILE
def then_signal(*arguments, real={call}, **keywords):
    result = real(*arguments, **keywords)
    if any("seqtool-new" in name for name in os.listdir()):
        {call} = real
        signal.raise_signal(signal.SIGINT)
    return result
{call} = then_signal"""
    with started("reverse in.parquet -o out.parquet", patched(code)) as process:
        assert outcome(process) == (130, "")
    assert sorted(os.listdir()) == ["in.parquet", "out.parquet"]
    assert Path("out.parquet").read_bytes() == b"old"
