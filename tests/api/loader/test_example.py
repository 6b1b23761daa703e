"""examples/train.py, with two real processes on the loopback interface."""

import json
import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow
pytest.importorskip("torch")


def start(folder, epochs, **environment):
    line = [sys.executable, ROOT / "examples/train.py", ROOT / "samples/docs.parquet", folder, "--epochs", str(epochs)]
    return subprocess.Popen(line, stdout=subprocess.PIPE, env=os.environ | {"OMP_NUM_THREADS": "1"} | environment)


def steps_of(lines):
    return {(step["epoch"], step["step"]): step for step in map(json.loads, lines)}


def finished(folder, epochs):
    with start(folder, epochs) as process:
        steps = steps_of(process.stdout)
    assert process.returncode == 0
    return steps


def test_two_processes_are_killed_and_one_goes_on_with_the_same_batches(tmp_path):
    # A file for the rendezvous, since PyTorch's TCP store listens on every interface.
    group = {"WORLD_SIZE": "2", "INIT_METHOD": (tmp_path / "group").as_uri(), "GLOO_SOCKET_IFNAME": "lo"}
    with start("broken", 10**6, RANK="0", **group) as first, start("broken", 10**6, RANK="1", **group) as second:
        try:
            lines = [first.stdout.readline() for _ in range(8)]
        finally:
            first.kill()
            second.kill()
        before = steps_of([*lines, *first.stdout])
    epochs = max(before)[0] + 2
    after, unbroken = finished("broken", epochs), finished("unbroken", epochs)
    # The kill may fall between a step and its checkpoint.
    assert len(before.keys() & after.keys()) <= 1 and (before | after).keys() == unbroken.keys()
    for place, step in [*before.items(), *after.items()]:
        assert step["rows"] == unbroken[place]["rows"]
        assert step["loss"] == pytest.approx(unbroken[place]["loss"], rel=1e-3)
