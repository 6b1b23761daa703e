"""Sorts rows to their outputs by the column `split`."""

import unicodedata
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from seqtool.compute.columns import take_rows
from seqtool.data import arrow_buffers as buffers
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, ArrowColumn, Column, HostArray
from seqtool.data.to_arrow import as_arrow
from seqtool.datasets.output_layout import file_name
from seqtool.devices.cpu import HOST
from seqtool.errors import DataError
from seqtool.formats.huggingface import SIDE_FILES
from seqtool.options.run import SPLIT

# Each split has open files and gathered rows.
MAX_SPLITS = 256
MAX_NAME_BYTES = 200


def by_split(chunk: Chunk) -> list[tuple[str, Chunk]]:
    """Return each split's rows without that column, in the order of their first rows."""
    values = as_arrow(chunk.columns[SPLIT])
    if (nulls := buffers.null_mask(values)) is not None and nulls.any():
        hint = (
            f"If the column is the input's, name such rows with --null-fill {SPLIT}=NAME. "
            f"To drop them, add: then filter --where '{SPLIT} is not null'"
        )
        raise _fault(chunk, int(nulls.argmax()), "the split is null, so the row has no output", hint)
    encoded = values.dictionary_encode()
    # One more than the limit is enough for the error.
    names = [str(value) for value in encoded.dictionary[: MAX_SPLITS + 1].to_pylist()]
    rest = chunk.only([name for name in chunk.columns if name != SPLIT])
    if len(names) == 1:
        return [(names[0], rest)]
    indices = buffers.flat_values(encoded.indices, np.int32)
    order = np.argsort(indices, kind="stable")
    groups = np.split(order, np.bincount(indices).cumsum()[: len(names)])
    takers = {name: _taker(column) for name, column in rest.columns.items()}
    return [
        (split, Chunk({name: take(rows) for name, take in takers.items()}, len(rows), chunk.origin.take(rows)))
        for split, rows in zip(names, groups, strict=False)
    ]


def _taker(column: AnyColumn) -> Callable[[HostArray], AnyColumn]:
    """Return the function that picks a column's rows. Our copy takes a row at a time, and Arrow's a cell."""
    if isinstance(column, Column) and column.type.is_sequence and not column.type.is_dictionary:
        return partial(take_rows, HOST, column)
    array = buffers.safe_to_take(as_arrow(column))
    return lambda rows: ArrowColumn(column.type, array.take(buffers.flat_array(pa.int64(), rows)))


class SplitNames:
    """Give each split a name for its files that no other has."""

    def __init__(self, is_dataset_dict: bool) -> None:
        self._is_dataset_dict = is_dataset_dict
        self._taken: dict[str, str] = {}

    def add(self, split: str, chunk: Chunk) -> str:
        """Return the name of a new split, whose first rows are `chunk`."""
        name = file_name(split)
        if name.startswith("_") and not self._is_dataset_dict:
            # Spark and Arrow would pass over the file.
            name = f"%5F{name[1:]}"
        way_out = f"Write one table, with {SPLIT} as a column."
        if self._is_dataset_dict:
            way_out = f"Write one dataset with --drop {SPLIT}, or write Parquet."
        if len(self._taken) == MAX_SPLITS:
            raise _fault(chunk, 0, f"there are more than {MAX_SPLITS} splits", way_out)
        if len(name.encode()) > MAX_NAME_BYTES:
            raise _fault(chunk, 0, f"the split {split[:40]!r}... is too long for a file's name", way_out)
        if self._is_dataset_dict and (name != split or name in SIDE_FILES):
            hint = "Put {split} in -o, for a dataset each."
            raise _fault(chunk, 0, f"a DatasetDict cannot have a folder for the split {split!r}", hint)
        other = self._taken.setdefault(unicodedata.normalize("NFD", name).casefold(), split)
        if other != split:
            raise _fault(chunk, 0, f"the splits {other!r} and {split!r} are one name on some file systems", way_out)
        return name


def _fault(chunk: Chunk, row: int, cause: str, hint: str) -> DataError:
    return DataError(cause, hint=hint, column=SPLIT, **chunk.origin.place(row, SPLIT))
