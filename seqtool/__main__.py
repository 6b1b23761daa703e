"""The process around the command: a quick start, signals, and a quick end."""

import contextlib
import gc
import importlib
import os
import sys
from typing import NoReturn

from seqtool.cli import signals, streams
from seqtool.runtime import allocator


def _leave(status: int) -> NoReturn:
    signals.exit_at_once()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    # Every output is closed and synced by now. An orderly exit would wait for threads that may be blocked on a pipe.
    os._exit(signals.status or status)


def main() -> NoReturn:
    signals.exit_at_once()
    streams.secure()
    # No matrices are multiplied, and OpenBLAS would start a thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # With 2 hardware queues for the usual 8, an H100 started 0.04 s sooner and left 0.03 s sooner, at the same pace.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "2")
    allocator.own_the_process()
    gc.disable()
    from seqtool.cli.command import HELP_FLAGS, VERSION_FLAGS, run_command
    from seqtool.runtime.descriptors import allow_many_files

    words = sys.argv[1:]
    if words and words[0] not in (*HELP_FLAGS, *VERSION_FLAGS):
        # Here the collector is off, and a signal simply ends the process. Imported from deep within our own modules,
        # NumPy and pyarrow took 1,300 more page faults.
        for module in ("numpy", "pyarrow", "seqtool.cli.chain"):
            importlib.import_module(module)

    # The copy of each compressed input stays open, and so does each file of a {col} output.
    allow_many_files()
    gc.freeze()
    gc.enable()
    try:
        signals.unwind()
        _leave(run_command(words))
    except signals.Signalled:
        _leave(signals.status)


if __name__ == "__main__":
    main()
