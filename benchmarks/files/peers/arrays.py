"""What a careful user would write around a tool that has no .npy writer."""

import io
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.files.task import FILL, cores

# Rows are handed over in batches of about this many numbers, which stay in the cache.
BATCH_VALUES = 2 << 20


def batch_rows(task):
    return max(1, BATCH_VALUES // (task.width * (task.cell_size or 1)))


def row_shape(task):
    return (task.width, task.cell_size) if task.cell_size else (task.width,)


def in_threads(function, items):
    """An ordered map that keeps every core busy and holds few results."""
    with ThreadPoolExecutor(cores()) as pool:
        pending = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > cores():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def fill(task, lengths, values):
    """Rows that are already cut to the width, as one filled array."""
    dense = np.full((len(lengths), *row_shape(task)), FILL, values.dtype)
    dense[np.arange(task.width, dtype=np.int32) < lengths[:, None]] = values.reshape(-1, *dense.shape[2:])
    return dense


class NpyFile:
    """Takes rows in batches."""

    def __init__(self, file):
        self.file, self.rows = file, 0

    def add(self, batch):
        # NumPy leaves room in the header for the first axis to grow.
        self.rows += len(batch)
        self.file.seek(0)
        fields = {"descr": batch.dtype.str, "fortran_order": False, "shape": (self.rows, *batch.shape[1:])}
        np.lib.format.write_array_header_1_0(self.file, fields)
        self.file.seek(0, io.SEEK_END)
        self.file.write(np.ascontiguousarray(batch))


def write_npy(task, batches):
    with open(task.output, "wb") as file:
        npy = NpyFile(file)
        for batch in batches:
            npy.add(batch.reshape(-1, *row_shape(task)))
