"""An output is the old one or the whole new one, whichever write, sync or rename goes wrong."""

import itertools
import multiprocessing
import os
import signal
import stat

import pytest

from seqtool.errors import DataError, RunError
from seqtool.storage.commit import Commit, atomic_file
from tests.formats.tables import files_in, read
from tests.storage import faults
from tests.storage.faults import OUTPUTS, SETS, faulty, write_version

# Each killed process would import these again.
LOADED_LATE = (
    *("pandas", "pyarrow.parquet", "pyarrow.compute", "seqtool.formats.ipc.dataset_writer"),
    *("seqtool.datasets.output_set", "seqtool.datasets.output_splits"),
)
every_output = pytest.mark.parametrize("output", OUTPUTS)
both_kinds_of_file = pytest.mark.parametrize("unnamed_files", [True, False], ids=["unnamed", "named"])


def data_in(folder):
    """The visible files. A dataset's state has a random fingerprint, so only its presence counts."""
    files = {name: data for name, data in files_in(folder).items() if "/." not in f"/{name}"}
    return {name: name.endswith("state.json") or data for name, data in files.items()}


def versions(folder, output):
    for version in (1, 2):
        write_version(folder / str(version), output, version)
    return data_in(folder / "1"), data_in(folder / "2")


@every_output
@both_kinds_of_file
@pytest.mark.parametrize("fault", [faults.fail, faults.interrupt])
def test_a_failure_at_each_call(tmp_path, output, unnamed_files, fault):
    old, new = versions(tmp_path, output)
    outcomes = []
    for nth in itertools.count():
        write_version(folder := tmp_path / f"at{nth}", output, 1)
        try:
            with faulty(fault, nth, unnamed_files):
                write_version(folder, output, 2)
            break
        except (RunError, KeyboardInterrupt):
            outcomes.append([old, new].index(data_in(folder)))
            assert files_in(folder).keys() == files_in(tmp_path / str(1 + outcomes[-1])).keys()
    assert data_in(folder) == new
    if output in SETS:
        # The last call syncs the removal of the marker, when the old files are gone.
        assert outcomes.pop() == 1
    # Only a single file's rename, and the sync after it, cannot be taken back.
    assert len(outcomes) >= 4 and not any(outcomes[:-2]) and (len(old) == 1 or not any(outcomes))


@every_output
@both_kinds_of_file
def test_a_kill_at_each_call(tmp_path, output, unnamed_files):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["tests.storage.faults", *LOADED_LATE])
    old, new = versions(tmp_path, output)
    last = 3 if output in SETS else 2
    write_version(tmp_path / "last", output, last)
    for nth in itertools.count():
        write_version(folder := tmp_path / f"at{nth}", output, 1)
        process = processes.Process(target=faults.write_until_killed, args=(folder, output, nth, unnamed_files))
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        left = data_in(folder)
        if left not in (old, new):
            assert len(old) > 1 and (left.items() < old.items() or left.items() < new.items())
            if output != "columns":
                with pytest.raises(DataError):
                    read(folder)
        write_version(folder, output, last)
        assert files_in(folder).keys() == files_in(tmp_path / "last").keys()
    assert nth >= 4 and data_in(folder) == new


def test_the_file_is_synced_before_its_rename_and_the_folders_after(tmp_path, monkeypatch):
    calls, replace = [], os.replace
    monkeypatch.setattr(
        os, "fsync", lambda fd: calls.append("folder" if stat.S_ISDIR(os.fstat(fd).st_mode) else "file")
    )
    monkeypatch.setattr(os, "replace", lambda *paths: (calls.append("rename"), replace(*paths)))
    with atomic_file(str(tmp_path / "new/out")) as file:
        file.write(b"data")
    assert calls == ["file", "rename", "folder", "folder"]


def test_a_run_leaves_the_temporary_file_of_a_live_one(tmp_path):
    with faulty(faults.fail, -1, unnamed_files=False), Commit() as first:
        first.create(str(tmp_path / "out")).write(b"first")
        with atomic_file(str(tmp_path / "out")) as second:
            second.write(b"second")
    assert files_in(tmp_path) == {"out": b"first"}
