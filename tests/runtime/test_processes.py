import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from seqtool.runtime import processes
from seqtool.runtime.processes import Processes


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(processes, "PATIENCE_SECONDS", 0)
    return Processes(useful_threads=1)


def test_work_moves_only_once_threads_have_crowded(monkeypatch):
    monkeypatch.setattr(processes, "PATIENCE_SECONDS", 0.05)
    pool = Processes(useful_threads=1)
    pool.call(2, time.sleep, 0.1)
    assert pool.call(2, os.getpid) == os.getpid()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: pool.call(2, time.sleep, 0.3), range(2)))
    assert pool.call(1, os.getpid) == os.getpid()
    assert pool.call(2, os.getpid) == pool.call(2, os.getpid) != os.getpid()


def test_arrays_and_errors_are_those_of_a_plain_call(impatient):
    for values in (np.arange(1_000_000), np.zeros(0)):
        np.testing.assert_array_equal(impatient.call(2, np.negative, values), -values, strict=True)
    with pytest.raises(ValueError, match="invalid literal"):
        impatient.call(2, int, "word")


def test_a_process_that_dies_loses_nothing(impatient):
    child = impatient.call(2, os.getpid)
    assert child != os.getpid()
    os.kill(child, signal.SIGKILL)
    assert impatient.call(2, abs, -3) == 3
