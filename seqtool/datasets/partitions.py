"""Hive partitions: a folder named `day=2024-01-01` gives each row below it that value in a column `day`."""

import os
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.datasets.files import FolderSplit, Partition
from seqtool.options.run import MERGE_REFUSAL, SPLIT

NULL = "__HIVE_DEFAULT_PARTITION__"
# Only what reads back as it was spelled: 007 stays text.
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def split_field(splits: Sequence[FolderSplit], is_stored: bool) -> pa.Field:
    """Return the field of the column `split`. `is_stored` says that the files have a column of that name."""
    refusal = next((split.refusal for split in splits if split.refusal is not None), None)
    if refusal is None:
        return pa.field(SPLIT, pa.string())
    if is_stored:
        raise refusal
    text = f"{refusal.path}: {refusal.cause}\0{refusal.hint}"
    return pa.field(SPLIT, pa.string(), metadata={MERGE_REFUSAL: text.encode(errors="surrogateescape")})


def partition_of(relative_path: str) -> Partition:
    pairs = [name.split("=", 1) for name in relative_path.split(os.sep)[:-1] if "=" in name[1:]]
    if not pairs:
        return {}
    from urllib.parse import unquote_to_bytes

    def text(escaped: str) -> str:
        return unquote_to_bytes(os.fsencode(escaped)).decode(errors="replace")

    return {text(key): None if value == NULL else text(value) for key, value in pairs}


def partition_types(partitions: Sequence[Partition]) -> dict[str, pa.DataType]:
    is_integer: dict[str, bool] = {}
    for partition in partitions:
        for key, value in partition.items():
            is_integer[key] = is_integer.get(key, True) and (value is None or INTEGER.fullmatch(value) is not None)
    return {key: pa.int64() if integer else pa.string() for key, integer in is_integer.items()}


def repeated(value: str | None, kind: pa.DataType, rows: int) -> pa.Array:
    if value is None:
        return pa.nulls(rows, kind)
    if kind == pa.int64() and INTEGER.fullmatch(value):
        return buffers.flat_array(kind, np.full(rows, int(value), np.int64))
    text = value.encode()
    offsets = np.arange(rows + 1, dtype=np.int32) * len(text)
    texts = pa.Array.from_buffers(pa.string(), rows, [None, pa.py_buffer(offsets), pa.py_buffer(text * rows)])
    # Other files may store the column, in any type.
    return texts if kind == pa.string() else texts.cast(kind)
