import contextlib
import functools
import io
import os
import platform
import shutil
import sys
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from seqtool.cli.command import run_command
from seqtool.devices import choose
from seqtool.errors import RunError

ROOT = Path(__file__).parent.parent
os.environ["SEQTOOL_TRACEBACK"] = "1"
# Subprocesses run the checkout, from any folder.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
# No s3:// address leads off this machine, even where a check that should refuse it is broken.
os.environ.pop("AWS_ENDPOINT_URL_S3", None)
os.environ |= {"AWS_ENDPOINT_URL": "http://127.0.0.1:9", "AWS_EC2_METADATA_DISABLED": "true"}

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@functools.cache
def why_no_gpu():
    if not choose.has_driver():
        return "there is no NVIDIA driver"
    try:
        choose.open_gpu()
    except RunError as error:
        return error.cause
    return None


@functools.cache
def emulated_gpu():
    from tests.emulator import EmulatedGpu

    started = Future()
    started.set_result(EmulatedGpu())
    return started


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        pytest.skip(f"needs a GPU: {reason}")


@pytest.fixture(params=["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """A value for --device. With no GPU, its kernels also run in an emulator, which then answers to `cuda`."""
    if request.param != "emulated":
        return request.param
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("g++"):
        pytest.skip("the emulator needs g++ on x86-64 Linux")
    if not why_no_gpu():
        pytest.skip("the kernels run on the GPU itself")
    monkeypatch.setattr(choose, "start_gpu", lambda *_, **__: emulated_gpu())
    return "cuda"


# For a test that has nothing to show on the CPU.
on_gpus = pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)


class Done(NamedTuple):
    status: int
    stdout: str
    stderr: str


def run_in_process(*words, status=0):
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        done = Done(run_command([str(word) for word in words]), stdout.getvalue(), stderr.getvalue())
    assert done.status == status, done.stderr
    return done


@pytest.fixture
def cli(device, tmp_path, monkeypatch):
    """Runs the command in this process, on each device, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *words, status=0: run_in_process("--device", device, *words, status=status)


@pytest.fixture
def host_cli(tmp_path, monkeypatch):
    """The same, once, for what does not depend on the device."""
    monkeypatch.chdir(tmp_path)
    return run_in_process
