import os

import pytest

from seqtool.stages import spool
from tests.verbs.files import ragged, refusal


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_temporary_folder_is_named_when_a_piece_is_small(host_cli, monkeypatch):
    """A small piece stays in the file's buffer, so closing the file fails too."""
    monkeypatch.setattr(spool, "scratch_file", lambda: open("/dev/full", "r+b"))  # noqa: SIM115
    start = spool.Spool.__init__
    monkeypatch.setattr(spool.Spool, "__init__", lambda self, _: start(self, 0))
    assert "Set TMPDIR" in refusal(host_cli, "roll --by 1 --axis 0", {"x": ragged([2, 3])}, status=1)
