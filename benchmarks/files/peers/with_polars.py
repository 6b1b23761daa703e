"""Polars' recipes."""

import polars as pl

from benchmarks.files.task import BOS, EOS, FILL


def constant(task, value, count):
    """A list of `count` cells of the column's type."""
    cell = [float(value)] * task.cell_size if task.cell_size else value
    return pl.lit(pl.Series([[cell] * count], dtype=pl.read_parquet_schema(task.files[0])[task.column])).first()


def pad(task, recipe):
    from benchmarks.files.peers import arrays

    def fill(frame):
        rows = frame.to_series()
        return arrays.fill(task, rows.list.len().to_numpy(), rows.explode(empty_as_null=False).to_numpy())

    source = pl.scan_parquet(task.files)
    cut = pl.col(task.column).list.head(task.width)
    if recipe == "numpy-fill":
        frames = source.select(cut).collect_batches(chunk_size=arrays.batch_rows(task))
        arrays.write_npy(task, arrays.in_threads(fill, frames))
        return
    query = source.select(
        cut.list.concat(constant(task, FILL, task.width)).list.head(task.width).list.to_array(task.width)
    )
    frames = query.collect_batches() if recipe == "stream" else [query.collect()]
    arrays.write_npy(task, (frame.to_series().to_numpy() for frame in frames))


def ends(task, recipe):
    joined = pl.concat_list(constant(task, BOS, 1), task.column, constant(task, EOS, 1)).alias(task.column)
    pl.scan_parquet(task.files).with_columns(joined).sink_parquet(
        task.output,
        compression=task.compression,
        row_group_size=task.group_rows if recipe == "small-groups" else None,
    )
