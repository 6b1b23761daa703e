import os
import stat
from pathlib import Path

import pytest

from seqtool.errors import RunError
from seqtool.storage.spill_folder import OWNER, PREFIX, spill_folder


def test_only_this_machines_abandoned_folders_are_cleared(tmp_path):
    with spill_folder(str(tmp_path), is_private=True) as live:
        host = Path(live.root, OWNER).read_text()
        for name, owner in {"killed": host, "elsewhere": f"not-{host}", "starting": ""}.items():
            (tmp_path / f"{PREFIX}{name}").mkdir()
            (tmp_path / f"{PREFIX}{name}" / OWNER).write_text(owner)
        with spill_folder(str(tmp_path), is_private=True):
            live.check_shared()
    assert sorted(os.listdir(tmp_path)) == [f"{PREFIX}elsewhere", f"{PREFIX}starting"]


def test_a_late_task_leaves_nothing_and_others_read_nothing(tmp_path):
    with spill_folder(str(tmp_path), is_private=True) as folder:
        assert stat.S_IMODE(os.stat(folder.root).st_mode) == 0o700
    with pytest.raises(RunError), folder.create():
        pass
    assert os.listdir(tmp_path) == []
