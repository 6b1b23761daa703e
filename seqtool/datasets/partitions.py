"""Hive partitions: a folder named `day=2024-01-01` gives each row below it that value in a column `day`."""

import os
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.types import ColumnType, Schema
from seqtool.datasets.files import DataFile, FolderSplit, Partition
from seqtool.datasets.merging import undescribed
from seqtool.options.run import MERGE_REFUSAL, SPLIT

NULL = "__HIVE_DEFAULT_PARTITION__"
# Only what reads back as it was spelled: 007 stays text.
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def partition_of(relative_path: str) -> Partition:
    pairs = [name.split("=", 1) for name in relative_path.split(os.sep)[:-1] if "=" in name[1:]]
    if not pairs:
        return {}
    from urllib.parse import unquote_to_bytes

    def text(escaped: str) -> str:
        return unquote_to_bytes(os.fsencode(escaped)).decode(errors="replace")

    return {text(key): None if value == NULL else text(value) for key, value in pairs}


def with_partitions(schema: Schema, files: Sequence[DataFile]) -> Schema:
    """Add a column for each key of the partitions, and for the split, unless the files store one of that name."""
    is_integer: dict[str, bool] = {}
    for file in files:
        for key, value in file.partition.items():
            is_integer[key] = is_integer.get(key, True) and (value is None or INTEGER.fullmatch(value) is not None)
    fields = [pa.field(key, pa.int64() if integer else pa.string()) for key, integer in is_integer.items()]
    if splits := [file.split for file in files if file.split]:
        fields.append(_split_field(splits, is_taken=SPLIT in schema.types or SPLIT in is_integer))
    added = []
    for field in fields:
        if field.name not in schema.types:
            schema.types[field.name], schema.untouched[field.name] = ColumnType(field.type), field
            added.append(field.name)
    return undescribed(schema, added)


def _split_field(splits: Sequence[FolderSplit], is_taken: bool) -> pa.Field:
    """Return the field of the column `split`. `is_taken` says that the input has another column of that name."""
    refusal = next((split.refusal for split in splits if split.refusal is not None), None)
    if refusal is None:
        return pa.field(SPLIT, pa.string())
    if is_taken:
        raise refusal
    text = f"{refusal.path}: {refusal.cause}\0{refusal.hint}"
    return pa.field(SPLIT, pa.string(), metadata={MERGE_REFUSAL: text.encode(errors="surrogateescape")})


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
