"""DuckDB's recipes."""

import duckdb

from benchmarks.files.task import BOS, EOS, FILL, cores


def connect():
    return duckdb.connect(config={"threads": cores()})


def cell(task, value):
    return f"{[value] * task.cell_size}::FLOAT[]" if task.cell_size else str(value)


def numbers(array):
    """An Arrow array's innermost values. `to_numpy` would spend time on importing pandas."""
    import numpy as np

    while hasattr(array, "flatten"):
        array = array.flatten()
    return np.from_dlpack(array)


def pad(task, recipe):
    from benchmarks.files.peers import arrays

    def fill(batch):
        return arrays.fill(task, numbers(batch[0].value_lengths()), numbers(batch[0]))

    def batches(expression):
        relation = connection.sql(f"SELECT {expression} FROM read_parquet({task.files})")
        return relation.to_arrow_reader(arrays.batch_rows(task))

    connection = connect()
    if recipe == "numpy-fill":
        arrays.write_npy(task, arrays.in_threads(fill, batches(f"{task.column}[1:{task.width}]")))
    else:
        resized = batches(f"list_resize({task.column}, {task.width}, {cell(task, FILL)})")
        arrays.write_npy(task, (numbers(batch[0]) for batch in resized))


def ends(task, recipe):
    joined = f"list_concat([{cell(task, BOS)}], {task.column}, [{cell(task, EOS)}])"
    groups = f", ROW_GROUP_SIZE {task.group_rows}" if recipe == "small-groups" else ""
    connect().execute(
        f"COPY (SELECT * REPLACE ({joined} AS {task.column}) FROM read_parquet({task.files})) "
        f"TO $output (FORMAT parquet, COMPRESSION {task.compression}{groups})",
        {"output": task.output},
    )
