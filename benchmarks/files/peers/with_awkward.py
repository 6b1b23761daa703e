"""Awkward Array's recipes. Awkward has no threads of its own, so all but "whole" give it a row group on each core."""

import awkward as ak
import numpy as np
import pyarrow.parquet as pq

from benchmarks.files.peers import arrays
from benchmarks.files.task import BOS, EOS, FILL


def row_groups(task):
    footers = {path: pq.read_metadata(path) for path in task.files}
    return [(path, footer, group) for path, footer in footers.items() for group in range(footer.num_row_groups)]


def read_group(place, columns=None):
    """ak.from_parquet would parse the footer again for each row group."""
    path, metadata, group = place
    with pq.ParquetFile(path, metadata=metadata) as file:
        return ak.from_arrow(file.read_row_group(group, columns, use_threads=False))


def pieces(task, recipe, transform, columns=None):
    if recipe == "whole":
        return iter([transform(ak.from_parquet(task.files, columns=columns))])
    return arrays.in_threads(lambda place: transform(read_group(place, columns)), row_groups(task))


def rows_of(task, records):
    """Parquet's columns are nullable, and Awkward is much faster once the type says that nothing is missing."""
    return ak.enforce_type(
        records[task.column], f"var * {task.cell_size} * float32" if task.cell_size else "var * int32"
    )


def pad(task, recipe):
    def transform(records):
        rows = rows_of(task, records)
        if recipe == "numpy-fill":
            rows = rows[:, : task.width]
            return arrays.fill(task, ak.to_numpy(ak.num(rows)), ak.to_numpy(ak.flatten(rows)))
        filling = np.full(task.cell_size, FILL, np.float32) if task.cell_size else np.int32(FILL)
        return ak.to_numpy(ak.fill_none(ak.pad_none(rows, task.width, clip=True), filling, axis=1))

    arrays.write_npy(task, pieces(task, recipe, transform, [task.column]))


def ends(task, recipe):
    def transform(records):
        rows = rows_of(task, records)
        shape, dtype = ((1, task.cell_size), np.float32) if task.cell_size else ((1,), np.int32)
        bos, eos = (np.full((len(rows), *shape), value, dtype) for value in (BOS, EOS))
        return ak.with_field(records, ak.to_packed(ak.concatenate([bos, rows, eos], axis=1)), task.column)

    ak.to_parquet_row_groups(
        pieces(task, recipe, transform),
        task.output,
        compression=task.compression,
        extensionarray=False,
        parquet_dictionary_encoding=not task.cell_size,
    )
