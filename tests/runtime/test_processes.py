import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from seqtool.runtime import processes
from seqtool.runtime.processes import Processes
from seqtool.runtime.resources import Resources


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(processes, "PATIENCE_SECONDS", 0)
    return Processes()


def test_work_moves_only_once_threads_have_crowded(monkeypatch):
    monkeypatch.setattr(processes, "PATIENCE_SECONDS", 0.05)
    pool = Processes()
    pool.call(1, 2, time.sleep, 0.1)
    assert pool.call(1, 2, os.getpid) == os.getpid()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: pool.call(1, 2, time.sleep, 0.3), range(2)))
    assert pool.call(1, 1, os.getpid) == os.getpid()
    assert pool.call(1, 2, os.getpid) == pool.call(1, 2, os.getpid) != os.getpid()


def test_arrays_and_errors_are_those_of_a_plain_call(impatient):
    for values in (np.arange(1_000_000), np.zeros(0)):
        np.testing.assert_array_equal(impatient.call(1, 2, np.negative, values), -values, strict=True)
    with pytest.raises(ValueError, match="invalid literal"):
        impatient.call(1, 2, int, "word")


def test_a_process_that_starts_ahead_has_done_its_first_work(impatient, tmp_path):
    impatient.start(1, os.chdir, tmp_path)
    assert impatient.call(0, 1, os.getcwd) == str(tmp_path)


def test_a_process_that_dies_loses_nothing(impatient):
    child = impatient.call(1, 2, os.getpid)
    assert child != os.getpid()
    os.kill(child, signal.SIGKILL)
    assert impatient.call(1, 2, abs, -3) == 3


def test_a_process_in_a_long_call_ends_with_its_parent(tmp_path):
    # The child kills its parent, and holds the pipe open for as long as it lives.
    os.mkfifo(pipe := tmp_path / "pipe")
    work = f"import os, time; held = open({str(pipe)!r}, 'w'); os.kill(os.getppid(), 9); time.sleep(60)"
    work += "; held.write('still here'); held.close()"
    setup = "from seqtool.runtime.processes import Processes; pool = Processes(); pool.expect_much_work()"
    with subprocess.Popen([sys.executable, "-c", f"{setup}; pool.call(1, 2, exec, {work!r}, {{}})"]) as parent:
        assert pipe.read_text() == ""
    assert parent.returncode == -signal.SIGKILL


@pytest.mark.parametrize(("gibibytes", "mebibytes", "count"), [(3, 300, 3), (3, 550, 1), (64, 300, 16)])
def test_processes_fit_beside_the_budget(gibibytes, mebibytes, count):
    assert Resources(threads=16, memory=gibibytes << 30).processes(mebibytes << 20) == count
