"""A fingerprint of an output's values that does not depend on how the file is cut into row groups and pages.

It is a CRC-32 of each column's lengths and values. The pieces are read side by side, and their checksums joined.
"""

import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.files.task import cores

BLOCK_BYTES = 16 << 20
BATCH_ROWS = 4096
# CRC-32 holds polynomials with the bits reversed: the top bit is 1, the next is x.
POLYNOMIAL, ONE, X_TO_THE_8 = 0xEDB88320, 1 << 31, 1 << 23


def multiply(a, b):
    product = 0
    for power in range(32):
        if a & (ONE >> power):
            product ^= b
        b = (b >> 1) ^ (POLYNOMIAL if b & 1 else 0)
    return product


def join(first, second):
    """The (checksum, size) of two byte strings end to end, from those of each."""
    checksum, factor, remaining = first[0], X_TO_THE_8, second[1]
    while remaining:
        if remaining & 1:
            checksum = multiply(checksum, factor)
        factor, remaining = multiply(factor, factor), remaining >> 1
    return checksum ^ second[0], first[1] + second[1]


def buffers(array, name):
    """The named flat arrays that together hold an Arrow array's contents."""
    if array.null_count:
        raise ValueError(f"{name} has nulls, which no job makes")
    if pa.types.is_nested(array.type):
        yield f"{name} lengths", pc.list_value_length(array).to_numpy().astype(np.int64)
        yield from buffers(array.flatten(), f"{name}[]")
    elif pa.types.is_primitive(array.type):
        yield f"{name} {array.type}", array.to_numpy()
    else:
        text = array.cast(pa.large_string())
        offsets = np.frombuffer(text.buffers()[1], np.int64)[text.offset :][: len(text) + 1]
        yield f"{name} lengths", np.diff(offsets)
        yield f"{name} text", np.frombuffer(text.buffers()[2], np.uint8)[offsets[0] : offsets[-1]]


def checksums(named_arrays):
    sums = {}
    for name, array in named_arrays:
        checksum, size = sums.get(name, (0, 0))
        sums[name] = zlib.crc32(array, checksum), size + array.nbytes
    return sums


def parquet_pieces(path):
    metadata = pq.read_metadata(path)

    def row_group(number):
        with pq.ParquetFile(path, metadata=metadata) as file:
            for batch in file.iter_batches(BATCH_ROWS, [number], use_threads=False):
                for name in batch.schema.names:
                    yield from buffers(batch[name], name)

    return map(row_group, range(metadata.num_row_groups))


def array_pieces(path):
    """Of a .npy file, or of any other file's bytes."""
    array = np.load(path, mmap_mode="r") if str(path).endswith(".npy") else np.memmap(path, mode="r")
    data = array.reshape(-1).view(np.uint8)
    name = f"{array.dtype} {array.shape}"
    return ([(name, data[start : start + BLOCK_BYTES])] for start in range(0, len(data), BLOCK_BYTES))


def fingerprint(path):
    pieces = parquet_pieces(path) if str(path).endswith(".parquet") else array_pieces(path)
    total = {}
    with ThreadPoolExecutor(cores()) as pool:
        for sums in pool.map(checksums, pieces):
            for name, piece in sums.items():
                total[name] = join(total[name], piece) if name in total else piece
    return total
