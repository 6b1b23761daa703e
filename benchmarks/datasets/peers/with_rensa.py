"""Scripts with rensa. Both stream, and drop a row that is like an earlier one."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from rensa import RMinHash, RMinHashDeduplicator, RMinHashLSH

from benchmarks.datasets.task import NGRAM, SIMILARITY

SLOTS, SEED = 128, 42
ODD = np.uint64(0x9E3779B97F4A7C15)
# So few that NumPy's passes stay in the cache.
BATCH_ROWS = 250


def by_hashes():
    """Hashes the N-grams in NumPy, and takes one shared band of 16 slots for a match, without confirming it."""
    index, done = RMinHashLSH(SIMILARITY, SLOTS, 8), 0

    def repeats(column):
        nonlocal done
        lengths = np.diff(column.offsets.to_numpy())
        cells = np.concatenate([column.flatten().to_numpy(), np.zeros(NGRAM, np.int32)], dtype=np.int64).view(np.uint64)
        hashes = cells[:-NGRAM] * ODD
        for place in range(1, NGRAM):
            hashes += cells[place : place - NGRAM]
            hashes *= ODD
        # An N-gram that runs into the next row becomes a repeat of its own row's first.
        ends = np.cumsum(lengths)
        for back in range(1, NGRAM):
            is_long = lengths > back
            hashes[ends[is_long] - back] = hashes[(ends - lengths)[is_long]]
        offsets = np.append(0, ends).astype(np.uint64)
        matrix = RMinHash.digest_matrix_from_flat_token_hashes(hashes, offsets, SLOTS, SEED)
        flags = index.insert_matrix_and_query_duplicate_flags(matrix, done)
        done += len(column)
        return np.array(flags)

    return repeats


def by_shingles():
    """The usual way: N-grams as bytes, and a deduplicator that confirms each candidate."""
    index, done = RMinHashDeduplicator(SIMILARITY, SLOTS, True, 16, SEED), 0

    def repeats(column):
        nonlocal done
        rows = [row.values.to_numpy().tobytes() for row in column]
        shingles = [[row[at : at + 4 * NGRAM] for at in range(0, max(1, len(row) - 4 * NGRAM + 1), 4)] for row in rows]
        added = index.add_pairs([(str(number), row) for number, row in enumerate(shingles, done)])
        done += len(column)
        return ~np.array(added)

    return repeats


def near(task, recipe):
    repeats = {"hashes": by_hashes, "shingles": by_shingles}[recipe]()
    with pq.ParquetWriter(task.output, pq.read_schema(task.files[0])) as writer:
        for path in task.files:
            file = pq.ParquetFile(path)
            for group in map(file.read_row_group, range(file.num_row_groups)):
                flags = [repeats(batch["input_ids"]) for batch in group.to_batches(BATCH_ROWS)]
                writer.write_table(group.filter(pa.array(~np.concatenate(flags))))
