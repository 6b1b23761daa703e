"""The structs of kernels/*/parquet as NumPy records, and the format's own numbers."""

from typing import Any

import numpy as np

from seqtool.data.column import HostArray

DATA_V1, DICTIONARY_PAGE, DATA_V2 = 0, 2, 3
PLAIN, PLAIN_DICTIONARY, RLE, BIT_PACKED, DELTA_BINARY_PACKED, RLE_DICTIONARY = 0, 2, 3, 4, 5, 8
UNCOMPRESSED, SNAPPY, ZSTD = 0, 1, 6
CODECS = {"snappy": SNAPPY, "zstd": ZSTD, "lz4": 7, "gzip": 2, "none": UNCOMPRESSED}
INT32, INT64, INT96, FLOAT, DOUBLE, FIXED_BYTES = 1, 2, 3, 4, 5, 7
OPTIONAL, REPEATED = 1, 2
NO_LEVELS, DEFINITION_LEVELS, BOTH_LEVELS = 0, 1, 2
# The member of the ColumnOrder union by which a column sorts as its type does.
TYPE_ORDER = 1


def _record(fields: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in fields.split()])


FOOTER = _record(
    "failed nodes groups chunks orders schema_start schema_stop groups_start groups_stop"
    " metadata_start metadata_stop writer_start writer_stop"
)
NODE = _record(
    "physical width repetition children converted scale precision name_start name_stop logical_start logical_stop"
)
GROUP = _record("rows chunks")
CHUNK = _record(
    "physical codec entries plain stored data_offset dictionary_offset encodings is_elsewhere"
    " statistics_start statistics_stop"
)
UNREAD = _record("at size entries codec")
PAGE = _record(
    "kind encoding chunk entries codec plain has_checksum level_kinds at size repetition repetition_size definition"
    " definition_size first_row first_value values dictionary dictionary_size"
)
NEW_PAGE = _record("kind encoding first_row rows entries values levels levels_size plain at size is_snappy has_tags")
STREAM = _record("at size out plain")
STRETCH = _record("at size unit leading out made")
RANGE = _record("source target size")
SPAN = _record("values count bounds presence")
BLOCK = _record("values count bits indices least slots slot_bits first_byte size out")


def table(record: np.dtype[Any], count: int, /, **fields: Any) -> HostArray:
    """Return `count` records with these fields. The others are 0."""
    # np.zeros would let go of the GIL.
    rows = np.frombuffer(bytearray(count * record.itemsize), record)
    for name, values in fields.items():
        rows[name] = values
    return rows


def joined(tables: list[HostArray]) -> HostArray:
    """Concatenate tables. NumPy joins records slowly, so they are joined as words."""
    return np.concatenate([rows.view(np.int64) for rows in tables]).view(tables[0].dtype)


def cut_up(sizes: HostArray, most: int) -> tuple[HostArray, HostArray, HostArray]:
    """Cut each size into parts of at most `most`. Return each part's owner, start within the owner, and size."""
    counts = -(-sizes // most)
    owners = np.repeat(np.arange(len(sizes)), counts)
    starts = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) * most
    return owners, starts, np.minimum(sizes[owners] - starts, most)
