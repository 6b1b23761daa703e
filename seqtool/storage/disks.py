"""Syncs files, and tells a local disk from other file systems."""

import contextlib
import errno
import functools
import os

# A device number does not tell a local disk: Lustre and GPFS make one up, and FUSE may be mounted on a block device.
LOCAL_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "f2fs")
MOUNTS = "/proc/self/mountinfo"


def sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and FUSE file systems have no such call.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise


def is_local_disk(descriptor: int) -> bool:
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
