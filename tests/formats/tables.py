"""Reads and writes pyarrow tables through the format layer."""

import contextlib
import math
import os
import threading

import pyarrow as pa

from seqtool.data.chunk import Chunk, Origin
from seqtool.data.from_arrow import arrow_column, as_column, column_type
from seqtool.data.to_arrow import arrow_schema, record_batch
from seqtool.data.types import Schema
from seqtool.datasets.inputs import InputOptions
from seqtool.datasets.open_input import open_input
from seqtool.datasets.outputs import OutputOptions, plan_output
from seqtool.runtime.resources import Resources


def read_chunks(*paths, names=None, limit=None, chunk_rows=None, memory=None, **options):
    with (
        Resources(2, memory, chunk_rows) as resources,
        open_input(list(map(str, paths)), InputOptions(**options), resources=resources) as found,
    ):
        names = list(found.schema.types) if names is None else names
        schema = found.schema._replace(types={name: found.schema.types[name] for name in names})
        return schema, list(found.chunks(names, resources, limit))


def read(*paths, **options):
    schema, chunks = read_chunks(*paths, **options)
    arrow = arrow_schema(schema)
    table = pa.Table.from_batches([record_batch(chunk, arrow) for chunk in chunks], arrow)
    table.validate(full=True)
    return table


def rows(*paths, **options):
    """The rows of the only column."""
    (column,) = read(*paths, **options).columns
    return column.to_pylist()


def schema_of(table):
    types = {field.name: column_type(field.type) for field in table.schema}
    return Schema(types, dict(table.schema.metadata or {}), {field.name: field for field in table.schema})


def chunks_of(table, chunk_rows=3, taken_apart=False):
    for start in range(0, len(table), chunk_rows):
        part = table.slice(start, chunk_rows)
        columns = {name: arrow_column(part[name]) for name in part.column_names}
        if taken_apart:
            columns = {name: as_column(column) for name, column in columns.items()}
        yield Chunk(columns, len(part), Origin("in.parquet", start))


def write(data, path, chunk_rows=3, taken_apart=False, chunks=None, **options):
    table = pa.table(data)
    output = plan_output(str(path), OutputOptions(**options), schema_of(table))
    with Resources(2) as resources:
        return output.write(chunks or chunks_of(table, chunk_rows, taken_apart), resources)


def comparable(value):
    """Nested values in which NaN equals NaN, and -0.0 differs from 0.0."""
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    return repr(value) if isinstance(value, float) and (value == 0 or not math.isfinite(value)) else value


def files_in(folder):
    """Every file below a folder, hidden ones too, with its bytes."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextlib.contextmanager
def piped(data):
    """The path of a pipe that gives these bytes."""
    reader, writer = os.pipe()

    def feed():
        with contextlib.suppress(BrokenPipeError), open(writer, "wb") as file:
            file.write(data)

    threading.Thread(target=feed, daemon=True).start()
    try:
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)


@contextlib.contextmanager
def fifo(path):
    """Makes a FIFO, and gives a list that afterwards holds what was written to it."""
    os.mkfifo(path)
    received = []
    thread = threading.Thread(target=lambda: received.append(path.read_bytes()), daemon=True)
    thread.start()
    yield received
    thread.join(30)
