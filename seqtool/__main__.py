"""The process around the command: a quick start, signals, and a quick end."""

import contextlib
import ctypes
import gc
import os
import signal
import sys
from typing import NoReturn


class Signalled(KeyboardInterrupt):
    """Unwinds the main thread, so that temporary files are removed."""


def _on_signal(number: int, frame: object) -> NoReturn:
    # A second signal must not interrupt the clearing up.
    for other in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(other, signal.SIG_IGN)
    raise Signalled(128 + number)


def _keep_freed_memory() -> None:
    """glibc would return a compressed page's memory to the system each time, and fault it in again for the next.

    These are the highest values that it reaches by itself.
    """
    trim_threshold, mmap_threshold = -1, -3
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(trim_threshold, 64 << 20)
        mallopt(mmap_threshold, 32 << 20)


def main() -> NoReturn:
    # No matrices are multiplied, and OpenBLAS would start a thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _keep_freed_memory()
    try:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _on_signal)
        gc.disable()
        from seqtool.cli.command import run_command

        gc.freeze()
        gc.enable()
        status = run_command(sys.argv[1:])
    except Signalled as signalled:
        status = signalled.args[0]
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, AttributeError, ValueError):
            stream.flush()
    # Every output is closed and synced by now. An orderly exit would wait for threads that may be blocked on a pipe.
    os._exit(status)


if __name__ == "__main__":
    main()
