"""pandas keeps a range index in a file's metadata alone. Where it holds ids, it becomes a column here."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.formats.reader import Reader

KEY = b"pandas"
UNNAMED = "__index_level_0__"


class RangeIndex(NamedTuple):
    name: Any  # None, or whatever JSON can hold
    labels: range


class IndexColumn(NamedTuple):
    name: str
    source: RangeIndex

    def array(self, start: int, rows: int) -> pa.Array:
        labels = self.source.labels
        return buffers.flat_array(pa.int64(), labels.start + np.arange(start, start + rows) * labels.step)

    def added_to(self, schema: pa.Schema) -> pa.Schema:
        """Add the column, and describe it so that pandas makes it the index again."""
        described = {"name": self.source.name, "field_name": self.name, "metadata": None}
        described |= {"pandas_type": "int64", "numpy_type": "int64"}
        return _described(schema.append(pa.field(self.name, pa.int64())), [described])


def range_index(reader: Reader) -> RangeIndex | None:
    """Read a file's range index. Like pandas, ignore one whose length is not the file's."""
    try:
        (index,) = _index_entries(reader.schema)
        labels = range(index["start"], index["stop"], index["step"])
        fits = reader.rows in (None, len(labels)) and max(abs(labels.start), abs(labels.stop)) < 2**63
        return RangeIndex(index["name"], labels) if fits else None
    except (ValueError, LookupError, TypeError, OverflowError):
        return None


def stored_index(schema: pa.Schema) -> list[str]:
    """Return the columns that hold the index."""
    return [entry for entry in _index_entries(schema) if isinstance(entry, str)]


def _index_entries(schema: pa.Schema) -> list[Any]:
    if (text := (schema.metadata or {}).get(KEY)) is None:
        return []
    import json

    try:
        return list(json.loads(text)["index_columns"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return []


def index_columns(
    readers: Sequence[Reader], indexes: Sequence[RangeIndex | None], first_row: int
) -> list[IndexColumn | None]:
    """Choose the files whose range index becomes a column."""
    stored = [reader.schema.field(at).type for reader in readers for at in reader.schema.get_all_field_indices(UNNAMED)]
    if stored:
        # Beside labels that are no integers, a file without any has nulls.
        is_needed = all(map(pa.types.is_integer, stored))
    else:
        is_needed = not _only_count_rows([index for index in indexes if index is not None], first_row)

    def column(reader: Reader, index: RangeIndex | None) -> IndexColumn | None:
        if index is None or (index.name is None and not is_needed):
            return None
        # `set_index(drop=False)` leaves a column of the index's name.
        names = [UNNAMED] if index.name is None else [str(index.name), UNNAMED]
        return next((IndexColumn(name, index) for name in names if name not in reader.schema.names), None)

    return [column(reader, index) for reader, index in zip(readers, indexes, strict=True)]


def _only_count_rows(indexes: Sequence[RangeIndex], first_row: int) -> bool:
    """Return whether each unnamed index counts from 0, or on from the file before, as slices of one frame do."""
    stop = first_row
    for index in indexes:
        if index.name is None and index.labels:
            if index.labels.step != 1 or index.labels.start not in (0, stop):
                return False
            stop = index.labels.stop
    return True


def without_range(schema: pa.Schema) -> pa.Schema:
    """Forget a range that does not fit its file, as in each partition of a frame. It could fit the output by chance."""
    is_range = any(isinstance(entry, dict) for entry in _index_entries(schema))
    return _described(schema, []) if is_range else schema


def _described(schema: pa.Schema, index: list[dict[str, Any]]) -> pa.Schema:
    import json

    entry = json.loads(schema.metadata[KEY])
    entry["index_columns"] = [column["field_name"] for column in index]
    if isinstance(entry.get("columns"), list):
        entry["columns"] += index
    return schema.with_metadata({**schema.metadata, KEY: json.dumps(entry).encode()})
