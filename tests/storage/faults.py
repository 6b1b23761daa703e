"""Writes an output while the Nth call that changes the disk fails, is interrupted, or kills the process."""

import contextlib
import errno
import itertools
import os
import signal

from seqtool.datasets.output_layout import PartLimit
from tests.formats.tables import write

CALLS = ("pwrite", "fsync", "link", "replace")
OUTPUTS = {
    "parquet": ("out.parquet", {}),
    "npy": ("out.npy", {}),
    "columns": ("{col}.npy", {}),
    "megatron": ("out", {"format": "megatron"}),
    "hf": ("", {"format": "hf"}),
}
SETS = {
    "parts": ("{n}.arrow", {"limit": PartLimit(rows=1)}),
    "splits": ("{split}/{n}.arrow", {"limit": PartLimit(rows=1)}),
    "dataset_dict": ("", {"format": "hf"}),
}
OUTPUTS |= SETS
# Each version lacks files that the one before has.
SPLITS = {1: "abb", 2: "ac", 3: "a"}


def write_version(folder, output, version):
    """The old and the new version differ in every file, though not in size."""
    name, options = OUTPUTS[output]
    if output in SETS:
        splits = list(SPLITS[version])
        write({"a": [[version]] * len(splits), "split": splits}, folder / name, **options)
        return
    data = [[version], [version] * 2] if version == 1 else [[version] * 2, [version]]
    if output in ("npy", "columns"):
        data = [[version] * 2] * 2
    write(dict.fromkeys("ab" if output == "columns" else "a", data), folder / name, chunk_rows=1, **options)


def fail(_call):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def interrupt(call):
    call()
    raise KeyboardInterrupt


def kill(_call):
    os.kill(os.getpid(), signal.SIGKILL)


@contextlib.contextmanager
def faulty(fault, nth, unnamed_files):
    originals = {name: getattr(os, name) for name in (*CALLS, "O_TMPFILE") if hasattr(os, name)}
    counter = itertools.count()

    def wrapped(call):
        return lambda *args, **kw: fault(lambda: call(*args, **kw)) if next(counter) == nth else call(*args, **kw)

    for name in CALLS:
        setattr(os, name, wrapped(originals[name]))
    if not unnamed_files and "O_TMPFILE" in originals:
        del os.O_TMPFILE
    try:
        yield
    finally:
        for name, original in originals.items():
            setattr(os, name, original)


def write_until_killed(folder, output, nth, unnamed_files):
    with faulty(kill, nth, unnamed_files):
        write_version(folder, output, 2)
