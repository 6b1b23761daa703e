"""Files that are written out of sight, beside the place where they will appear.

Each output has a hidden staging folder, in which a temporary name is unique to its run: machine, process and a random
part. No run can therefore publish another's file, even where locks do not reach across machines, and the next run can
tell what a killed one left. Where the system has unnamed files, the name exists only for the moment before the rename.
"""

import contextlib
import functools
import os
import stat
import time
import zlib

from seqtool.storage.local import make_folder, sync_folders

# Another machine's process cannot be asked whether it lives, so its file is cleared once it has rested this long.
ABANDONED_SECONDS = 24 * 3600
ATTEMPTS = 100


def backup_path(path: str) -> str:
    """Return the name under which an old file waits while a set of files is replaced."""
    return _hidden(os.path.dirname(path), path, "old")


def remove_backup(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(backup_path(path))


def sweep(path: str) -> None:
    """Remove what killed runs staged under this path's name. They did so higher up if its folder was missing."""
    folder = path
    while folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
        staging = _hidden(folder, path, "new")
        _sweep(staging)
        with contextlib.suppress(OSError):
            os.rmdir(staging)


class StagedFile:
    """A new file for `path`, which is absolute and has no symlink. Its folder need not exist.

    The files of a set share the staging folder of one path, `shared`, which the caller sweeps. The next run then finds
    them all, whichever files it writes itself.
    """

    def __init__(self, path: str, shared: str | None = None) -> None:
        self.path = path
        self.descriptor = -1
        self._is_alone = False
        # Missing folders are made last, so a failed run leaves none.
        self._nearest_folder = _nearest_folder(path)
        if shared is not None and os.stat(_nearest_folder(shared)).st_dev == os.stat(self._nearest_folder).st_dev:
            self._staging = _hidden(_nearest_folder(shared), shared, "new")
        else:
            self._is_alone = True
            self._staging = _hidden(self._nearest_folder, path, "new")
        self._temporary = os.path.join(self._staging, f"{_machine()}-{os.getpid()}-{os.urandom(6).hex()}")
        self._has_name = False
        self._status: os.stat_result | None = None

    def open(self) -> None:
        """Make the file. However early this is interrupted, `discard` clears up."""
        if self._is_alone:
            _sweep(self._staging)
        unnamed = _open_unnamed(self._nearest_folder)
        if unnamed is None:
            self.give_name()
        else:
            self.descriptor = unnamed
        self._status = os.fstat(self.descriptor)
        with contextlib.suppress(OSError):
            old = os.stat(self.path)
            os.fchmod(self.descriptor, stat.S_IMODE(old.st_mode) & 0o777)
            os.fchown(self.descriptor, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)

    def give_name(self) -> str:
        """Return the temporary name, after giving it to the file if that has none yet."""
        if self._has_name:
            return self._temporary
        for attempts_left in reversed(range(ATTEMPTS)):
            _make_staging(self._staging)
            try:
                self._create_name()
            except FileNotFoundError:
                # Another run removes the staging folder when it finds that empty.
                if not attempts_left:
                    raise
            else:
                self._has_name = True
                break
        return self._temporary

    def publish(self) -> None:
        """Take the old file's place in one rename."""
        folders = make_folder(os.path.dirname(self.path))
        os.replace(self.give_name(), self.path)
        sync_folders(folders)
        remove_backup(self.path)

    def is_at(self, path: str) -> bool:
        """Return whether this very file has that name."""
        try:
            return self._status is not None and os.path.samestat(self._status, os.lstat(path))
        except OSError:
            return False

    def discard(self) -> None:
        """Remove the temporary name, if the file still has it, and the staging folder, if no other run uses that."""
        with contextlib.suppress(OSError):
            os.unlink(self._temporary)
        with contextlib.suppress(OSError):
            os.rmdir(self._staging)

    def _create_name(self) -> None:
        if self.descriptor < 0:
            self.descriptor = os.open(self._temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        else:
            # Only with a descriptor for a folder, unused here, does Python ask the system to follow the link.
            link = f"/proc/self/fd/{self.descriptor}"
            os.link(link, self._temporary, src_dir_fd=self.descriptor, follow_symlinks=True)


def _nearest_folder(path: str) -> str:
    folder = os.path.dirname(path)
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    return folder


def _hidden(folder: str, path: str, tag: str) -> str:
    name = os.path.basename(path)
    return os.path.join(folder, f".{name[:40]}.{zlib.crc32(os.fsencode(name)):08x}.seqtool-{tag}")


def _open_unnamed(folder: str) -> int | None:
    if not hasattr(os, "O_TMPFILE") or not os.path.isdir("/proc/self/fd"):
        return None
    try:
        return os.open(folder, os.O_RDWR | os.O_TMPFILE, 0o666)
    except OSError:
        return None


def _make_staging(staging: str) -> None:
    """Make the folder with its parent's permissions, so that whoever may write the output may stage it."""
    try:
        os.mkdir(staging)
    except FileExistsError:
        if os.path.islink(staging):
            raise
        return
    with contextlib.suppress(OSError):
        os.chmod(staging, stat.S_IMODE(os.stat(os.path.dirname(staging)).st_mode))


def _sweep(staging: str) -> None:
    """Remove the files that killed runs left in a staging folder."""
    with contextlib.suppress(OSError):
        for name in [] if os.path.islink(staging) else os.listdir(staging):
            with contextlib.suppress(OSError, ValueError):
                if _is_abandoned(staging, name):
                    os.unlink(os.path.join(staging, name))


def _is_abandoned(staging: str, name: str) -> bool:
    machine, process, _ = name.split("-")
    if machine != _machine():
        return time.time() - os.lstat(os.path.join(staging, name)).st_mtime > ABANDONED_SECONDS
    try:
        os.kill(int(process), 0)
    except ProcessLookupError:
        return True
    # A zombie takes signals too, and in a container nothing may ever reap it. Without /proc, the file is kept.
    with open(f"/proc/{process}/status", "rb") as status:
        return b"\nState:\tZ" in status.read()


@functools.cache
def _machine() -> str:
    """Return a name for the host and container within which a process id means one process."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{zlib.crc32(os.fsencode(os.uname().nodename + namespace)):08x}"
