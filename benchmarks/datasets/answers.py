"""A fingerprint of a Parquet file's rows in any order, since the peers shuffle otherwise or need not keep an order."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.files.inputs import lengths_of
from benchmarks.files.task import cores

ODD = np.uint64(0x9E3779B97F4A7C15)
BATCH_ROWS = 4096


def words(array):
    values = array.to_numpy()
    return values.view(f"u{values.itemsize}")


def row_sums(column):
    """Two sums for each row of a list: of its cells, and of the products of neighbours, which tell their order."""
    if not pa.types.is_nested(column.type):
        return [words(column).astype(np.uint64)]
    lengths, values = lengths_of(column), words(column.flatten())
    starts = np.cumsum(lengths) - lengths
    pairs = np.zeros_like(values)
    np.multiply(values[1:], values[:-1] >> 1, out=pairs[1:])
    pairs[starts] = 0
    return [lengths.astype(np.uint64), *(np.add.reduceat(it, starts, dtype=it.dtype) for it in (values, pairs))]


def fingerprint(path):
    """No row may be empty."""
    metadata = pq.read_metadata(path)

    def of_group(number):
        total = 0
        with pq.ParquetFile(path, metadata=metadata) as file:
            for batch in file.iter_batches(BATCH_ROWS, [number], use_threads=False):
                hashes = np.zeros(len(batch), np.uint64)
                for sums in (sums for name in sorted(batch.schema.names) for sums in row_sums(batch[name])):
                    hashes = (hashes ^ hashes >> np.uint64(29) ^ sums) * ODD
                total += int((hashes ^ hashes >> np.uint64(32)).sum())
        return total

    with ThreadPoolExecutor(cores()) as pool:
        return metadata.num_rows, sum(pool.map(of_group, range(metadata.num_row_groups))) % 2**64
