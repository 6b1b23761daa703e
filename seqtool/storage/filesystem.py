"""Small questions and changes that mean the same for a local file and for an object in a bucket."""

import contextlib
import os
import zlib

from seqtool.storage.addresses import is_remote

# A stamp covers this much of a local file's start, and of its end.
STAMPED_BYTES = 64 << 10


def is_file(path: str) -> bool:
    if not is_remote(path):
        return os.path.isfile(path)
    from seqtool.storage.s3.client import version_of

    return version_of(path) is not None


def read_bytes(path: str) -> bytes | None:
    """None where there is no such file."""
    if not is_remote(path):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), open(path, "rb", buffering=0) as file:
            return file.read()
        return None
    from seqtool.storage.s3.client import read_start

    return read_start(path, None)


def remove(path: str) -> bool:
    """Whether a local file was removed, after which its folder may need a sync."""
    if is_remote(path):
        from seqtool.storage.s3.client import delete

        delete(path)
        return False
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
        return True
    return False


def stamp(path: str) -> tuple[int, str] | None:
    """The size, and a text that changes when the file does and costs little to find. None for a missing file."""
    if is_remote(path):
        from seqtool.storage.s3.client import version_of

        if (version := version_of(path)) is None:
            return None
        return version.size, (version.etag or version.modified).strip('"')
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        return stamp_of_open(descriptor)
    finally:
        os.close(descriptor)


def stamp_of_open(descriptor: int) -> tuple[int, str]:
    status = os.fstat(descriptor)
    checksum = zlib.crc32(os.pread(descriptor, STAMPED_BYTES, 0))
    if status.st_size > STAMPED_BYTES:
        checksum = zlib.crc32(os.pread(descriptor, STAMPED_BYTES, status.st_size - STAMPED_BYTES), checksum)
    return status.st_size, f"{status.st_mtime_ns}-{checksum:08x}"
