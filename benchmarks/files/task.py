"""What a tool is asked to do. The timed processes import this, so it imports next to nothing."""

import os
from typing import NamedTuple

BOS, EOS, FILL = 1, 2, 0


class Task(NamedTuple):
    files: list[str]
    output: str
    column: str
    # How many numbers a cell holds, or None where it is a single number.
    cell_size: int | None
    # The length that rows are cut and filled to.
    width: int
    compression: str
    # The rows in an output row group, for the peers that are faster with small ones.
    group_rows: int


def cores():
    return len(os.sched_getaffinity(0))


def sync(path):
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)
