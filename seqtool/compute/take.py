"""Takes rows in any order out of many chunks, each from where it lies."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from seqtool.compute.columns import nulls_or_zeros
from seqtool.compute.join import Span
from seqtool.data import arrow_buffers
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, ArrowColumn, Column, HostArray, offsets_of
from seqtool.data.from_arrow import as_column, row_offsets
from seqtool.data.rows import joined_null_rows
from seqtool.data.sizes import row_bytes
from seqtool.data.to_arrow import as_arrow
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST

# Arrow's offsets count to 2 GiB.
MAX_BLOCK_BYTES = 1 << 30


class RowTaker:
    """An index of some chunks' text and sequences, so that a take costs the same however many chunks there are."""

    def __init__(self, chunks: list[Chunk], device: Device, spare_bytes: int) -> None:
        """Consume the list of chunks, using about `spare_bytes` beyond them and the index.

        A sequence column is worked on by `device` if its cells are there, which must hold for all chunks or none.
        """
        self.row_bytes = np.concatenate([sum(map(row_bytes, chunk.columns.values())) for chunk in chunks])
        parts = {name: [chunk.columns[name] for chunk in chunks] for name in chunks[0].columns}
        self.device = device
        chunks.clear()
        self._columns: dict[str, _Sequences | _Blocks] = {}
        for name in list(parts):
            if parts[name][0].type.is_dictionary:
                self._columns[name] = _Blocks(parts.pop(name), min(spare_bytes, MAX_BLOCK_BYTES))
            else:
                columns = [as_column(column) for column in parts.pop(name)]
                self._columns[name] = _Sequences(columns, device if columns[0].is_on_device else None)

    def take(self, rows: HostArray, host: Device, names: Iterable[str]) -> dict[str, AnyColumn]:
        """Return these rows, which count through the chunks, with their offsets on the host."""
        return {name: self._columns[name].take(rows, host) for name in names}


class _Sequences:
    """Rows of numbers, whose cells stay in their chunks until they are taken."""

    def __init__(self, columns: Sequence[Column], gpu: Device | None) -> None:
        self._type, self._gpu = columns[0].type, gpu
        device = gpu or HOST
        offsets = [row_offsets(column) for column in columns]
        self._lengths = np.concatenate([np.diff(part).astype(np.int32) for part in offsets])
        self._null_rows = joined_null_rows(columns)
        buffers = {"values": [column.values for column in columns]}
        if any(column.nulls is not None for column in columns):
            buffers["nulls"] = [nulls_or_zeros(device, column) for column in columns]
        # For the values and for the nulls: the chunks' buffers as one source, and each row's start in it.
        self._sources: dict[str, tuple[Span, HostArray]] = {}
        for field, parts in buffers.items():
            span = Span.of(device, parts)
            starts = [first + part[:-1] * span.grains for first, part in zip(span.firsts, offsets, strict=True)]
            self._sources[field] = span, np.concatenate(starts)

    def take(self, rows: HostArray, host: Device) -> Column:
        device, lengths = self._gpu or host, self._lengths.take(rows).astype(np.int64)
        offsets, moved = offsets_of(lengths), {}
        for field, (span, all_starts) in self._sources.items():
            starts = all_starts.take(rows)
            layout = (starts, starts + lengths * span.grains, offsets * span.grains)
            source_starts, source_ends, targets = map(device.put, layout)
            moved[field] = span.move(device, source_starts, source_ends, targets, int(offsets[-1]))
        null_rows = None if self._null_rows is None else self._null_rows.take(rows)
        return Column(self._type, moved["values"], offsets, null_rows, moved.get("nulls"))


class _Blocks:
    """Text, structs and the like, joined into a few Arrow arrays."""

    def __init__(self, columns: list[AnyColumn], block_bytes: int) -> None:
        self._type = columns[0].type
        self._blocks: list[pa.Array] = []
        columns.reverse()
        while columns:
            # Each part is freed once its block is made.
            parts = [as_arrow(columns.pop())]
            size = parts[0].nbytes
            while columns and size + columns[-1].nbytes <= block_bytes:
                parts.append(as_arrow(columns.pop()))
                size += parts[-1].nbytes
            self._blocks.append(pa.concat_arrays([*parts, parts[0].slice(0, 0)]))
        self._first_rows = offsets_of(np.array([len(block) for block in self._blocks]))

    def take(self, rows: HostArray, host: Device) -> ArrowColumn:
        if len(self._blocks) == 1:
            return ArrowColumn(self._type, _take(self._blocks[0], rows))
        order = np.argsort(rows)
        rising = rows[order]
        groups = np.split(rising, np.searchsorted(rising, self._first_rows[1:-1]))
        parts = [
            _take(block, group - first)
            for block, group, first in zip(self._blocks, groups, self._first_rows, strict=False)
            if len(group)
        ]
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return ArrowColumn(self._type, _take(pa.concat_arrays(parts), places))


def _take(array: pa.Array, rows: HostArray) -> pa.Array:
    """Take from an array that is no slice, and so needs no `safe_to_take`, which would copy it each time."""
    return array.take(arrow_buffers.flat_array(pa.int64(), rows))
