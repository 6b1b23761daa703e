"""Brings whatever a chain is called on to named arrays, Raggeds and Arrow columns."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from seqtool.api import row_lists
from seqtool.api.frameworks import may_be_rounded
from seqtool.api.ragged import Ragged
from seqtool.errors import SeqtoolError

LONE_COLUMN = "values"


class Inputs(NamedTuple):
    columns: Mapping[str, Any]
    is_named: bool
    # For each column that came as a nested tensor: its offsets, if the Ragged has the same.
    nested: Mapping[str, Any]

    @classmethod
    def of(cls, data: Any) -> "Inputs":
        if isinstance(data, Ragged | np.ndarray):
            return cls({LONE_COLUMN: data}, False, {})
        is_list = isinstance(data, list | tuple)
        if is_list and data and isinstance(data[0], Mapping):
            given, is_named = row_lists.by_column(data), True
        else:
            is_named = isinstance(data, Mapping)
            given = data if is_named else {LONE_COLUMN: data}
        columns, nested = {}, {}
        for name, column in given.items():
            try:
                if getattr(column, "is_nested", False):
                    columns[name], nested[name] = _of_nested(column)
                else:
                    columns[name] = _of_list(column, is_list) if isinstance(column, list | tuple) else column
            except SeqtoolError as error:
                error.column = name if is_named else None
                raise
        return cls(columns, is_named, nested)


def _of_list(rows: Any, is_batch: bool) -> Any:
    """The rows of a collate function's batch are ragged even where they happen to have one length."""
    if not row_lists.holds_numbers(rows):
        return row_lists.as_arrow_column(rows)
    if not rows or not row_lists.is_sequence(rows[0]):
        return row_lists.joined_scalars(rows)
    if not is_batch and all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        with contextlib.suppress(ValueError, RuntimeError):
            array = np.asarray(rows)
            return rows if may_be_rounded(array) else array
    return Ragged.from_rows(rows)


def _of_nested(tensor: Any) -> tuple[Ragged, Any]:
    is_jagged = hasattr(tensor, "offsets") and tensor._ragged_idx == 1
    if is_jagged and tensor.lengths() is None:
        values, offsets = tensor.values(), tensor.offsets()
        start, stop = int(offsets[0]), int(offsets[-1])
        if (start, stop) == (0, len(values)):
            return Ragged.from_offsets(values, offsets), offsets
        return Ragged.from_offsets(values[start:stop], offsets - start), None
    return Ragged.from_rows(tensor.unbind()), None
