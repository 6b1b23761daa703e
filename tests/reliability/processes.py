"""Runs the command as a process of its own."""

import contextlib
import os
import shlex
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests import command_line
from tests.command_line import SEQTOOL, SHELL_FUNCTION

# Only a run that hangs takes this long, however busy the machine is.
PATIENCE = 25
ROWS, LENGTH = 4000, 250


def environment(**more):
    """As a user has it: errors come without a traceback."""
    return {name: value for name, value in os.environ.items() if name != "SEQTOOL_TRACEBACK"} | more


def shell(line, env=None, prefix=()):
    """A line for plain sh, which has no pipefail. `seqtool` in it is this checkout's."""
    return subprocess.run(
        [*prefix, "/bin/sh", "-c", SHELL_FUNCTION + line],
        env=env or environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=PATIENCE,
    )


@contextlib.contextmanager
def started(line, command=SEQTOOL, **pipes):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | pipes
    with subprocess.Popen([*command, *shlex.split(line)], env=environment(), bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def outcome(process):
    return process.wait(PATIENCE), process.stderr.read().decode()


def wait_until(condition):
    command_line.wait_until(condition, patience=PATIENCE)


def tokens(rows=ROWS):
    """By default a few MB, which is more than a pipe holds."""
    values = np.random.default_rng(0).integers(0, 2**31, rows * LENGTH, np.int32)
    return pa.table({"x": pa.ListArray.from_arrays(np.arange(0, len(values) + 1, LENGTH, np.int32), values)})


def save_tokens(path="in.parquet"):
    pq.write_table(tokens(), path, row_group_size=ROWS // 8, use_dictionary=False)


def unfinished_stream(table):
    return bytes(table.schema.serialize()) + bytes(table.to_batches()[0].serialize())
