"""seqtool works when installed outside the checkout, from a wheel and from a git URL."""

import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow

DOCS = ROOT / "samples" / "docs.parquet"
EOS, WIDTH = 50256, 32


def run(*words, cwd):
    # Neither Python nor git may find its way back to the checkout.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    done = subprocess.run([str(word) for word in words], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """A repository of the working tree's files, uncommitted changes included."""
    copy = tmp_path / "repository"
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")
    for name in names:
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], [*settings, "commit", "-m", "Snapshot"]):
        run("git", *words, cwd=copy)
    return copy


def assert_installs_and_pads(requirement, repository, folder):
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    programs = folder / "venv" / "bin"
    run(programs / "pip", "install", "--no-compile", requirement, cwd=folder)
    shutil.rmtree(repository)

    job = f"pad --eos {EOS} --to {WIDTH} --overflow truncate --keep input_ids -o padded.npy"
    run(programs / "seqtool", *job.split(), DOCS, cwd=folder)

    rows = [[*row[: WIDTH - 1], EOS] for row in pq.read_table(DOCS)["input_ids"].to_pylist()]
    padded = np.load(folder / "padded.npy")
    assert padded.dtype == np.int32
    assert padded.tolist() == [row + [0] * (WIDTH - len(row)) for row in rows]


def test_from_a_wheel(repository, tmp_path):
    # With no options, `build` makes the wheel from the source distribution, so that is checked too.
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", cwd=repository)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())

    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"seqtool"}
    for folder in ("common", "cuda"):
        sources = [path for path in (repository / "kernels" / folder).rglob("*") if path.is_file()]
        assert sources
        assert {f"seqtool/{path.relative_to(repository)}" for path in sources} <= names
    assert_installs_and_pads(wheel, repository, tmp_path)


def test_from_a_git_url(repository, tmp_path):
    assert_installs_and_pads(f"git+{repository.as_uri()}", repository, tmp_path)
