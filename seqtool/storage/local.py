"""This machine's files, pipes and standard input."""

import contextlib
import os
import stat
import zlib
from collections.abc import Iterable, Iterator

from seqtool.errors import UsageError
from seqtool.storage.disks import sync
from seqtool.storage.protocol import Entries, FileSystem
from seqtool.storage.source import STANDARD_INPUT, Pipe, Source, reading

# A stamp covers this much of a file's start, and of its end.
STAMPED_BYTES = 64 << 10
MISSING = (FileNotFoundError, NotADirectoryError)


class Disk(FileSystem):
    def __init__(self) -> None:
        self._listed: dict[str, Entries] = {}

    def entries(self, folder: str) -> Entries:
        if folder not in self._listed:
            self._listed[folder] = {}
            if self.is_folder(folder):
                with reading(folder), os.scandir(folder or os.curdir) as scan:
                    self._listed[folder] = {entry.name: entry.is_dir() for entry in scan}
        return self._listed[folder]

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path or os.curdir)

    def read(self, path: str, size: int | None = None) -> bytes | None:
        with contextlib.suppress(*MISSING), open(path, "rb") as file:
            return file.read(size)
        return None

    def real(self, path: str) -> str:
        return os.path.realpath(path)

    def ancestors(self, folder: str) -> Iterator[str]:
        folder = self.real(folder)
        while folder != os.path.dirname(folder):
            folder = os.path.dirname(folder)
            yield folder

    def open(self, path: str) -> Source | Pipe:
        if path == "-":
            return _standard_input()
        try:
            status = os.stat(path)
        except MISSING:
            raise UsageError("this file does not exist", path=path) from None
        if stat.S_ISREG(status.st_mode):
            return Source(path, path)
        return Pipe(path, open(path, "rb", buffering=0))

    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)

    def absolute(self, path: str) -> str:
        return os.path.abspath(path)

    def stamp(self, path: str) -> tuple[int, str] | None:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except MISSING:
            return None
        try:
            return stamp_of_open(descriptor)
        finally:
            os.close(descriptor)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
            sync_folders([os.path.dirname(path) or os.curdir])


def make_folder(folder: str) -> list[str]:
    """Make a folder. Return it, and those above it that gained an entry."""
    changed = [folder]
    while not os.path.exists(changed[-1]):
        changed.append(os.path.dirname(changed[-1]))
    os.makedirs(folder, exist_ok=True)
    return changed


def sync_folders(folders: Iterable[str]) -> None:
    for folder in sorted(folders):
        # A drop box may be written to, but not opened.
        with contextlib.suppress(PermissionError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                sync(descriptor)
            finally:
                os.close(descriptor)


def stamp_of_open(descriptor: int) -> tuple[int, str]:
    """Return the size of an open file, and its time with a checksum of both its ends."""
    status = os.fstat(descriptor)
    checksum = zlib.crc32(os.pread(descriptor, STAMPED_BYTES, 0))
    if status.st_size > STAMPED_BYTES:
        checksum = zlib.crc32(os.pread(descriptor, STAMPED_BYTES, status.st_size - STAMPED_BYTES), checksum)
    return status.st_size, f"{status.st_mtime_ns}-{checksum:08x}"


def _standard_input() -> Source | Pipe:
    if os.isatty(0):
        raise UsageError("there is no input", hint="Name a file, or pipe data in.")
    status = os.fstat(0)
    if stat.S_ISREG(status.st_mode) and os.lseek(0, 0, os.SEEK_CUR) == 0 and os.access("/dev/fd/0", os.R_OK):
        return Source(STANDARD_INPUT, "/dev/fd/0")
    return Pipe(STANDARD_INPUT, open(os.dup(0), "rb", buffering=0))
