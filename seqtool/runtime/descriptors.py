"""What readers and writers ask of the operating system beyond plain reads and writes."""

import contextlib
import ctypes
import fcntl
import functools
import resource
from collections.abc import Callable
from typing import IO

from seqtool.errors import RunError

COPY_BYTES = 4 << 20
# The most that Linux gives a process without privileges.
PIPE_BYTES = 1 << 20
SYNC_FILE_RANGE_WRITE = 2


def widen_pipe(descriptor: int) -> None:
    """Enlarge a pipe, whose usual 64 KiB make both ends wait for each other. Any other file is left alone."""
    with contextlib.suppress(OSError, AttributeError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def allow_many_files() -> None:
    """Raise the limit on open files to the hard limit. Cron and most shells start with 1024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def scratch_file() -> IO[bytes]:
    """Open a file without a name in TMPDIR, of which nothing is left however the process ends."""
    import tempfile

    try:
        return tempfile.TemporaryFile()
    except OSError as error:
        hint = "Set TMPDIR to a folder that can be written."
        raise RunError(f"cannot make a temporary file: {error.strerror}", hint=hint) from None


def start_write_back(descriptor: int, offset: int, size: int) -> None:
    """Start writing bytes to the disk, so that fsync has little left to do. fsync reports any failure."""
    call = _system_call("sync_file_range")
    if call is not None:
        call(descriptor, ctypes.c_int64(offset), ctypes.c_int64(size), SYNC_FILE_RANGE_WRITE)


@functools.cache
def _system_call(name: str) -> Callable[..., int] | None:
    return getattr(ctypes.CDLL(None), name, None)
