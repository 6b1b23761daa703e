"""Runs a step from a table to a table, in the current folder."""

import json
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa


def ragged(lengths, values=None):
    """By default every cell is its own number."""
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, np.arange(offsets[-1], dtype=np.int32) if values is None else values)


def write(columns, path="in.arrow"):
    table = pa.table(columns)
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)
    return path


def read(path="out.arrow"):
    table = pa.ipc.open_file(Path(path).read_bytes()).read_all()
    table.validate(full=True)
    return table


def result(cli, line, columns):
    cli(*shlex.split(line), write(columns), "-o", "out.arrow", "--report", "report.json")
    return read()


def refusal(cli, line, columns, status):
    message = cli(*shlex.split(line), write(columns), "-o", "refused.arrow", status=status).stderr
    assert not Path("refused.arrow").exists()
    return message


def report():
    return json.loads(Path("report.json").read_text())


def counts(column, step=0):
    cells = report()["steps"][step]["columns"][column]
    return cells["cells_in"], cells["cells_out"], cells["cells_dropped"]
