"""--source-as: a text column with the input that each row came from."""

import os
from collections.abc import Sequence

import pyarrow as pa

from seqtool.data.types import ColumnType, Schema
from seqtool.datasets.merging import undescribed
from seqtool.datasets.opening import OpenFile
from seqtool.errors import UsageError


def with_source(
    name: str, sources: Sequence[str], schema: Schema, files: Sequence[OpenFile]
) -> tuple[Schema, list[OpenFile]]:
    """Add the column to the schema, and give each file its value, as a partition would."""
    if name in schema.types:
        raise UsageError(f"--source-as adds a column {name!r}, which exists already", hint="Give it another name.")
    schema.types[name], schema.untouched[name] = ColumnType(pa.string()), pa.field(name, pa.string())
    # A path need not be UTF-8, but a text column must.
    values = (os.fsencode(source).decode(errors="replace") for source in sources)
    # After a file that could not be opened there are fewer files than sources.
    marked = [
        file._replace(partition={**file.partition, name: value}) for file, value in zip(files, values, strict=False)
    ]
    return undescribed(schema, [name]), marked
