"""Cuts a batch into parts of a chunk's size, without touching its values. Its offsets are not validated yet."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.chunk import TOLERANCE

# Rows, and about how many bytes they have.
BatchSlice: TypeAlias = tuple[pa.RecordBatch, int]


def slices(batch: pa.RecordBatch, rows: int, nbytes: int) -> Iterator[BatchSlice]:
    """Cut the first `rows` rows into parts of about `nbytes`. Only a part of one row is much larger."""
    batch.validate()
    size = batch.get_total_buffer_size()

    def measure(start: int, stop: int) -> int:
        return sum(map(_measured_bytes, batch[start:stop].columns))

    if size > nbytes and rows:
        for start, stop, measured in cut_rows(0, rows, size * rows // len(batch), nbytes, measure):
            yield batch[start:stop], max(measured, size * (stop - start) // len(batch))
    elif rows:
        yield batch if rows == len(batch) else batch[:rows], size


def cut_rows(
    first: int, rows: int, size: int, nbytes: int, measure: Callable[[int, int], int]
) -> Iterator[tuple[int, int, int]]:
    """Cut rows of `size` bytes evenly, and again where a part is too large. Yield each one's start, stop and size."""
    count = max(1, min(-(-size // nbytes), rows))
    for index in range(count):
        start, stop = first + rows * index // count, first + rows * (index + 1) // count
        measured = measure(start, stop)
        if measured > nbytes * TOLERANCE and stop - start > 1:
            yield from cut_rows(start, stop - start, measured, nbytes, measure)
        else:
            yield start, stop, measured


def dictionary_bytes(array: pa.Array) -> int:
    """Return the size of an array's dictionaries, which a copy of no rows still has."""
    return int(pa.concat_arrays([array[:0]]).get_total_buffer_size())


def _measured_bytes(array: pa.Array) -> int:
    """Return the bytes of an array's values. Rare layouts count as 0, so their rows are taken to be of one size."""
    # This checks the first and the last offset, which are all that is followed.
    array.validate()
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _measured_bytes(array.storage)
    if isinstance(kind, pa.StructType):
        return sum(map(_measured_bytes, buffers.struct_fields(array)))
    if buffers.is_any_list(kind) and not buffers.is_list_view(kind):
        return _measured_bytes(buffers.spanned_items(array))
    return int(array.nbytes) if kind in buffers.TEXTS or pa.types.is_primitive(kind) else 0
