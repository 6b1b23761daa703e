"""Sequences whose cells are lists of numbers, and which are tensor cells if those lists have one length."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_layouts import split_list
from seqtool.data.column import HostArray
from seqtool.data.types import ColumnType


def inner_axes(kind: ColumnType) -> int:
    """Return how many axes a cell would have as a tensor, or 0 if the column holds no nested lists of numbers."""
    leaf, lists = _leaf(kind.element)
    return len(kind.cell_shape) + lists if lists and ColumnType(leaf).is_computable else 0


def tensor_type(kind: ColumnType, shape: Sequence[int]) -> ColumnType:
    return kind._replace(element=_leaf(kind.element)[0], cell_shape=tuple(shape))


def inner_lengths(array: pa.Array, axes: int) -> Iterator[tuple[HostArray, list[HostArray]]]:
    """Yield for each inner axis its lists' lengths, with -1 for a null one, and the offsets that lead to them."""
    outer: list[HostArray] = []
    for _ in range(axes):
        offsets, array = split_list(array, buffers.item_type(array.type))
        outer = [*outer, offsets]
        lengths, nulls = buffers.list_ranges(array)[1], buffers.null_mask(array)
        yield lengths if nulls is None else np.where(nulls, -1, lengths), outer


def first_misfit(array: pa.Array, shape: Sequence[int]) -> tuple[int, int, int] | None:
    """Return the lowest row with an inner list of another length, that length, and the one that the shape has."""
    misfits = []
    for size, (lengths, outer) in zip(shape, inner_lengths(array, len(shape)), strict=True):
        for at in itertools.islice(np.flatnonzero((lengths != size) & (lengths >= 0)), 1):
            row = at
            for offsets in reversed(outer):
                row = np.searchsorted(offsets, row, "right") - 1
            misfits.append((int(row), int(lengths[at]), size))
    return min(misfits, key=lambda misfit: misfit[0], default=None)


def _leaf(element: pa.DataType) -> tuple[pa.DataType, int]:
    """Return the type inside all lists, and their number."""
    lists = 0
    while buffers.is_any_list(element):
        element, lists = buffers.item_type(element), lists + 1
    return element, lists
