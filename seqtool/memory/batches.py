"""A run's rows in batches of a fixed size, for a training loop."""

import contextlib
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, Array, Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.engine.runner import Runner
from seqtool.errors import UsageError
from seqtool.memory.call import FOR_OUTPUT_FILES, without_nulls
from seqtool.memory.frameworks import Place
from seqtool.memory.ragged import ragged_of
from seqtool.run_options import RunOptions
from seqtool.verbs.base import Verb


class _Ready(NamedTuple):
    """A chunk's column, ready to be cut: an Arrow array, or values on the device with their offsets on the host."""

    values: Array
    offsets: HostArray | None = None


# A chunk's columns, and the rows of it that a batch takes.
_Part = tuple[dict[str, _Ready], int, int]


def batches(
    verbs: Sequence[Verb], paths: Sequence[str], rows: int, options: RunOptions
) -> Generator[dict[str, Any], None, None]:
    if flags := options.given(*FOR_OUTPUT_FILES, "max_dropped"):
        raise UsageError(f"{flags[0]} is for a run that writes files", hint="Use Chain.run.")
    return _batches(verbs, paths, rows, options)


def _batches(
    verbs: Sequence[Verb], paths: Sequence[str], rows: int, options: RunOptions
) -> Generator[dict[str, Any], None, None]:
    with Runner(options) as runner, runner.open(verbs, paths) as source:
        plan = runner.surveyed(verbs, source)
        name, _, index = runner.device().name.partition(":")
        place = Place(gpu=int(index) if name == "cuda" else None)
        parts: list[_Part] = []
        missing = rows
        with contextlib.closing(runner.stream(plan, source, to_host=False)) as chunks:
            for chunk in chunks:
                with place.working():
                    columns = {
                        name: _ready(name, column, chunk, place.device) for name, column in chunk.columns.items()
                    }
                start = 0
                while start < chunk.rows:
                    stop = min(chunk.rows, start + missing)
                    parts.append((columns, start, stop))
                    start, missing = stop, missing - (stop - start)
                    if not missing:
                        batch = _batch(
                            parts, plan.schema.types, place, is_last_use=len(parts) > 1 or stop == chunk.rows
                        )
                        parts, missing = [], rows
                        yield batch
        if parts:
            yield _batch(parts, plan.schema.types, place, is_last_use=True)


def _ready(name: str, column: AnyColumn, chunk: Chunk, device: Device) -> _Ready:
    if not column.type.is_numeric:
        return _Ready(as_arrow(column.map_buffers(device.get) if isinstance(column, Column) else column))
    column = without_nulls(name, as_column(column).map_buffers(device.put), device, chunk.start)
    return _Ready(column.values, None if column.offsets is None else device.get(column.offsets))


def _batch(parts: list[_Part], types: dict[str, ColumnType], place: Place, is_last_use: bool) -> dict[str, Any]:
    """A batch is a copy made on the caller's stream, so a chunk's memory can be used again whatever the caller does."""
    with place.working():
        batch = {
            name: _joined([(it[name], start, stop) for it, start, stop in parts], kind, place)
            for name, kind in types.items()
        }
        if is_last_use:
            place.device.wait()
    return batch


def _joined(parts: list[tuple[_Ready, int, int]], kind: ColumnType, place: Place) -> Any:
    if not kind.is_numeric:
        return pa.concat_arrays([it.values.slice(start, stop - start) for it, start, stop in parts])
    pieces = [
        it.values[a:b] if it.offsets is None else it.values[int(it.offsets[a]) : int(it.offsets[b])]
        for it, a, b in parts
    ]
    values = np.concatenate(pieces) if place.gpu is None else _concatenate_on_gpu(pieces, place.device)
    if kind.length is not None:
        return values.reshape(sum(stop - start for _, start, stop in parts), kind.length, *kind.cell_shape)
    if not kind.is_sequence:
        return values
    lengths = [np.diff(it.offsets[start : stop + 1]) for it, start, stop in parts if it.offsets is not None]
    return ragged_of(Column(kind, values, place.device.put(np.cumsum(np.concatenate([[0], *lengths])))), place)


def _concatenate_on_gpu(pieces: list[Array], gpu: Device) -> Array:
    joined, at = gpu.empty((sum(map(len, pieces)), *pieces[0].shape[1:]), pieces[0].dtype), 0
    for piece in pieces:
        if piece.size:
            (joined.data + at).copy_from_device_async(piece.data, piece.nbytes)
        at += piece.nbytes
    return joined
