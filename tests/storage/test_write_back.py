"""Syncs that run while a file is still being written."""

import errno
import os

import pytest

from seqtool.errors import RunError
from seqtool.storage import output_file, write_back
from seqtool.storage.commit import Commit

BLOCK = bytes(range(256))


@pytest.fixture
def early_syncs(monkeypatch):
    """After every block, on whatever file system holds the tests' files."""
    monkeypatch.setattr(output_file, "WRITE_BACK_BYTES", len(BLOCK))
    monkeypatch.setattr(write_back, "SYNC_BYTES", len(BLOCK))
    monkeypatch.setattr(write_back, "syncs_by_parts", lambda _: True)


def fill(path, at_offsets):
    with Commit() as commit:
        file = commit.create(str(path), seekable=True)
        for block in range(50):
            file.write_at(block * len(BLOCK), BLOCK) if at_offsets else file.write(BLOCK)


@pytest.mark.parametrize("at_offsets", [False, True])
def test_a_loss_that_only_an_early_sync_hears_of_keeps_the_old_file(tmp_path, monkeypatch, early_syncs, at_offsets):
    errors = [OSError(errno.EIO, os.strerror(errno.EIO))]

    def fail_once(_descriptor):
        if errors:
            raise errors.pop()

    monkeypatch.setattr(os, "fdatasync", fail_once, raising=False)
    (path := tmp_path / "out").write_bytes(b"old")
    with pytest.raises(RunError, match="Input/output error"):
        fill(path, at_offsets)
    assert path.read_bytes() == b"old"
    fill(path, at_offsets)
    assert path.read_bytes() == BLOCK * 50


def test_a_file_system_that_cannot_sync_is_written_to(tmp_path, monkeypatch, early_syncs):
    def refuse(_descriptor):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    monkeypatch.setattr(os, "fdatasync", refuse, raising=False)
    monkeypatch.setattr(os, "fsync", refuse)
    fill(tmp_path / "out", at_offsets=False)
    assert (tmp_path / "out").read_bytes() == BLOCK * 50


def test_a_file_in_memory_is_not_synced_early():
    descriptor = os.memfd_create("in memory")
    try:
        assert not write_back.syncs_by_parts(descriptor)
    finally:
        os.close(descriptor)
