"""Cuts a batch into parts of a chunk's size, without touching its values. Its offsets are not validated yet."""

from collections.abc import Iterator
from typing import TypeAlias

import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.splitting import TOLERANCE

# Rows, and about how many bytes they have.
BatchSlice: TypeAlias = tuple[pa.RecordBatch, int]


def slices(batch: pa.RecordBatch, rows: int, nbytes: int) -> Iterator[BatchSlice]:
    """The first `rows` rows. Only a part of one row is much larger than `nbytes`."""
    batch.validate()
    size = batch.get_total_buffer_size()
    if size > nbytes and rows:
        yield from _cut(batch[:rows], -(-size * rows // (nbytes * len(batch))), nbytes, size / len(batch))
    elif rows:
        yield batch if rows == len(batch) else batch[:rows], size


def _cut(batch: pa.RecordBatch, count: int, nbytes: int, mean: float) -> Iterator[BatchSlice]:
    for index in range(count := min(count, len(batch))):
        part = batch[len(batch) * index // count : len(batch) * (index + 1) // count]
        measured = sum(map(_measured_bytes, part.columns))
        if measured > nbytes * TOLERANCE and len(part) > 1:
            yield from _cut(part, -(-measured // nbytes), nbytes, mean)
        else:
            yield part, max(measured, int(mean * len(part)))


def dictionary_bytes(array: pa.Array) -> int:
    """A copy of no rows still has the dictionaries."""
    return int(pa.concat_arrays([array[:0]]).get_total_buffer_size())


def _measured_bytes(array: pa.Array) -> int:
    """Rare layouts count for nothing here, so their rows are taken to be of one size."""
    # This checks the first and the last offset, which are all that is followed.
    array.validate()
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _measured_bytes(array.storage)
    if isinstance(kind, pa.StructType):
        return sum(_measured_bytes(array.field(index)) for index in range(len(kind)))
    if buffers.is_any_list(kind) and not buffers.is_list_view(kind):
        return _measured_bytes(buffers.spanned_items(array))
    is_text = kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())
    return int(array.nbytes) if is_text or pa.types.is_primitive(kind) else 0
