"""Which file systems count as a local disk, and those that cannot sync."""

import errno
import os

import pytest

from seqtool.storage import disks
from seqtool.storage.commit import Commit


@pytest.mark.parametrize(
    ("kind", "is_local"),
    [
        ("ext4", True),
        ("xfs", True),
        *((kind, False) for kind in ("lustre", "gpfs", "nfs4", "fuseblk", "fuse.s3fs", "gfs2")),
    ],
)
def test_the_type_decides_and_not_the_device_number(tmp_path, monkeypatch, kind, is_local):
    device = tmp_path.stat().st_dev
    (mounts := tmp_path / "mountinfo").write_text(
        "25 1 4000:1 / / rw - ext4 /dev/sda1 rw\n"
        f"40 25 {os.major(device)}:{os.minor(device)} / /my\\040-\\040data rw shared:7 - {kind} server:/data rw\n"
    )
    monkeypatch.setattr(disks, "MOUNTS", str(mounts))
    with open(tmp_path / "out", "wb") as file:
        assert disks.is_local_disk(file.fileno()) == is_local
        monkeypatch.setattr(disks, "MOUNTS", str(tmp_path / "missing"))
        assert not disks.is_local_disk(file.fileno())


def test_a_file_system_that_cannot_sync_is_written_to(tmp_path, monkeypatch):
    def refuse(_descriptor):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    monkeypatch.setattr(os, "fsync", refuse)
    with Commit() as commit:
        commit.create(str(tmp_path / "out"), seekable=True).write(b"whole")
    assert (tmp_path / "out").read_bytes() == b"whole"
