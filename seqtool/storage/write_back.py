"""Takes a file's bytes to the disk while more are being made, so that the sync at the end has little left to do."""

import contextlib
import errno
import functools
import os
import threading

from seqtool.runtime.descriptors import start_write_back

# A smaller write is left for the next sync.
SMALLEST_RANGE = 256 << 10
# A disk, or the host of a virtual one, keeps what it is sent in a cache until a sync asks for it.
SYNC_BYTES = 16 << 20
# A device number does not tell a local disk: Lustre and GPFS make one up, and FUSE may be mounted on a block device.
LOCAL_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "f2fs")
MOUNTS = "/proc/self/mountinfo"


class WriteBack:
    """Any thread may call it."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._may_sync = syncs_by_parts(descriptor)
        self._unsynced = 0
        self._syncing: threading.Thread | None = None
        self._error: OSError | None = None
        self._lock = threading.Lock()

    def begin(self, offset: int, size: int) -> None:
        if size >= SMALLEST_RANGE:
            start_write_back(self._descriptor, offset, size)
        with self._lock:
            self._unsynced += size
            if self._may_sync and self._unsynced >= SYNC_BYTES and not (self._syncing and self._syncing.is_alive()):
                # With a descriptor of its own, the thread may outlast the file's.
                self._unsynced, own = 0, os.dup(self._descriptor)
                self._syncing = threading.Thread(target=self._sync, args=(own,), name="seqtool-sync", daemon=True)
                self._syncing.start()

    def check(self) -> None:
        """Raise what an early sync met: the system reports a lost write only once, so a later sync would succeed."""
        if self._syncing is not None:
            self._syncing.join()
        if self._error is not None:
            raise self._error

    def _sync(self, descriptor: int) -> None:
        try:
            sync(descriptor, only_data=True)
        except OSError as error:
            self._error = error
        finally:
            os.close(descriptor)


def sync(descriptor: int, only_data: bool = False) -> None:
    try:
        (os.fdatasync if only_data else os.fsync)(descriptor)
    except OSError as error:
        # Some network and FUSE file systems have no such call.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise


def syncs_by_parts(descriptor: int) -> bool:
    """Return whether the file is on a local disk, where an early sync is cheap.

    On a network each is a round trip. A mounted bucket may upload the whole file at each, or take no writes after one.
    """
    return _file_system(MOUNTS, os.fstat(descriptor).st_dev) in LOCAL_FILE_SYSTEMS


@functools.cache
def _file_system(mounts: str, device: int) -> str | None:
    """Return the type of the file system that is mounted with this device number, if the system tells."""
    number = f"{os.major(device)}:{os.minor(device)}"
    with contextlib.suppress(OSError), open(mounts, errors="replace", newline="\n") as lines:
        for line in lines:
            # See proc_pid_mountinfo(5). Spaces in paths are escaped.
            mount, _, source = line.partition(" - ")
            if mount.split(" ")[2] == number:
                return source.split(" ")[0]
    return None
