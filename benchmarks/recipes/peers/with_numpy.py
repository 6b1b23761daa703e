"""NumPy's recipes. pyarrow reads the files, a row group on each core."""

import numpy as np
import pyarrow.parquet as pq

from benchmarks.recipes import task as it
from benchmarks.recipes.peers import finish


def run(end, task, transform=dict, columns=None):
    def read(place):
        path, group = place
        with pq.ParquetFile(path, metadata=footers[path]) as file:
            table = file.read_row_group(group, columns, use_threads=False).combine_chunks()
        return transform(**finish.from_arrow(table.to_batches()[0]))

    footers = {path: pq.read_metadata(path) for path in task.files}
    end(task, [(path, group) for path, footer in footers.items() for group in range(footer.num_row_groups)], read)


def mlm(task, _):
    run(finish.mlm, task)


def speech(task, _):
    run(finish.speech, task)


def forecast(task, _):
    run(finish.forecast, task)


def jets(task, _):
    def transform(**columns):
        pt, eta = columns["pt"], columns["eta"]
        kept = np.flatnonzero((pt.values > it.LEAST_PT) & (np.abs(eta.values) < np.float32(it.MOST_ETA)))
        rows = np.repeat(np.arange(len(pt.lengths)), pt.lengths)[kept]
        # The bits of a positive float rise with it, so one integer orders by row and by falling pt.
        order = kept[np.argsort((rows << 32) - pt.values[kept].view(np.int32))]
        counts = np.bincount(rows, minlength=len(pt.lengths))
        order = order[np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows] < it.JETS]
        return {name: finish.Lists(np.minimum(counts, it.JETS), own.values[order]) for name, own in columns.items()}

    run(finish.jets, task, transform, it.PARTICLE_COLUMNS)


def negatives(task, _):
    from pyarrow import csv

    table = csv.read_csv(task.files[0], convert_options=csv.ConvertOptions(include_columns=["user", "item", "time"]))
    user, item, time = (np.concatenate([np.from_dlpack(part) for part in column.chunks]) for column in table.columns)
    ids = np.empty(item.max() + 1, np.int32)
    ids[np.argsort(-np.bincount(item), kind="stable")] = np.arange(2, 2 + len(ids))
    item = ids[item][np.argsort(user << 32 | time)]
    counts = np.bincount(user)
    users = np.flatnonzero(counts)
    offsets = np.append(0, np.cumsum(counts[users]))

    def read(first):
        own = offsets[first : first + task.group_rows + 1]
        return {"user": users[first:][: task.group_rows], "item": finish.Lists(np.diff(own), item[own[0] : own[-1]])}

    finish.negatives(task, range(0, len(users), task.group_rows), read)
