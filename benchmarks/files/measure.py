"""Times one whole process."""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


class Failed(Exception):
    """The process gave no result; the message says why."""


def measure(arguments, cores, timeout):
    """Wall seconds, CPU seconds and peak bytes of `python ARGUMENTS`, run from the repository's root on `cores`."""
    stopwatch = [sys.executable, "-I", "-S", HERE / "stopwatch.py", str(cores), str(timeout)]
    done = subprocess.run(
        [*stopwatch, sys.executable, *arguments],
        cwd=HERE.parent.parent,
        # An installed package has its bytecode, so a checkout may keep its own too.
        env={name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    )
    cost = json.loads(done.stdout)
    if status := cost.pop("status"):
        if cost["wall_seconds"] >= timeout:
            raise Failed(f"stopped after {timeout:g} s")
        print(done.stderr[-2000:], end="", file=sys.stderr)
        raise Failed(f"failed with status {status}")
    return cost
