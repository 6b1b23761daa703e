"""What each format's reader provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from seqtool.data.column import Column
from seqtool.data.types import ColumnType
from seqtool.errors import DataError
from seqtool.runtime.resources import Resources


class Batch(NamedTuple):
    """Rows as a reader finds them: sound Arrow arrays in any layout, or columns."""

    columns: Mapping[str, pa.Array | Column]
    rows: int

    @classmethod
    def of_arrow(cls, batch: pa.RecordBatch) -> "Batch":
        return cls(dict(zip(batch.schema.names, batch.columns, strict=True)), batch.num_rows)

    def ready(self) -> list["Batch"]:
        """The `load` of a piece that had to be read in order."""
        return [self]


class Piece(NamedTuple):
    """Consecutive rows that any thread may load, at the same time as other pieces."""

    rows: int
    nbytes: int  # roughly, once loaded
    load: Callable[[], list[Batch]]


class Request(NamedTuple):
    types: Mapping[str, ColumnType]  # the columns to read, with the types that they have across all files
    resources: Resources
    limit: int | None  # rows past this many are not wanted


class Reader(ABC):
    """One file. Making a reader finds the schema; it holds little and leaves no file open, as there may be many."""

    kind: str  # the format's name, for people
    schema: pa.Schema
    rows: int | None = None
    # Why a column of the schema cannot be read. That stops only a run that needs the column.
    faults: Mapping[str, DataError] = {}
    # Whether the types were inferred from text: then a missing column is null, and numbers may widen across files.
    is_inferred = False

    def __init__(self, name: str, size: int | None) -> None:
        self.name = name
        self.size = size

    @abstractmethod
    def pieces(self, request: Request) -> Iterator[Piece]:
        """The file's rows in order. What must be read in order is read here, and the rest in each piece's `load`."""
