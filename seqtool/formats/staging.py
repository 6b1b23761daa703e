"""Files that are written out of sight, beside the place where they will appear.

Where the system has unnamed files, a name exists only for the moment before the rename. A temporary name is one of a
few that follow from the output's, and its writer holds a lock on it, so the next run can clear what a killed one left.
"""

import contextlib
import fcntl
import itertools
import os
import stat
import zlib
from collections.abc import Iterator

# How many runs at once on one output can be killed and still be cleared up after.
SWEPT_NAMES = 4


def backup_path(path: str) -> str:
    """Where an old file waits while a set of files is replaced."""
    return _hidden(os.path.dirname(path), path, "old")


class StagedFile:
    def __init__(self, path: str) -> None:
        """`path` is absolute and has no symlink. Its folder need not exist."""
        self.path = path
        self.temporary: str | None = None
        self.descriptor = -1
        # Missing folders are made last, so a failed run leaves none.
        self._first_folder = os.path.dirname(path)
        while not os.path.exists(self._first_folder):
            self._first_folder = os.path.dirname(self._first_folder)

    def open(self) -> None:
        """Makes the file. However early this is interrupted, `discard` clears up."""
        for name in self._swept_names(self._first_folder):
            _remove_if_abandoned(name)
        if (unnamed := _open_unnamed(self._first_folder)) is None:
            self._open_named()
        else:
            self.descriptor = unnamed
        with contextlib.suppress(OSError):
            old = os.stat(self.path)
            os.fchmod(self.descriptor, stat.S_IMODE(old.st_mode) & 0o777)
            os.fchown(self.descriptor, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)

    def give_name(self) -> str:
        """The temporary name, once the output's folder exists."""
        names = self._names(os.path.dirname(self.path))
        while self.temporary is None:
            name = next(names)
            with contextlib.suppress(FileExistsError):
                # Only with a descriptor for a folder, unused here, does Python ask the system to follow the link.
                os.link(f"/proc/self/fd/{self.descriptor}", name, src_dir_fd=self.descriptor, follow_symlinks=True)
                self.temporary = name
        return self.temporary

    def is_at(self, path: str) -> bool:
        return _is_at(self.descriptor, path)

    def discard(self) -> None:
        # An interrupt may have come between making a name and noting it, or even noting its descriptor.
        folders = dict.fromkeys([self._first_folder, os.path.dirname(self.path)])
        for name in filter(None, [self.temporary, *(name for folder in folders for name in self._swept_names(folder))]):
            if self.is_at(name):
                with contextlib.suppress(OSError):
                    os.unlink(name)
            elif self.descriptor < 0:
                _remove_if_abandoned(name)

    def _names(self, folder: str) -> Iterator[str]:
        return (_hidden(folder, self.path, f"new{slot}") for slot in itertools.count())

    def _swept_names(self, folder: str) -> Iterator[str]:
        return itertools.islice(self._names(folder), SWEPT_NAMES)

    def _open_named(self) -> None:
        for name in self._names(self._first_folder):
            with contextlib.suppress(FileExistsError):
                self.descriptor = os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
                _lock(self.descriptor, fcntl.LOCK_EX)
                # Another run may have taken it for abandoned before the lock.
                if self.is_at(name):
                    self.temporary = name
                    return
                taken, self.descriptor = self.descriptor, -1
                os.close(taken)


def _hidden(folder: str, path: str, tag: str) -> str:
    name = os.path.basename(path)
    return os.path.join(folder, f".{name[:40]}.{zlib.crc32(os.fsencode(name)):08x}.seqtool-{tag}")


def _open_unnamed(folder: str) -> int | None:
    if not hasattr(os, "O_TMPFILE") or not os.path.isdir("/proc/self/fd"):
        return None
    try:
        descriptor = os.open(folder, os.O_RDWR | os.O_TMPFILE, 0o666)
    except OSError:
        return None
    _lock(descriptor, fcntl.LOCK_EX)
    return descriptor


def _remove_if_abandoned(name: str) -> None:
    with contextlib.suppress(OSError):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            if _lock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB) and _is_at(descriptor, name):
                os.unlink(name)
        finally:
            os.close(descriptor)


def _lock(descriptor: int, mode: int) -> bool:
    """False if another process holds the lock, or the file system has none."""
    try:
        fcntl.flock(descriptor, mode)
    except OSError:
        return False
    return True


def _is_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.lstat(path))
    except OSError:
        return False
