"""When the disk fills up, the run fails with status 1, names the cause, and leaves the old output alone."""

import functools
import os
import shutil
import subprocess

import pytest

from tests.formats.tables import files_in
from tests.reliability.processes import save_tokens, shell

pytestmark = pytest.mark.slow
OWN_MOUNTS = ("unshare", "--user", "--map-root-user", "--mount")
OUTPUTS = {
    "out.parquet": "",
    "out.arrow": "",
    "out.npy": "",
    "out.npz": "",
    "out.jsonl": "",
    "out.idx": "",
    "data-00000-of-00001.arrow": "--format hf -o disk",
    "in.parquet": "-o disk/",
}


@functools.cache
def can_mount():
    mounting = [*OWN_MOUNTS, "mount", "-t", "tmpfs", "none", "."]
    return bool(shutil.which("unshare")) and subprocess.run(mounting, capture_output=True).returncode == 0


def on_a_small_disk(line):
    """`disk` holds 1 MiB, for this line alone. What is on it at the end is copied to `left`."""
    if not can_mount():
        pytest.skip("needs a mount namespace of its own")
    os.mkdir("disk")
    script = f"mount -t tmpfs -o size=1m none disk || exit 99\n{line}\nstatus=$?; cp -r disk left; exit $status"
    return shell(script, prefix=OWN_MOUNTS)


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_full_disk(tmp_path, name):
    save_tokens()
    done = on_a_small_disk(f"echo old > disk/{name}; seqtool reverse in.parquet {OUTPUTS[name] or f'-o disk/{name}'}")
    assert done.returncode == 1
    assert "disk/" in done.stderr and "No space left on device" in done.stderr
    # A folder keeps the claim, which says that a run did not finish.
    left = {path: data for path, data in files_in(tmp_path / "left").items() if not path.startswith("_shards/run-")}
    assert left == {name: b"old\n"}


@pytest.mark.parametrize(
    "line",
    [
        "cat in.parquet | seqtool reverse -o out.parquet",
        "seqtool roll --axis 0 --by 1 --memory 2M in.parquet -o out.parquet",
        "seqtool reverse in.parquet --format npy",
    ],
)
def test_a_full_temporary_folder(tmp_path, line):
    save_tokens()
    done = on_a_small_disk(f"export TMPDIR=$PWD/disk; {line}")
    assert (done.returncode, done.stdout) == (1, "")
    assert "temporary" in done.stderr and "No space left on device" in done.stderr
    assert list(files_in(tmp_path)) == ["in.parquet"]


@pytest.mark.parametrize("folder", ["TMPDIR=$PWD/disk seqtool", "seqtool --spill-dir disk"])
@pytest.mark.parametrize("step", ["shuffle", "pack --to 4096 --strategy best-fit --overflow split"])
def test_a_full_spill_folder_leaves_the_old_output(tmp_path, folder, step):
    save_tokens()
    done = on_a_small_disk(f"echo old > out.parquet; {folder} {step} --memory 2M in.parquet -o out.parquet")
    assert done.returncode == 1 and "No space left on device" in done.stderr
    assert f"Set {'TMPDIR' if 'TMPDIR' in folder else '--spill-dir'} to a folder with more room" in done.stderr
    assert sorted(files_in(tmp_path)) == ["in.parquet", "out.parquet"]
    assert (tmp_path / "out.parquet").read_text() == "old\n"


def test_a_limit_on_file_size_leaves_an_output_that_is_the_input(tmp_path):
    save_tokens()
    before = files_in(tmp_path)
    done = shell("ulimit -f 1000; seqtool reverse in.parquet -o in.parquet")
    assert (done.returncode, done.stderr) == (1, "seqtool: in.parquet: cannot write it: File too large\n")
    assert files_in(tmp_path) == before
