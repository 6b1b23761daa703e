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


def write_npy(task, batches):
    def header(rows, dtype):
        # NumPy leaves room in the header for the first axis to grow.
        fields = {"descr": dtype.str, "fortran_order": False, "shape": (rows, *row_shape(task))}
        buffer = io.BytesIO()
        np.lib.format.write_array_header_1_0(buffer, fields)
        return buffer.getvalue()

    values = 0
    with open(task.output, "wb") as file:
        for batch in batches:
            if not file.tell():
                file.write(header(0, batch.dtype))
            file.write(np.ascontiguousarray(batch))
            values += batch.size
        file.seek(0)
        file.write(header(values // int(np.prod(row_shape(task))), batch.dtype))
