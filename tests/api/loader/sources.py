"""Sources whose rows know their own numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqtool import Loader


def table_of(lengths):
    """Row n has the number `n`, and `x` repeats it."""
    numbers = np.arange(len(lengths))
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return pa.table({"n": numbers, "x": pa.ListArray.from_arrays(offsets, numbers.repeat(lengths).astype(np.int32))})


def numbered(rows):
    return table_of(np.arange(rows) % 5 + 1)


def parquet_of(table, path="rows.parquet"):
    pq.write_table(table, path, row_group_size=17)
    return path


def numbers(batches, name="n"):
    return [batch[name].tolist() for batch in batches]


def ranks_of(source, world_size, **options):
    return [Loader(source, rank=rank, world_size=world_size, **options) for rank in range(world_size)]


def global_batches(loaders, name="n"):
    steps = zip(*(numbers(loader, name) for loader in loaders), strict=True)
    return [[row for batch in step for row in batch] for step in steps]


def flat(batches):
    return [row for batch in batches for row in batch]
