"""Polars' recipes."""

import polars as pl


def write(query, task, group_rows=None):
    query.lazy().sink_parquet(task.output, compression="snappy", row_group_size=group_rows or task.group_rows)


def csv(task, recipe):
    write(pl.scan_csv(task.files) if recipe == "scan" else pl.concat(map(pl.read_csv, task.files)), task)


def shuffle(task, recipe):
    if recipe == "sample":
        write(pl.read_parquet(task.files).sample(fraction=1, shuffle=True, seed=0), task)
    else:
        write(pl.scan_parquet(task.files).with_row_index().sort(pl.col("index").hash()).drop("index"), task)


def group(task, recipe):
    source = pl.scan_parquet(task.files)
    if recipe == "sort-first":
        query = source.sort("user", "time").group_by("user", maintain_order=True).agg(pl.all())
    else:
        query = source.group_by("user").agg(pl.all().sort_by("time")).sort("user")
    write(query, task, 10_000)


def dedup(task, recipe):
    """`hash` trusts 64 bits."""
    source, ids = pl.scan_parquet(task.files), pl.col("input_ids")
    if recipe == "unique":
        write(source.unique(keep="any"), task)
    else:
        write(source.filter((ids.hash() if recipe == "hash" else ids).is_first_distinct()), task)
