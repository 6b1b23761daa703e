"""Which file systems count as a local disk."""

import os

import pytest

from seqtool.storage import write_back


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
    monkeypatch.setattr(write_back, "MOUNTS", str(mounts))
    with open(tmp_path / "out", "wb") as file:
        assert write_back.syncs_by_parts(file.fileno()) == is_local
        monkeypatch.setattr(write_back, "MOUNTS", str(tmp_path / "missing"))
        assert not write_back.syncs_by_parts(file.fileno())
