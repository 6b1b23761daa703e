"""Starts this checkout's command as a process: by itself, from a shell, or on a terminal."""

import os
import pty
import re
import shlex
import subprocess
import sys
import time

SEQTOOL = [sys.executable, "-m", "seqtool"]
# The first line of a script that calls `seqtool`.
SHELL_FUNCTION = f'seqtool() {{ {shlex.join(SEQTOOL)} "$@"; }}\n'


def on_terminal(*words):
    """The status, and the text without its colours and cursor movements."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*SEQTOOL, *words], stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        try:
            while block := os.read(ours, 1 << 16):
                shown += block
        except OSError:
            os.close(ours)
    return process.returncode, re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", shown.decode())


def wait_until(condition, process=None, patience=120):
    deadline = time.monotonic() + patience
    while not condition():
        assert process is None or process.poll() is None, f"it ended too soon: {process.stderr.read()}"
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)
