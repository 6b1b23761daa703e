"""TRL's `pack_dataset`, spared the cache files and fingerprints that `datasets` would otherwise spend time on."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset, disable_progress_bars
from trl import pack_dataset

from benchmarks.files.peers.arrays import in_threads
from benchmarks.recipes import task as it
from benchmarks.recipes.peers import finish


def with_eos(rows):
    offsets = rows.offsets.to_numpy()
    values = np.insert(rows.flatten().to_numpy(), offsets[1:] - offsets[0], it.EOS)
    return pa.ListArray.from_arrays(offsets - offsets[0] + np.arange(len(offsets), dtype=np.int32), values)


@finish.to_npy
def padded(_, input_ids, seq_lengths):
    pieces = seq_lengths.values
    starts = np.cumsum(pieces, dtype=np.int32) - pieces
    positions = input_ids._replace(values=np.arange(len(input_ids.values), dtype=np.int32) - np.repeat(starts, pieces))
    in_padding = np.arange(it.PACKED_WIDTH, dtype=np.int32) - input_ids.lengths[:, None].astype(np.int32)
    position_ids = np.where(in_padding < 0, positions.dense(it.PACKED_WIDTH), in_padding)
    dense = {"input_ids": input_ids.dense(it.PACKED_WIDTH, it.EOS), "position_ids": position_ids}
    return dense | {"length": input_ids.lengths}


def pack(task, recipe):
    def packed(table):
        options = {"batch_size": it.BUFFER_ROWS, "keep_in_memory": True, "new_fingerprint": "packed"}
        return pack_dataset(Dataset(table, fingerprint="rows"), it.PACKED_WIDTH, "bfd_split", options).data.table

    disable_progress_bars()
    rows = (chunk for path in task.files for chunk in pq.read_table(path)["input_ids"].chunks)
    table = pa.table({"input_ids": pa.chunked_array(in_threads(with_eos, rows))})
    if recipe == "in-memory":
        tables = [packed(table)]
    else:
        # `num_proc` would cut the buffers elsewhere, which changes the answer, and would copy each shard to a process.
        tables = in_threads(packed, (table.slice(at, it.BUFFER_ROWS) for at in range(0, len(table), it.BUFFER_ROWS)))
    padded(task, (batch for part in tables for batch in part.to_batches(task.group_rows // 2)), finish.from_arrow)
