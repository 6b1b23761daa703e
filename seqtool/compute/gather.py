"""Cells by their positions in a row."""

from typing import NamedTuple

from seqtool._native import ALL_IN_ROW_0, BY_OFFSETS, EQUAL_SHARES
from seqtool.compute import tuning
from seqtool.compute.layout import Rows, Status, blocks_for, cell_bytes, integer_kind, template, unit_of
from seqtool.compute.row_index import NO_ROW_INDEX, make_row_index
from seqtool.data.column import Array, HostArray
from seqtool.devices.base import Device
from seqtool.devices.cpu import Cpu
from seqtool.devices.gpu import THREADS, Gpu


class Entries(NamedTuple):
    """The indices, of which `rows` deals `total` to the source's rows. With `is_shared` each row takes them all."""

    indices: Array
    rows: Rows
    total: int
    nulls: Array | None = None
    is_shared: bool = False
    wraps: bool = False


def gather(device: Device, entries: Entries, source: Rows, values: Array, fill: HostArray, status: Status) -> Array:
    """Return a cell for each entry, and `fill` for a null one.

    The status gets the lowest entry that is out of range.
    """
    out = device.empty((entries.total, *values.shape[1:]), values.dtype)
    if entries.total == 0:
        return out
    row_index: tuple[Array, Array] = NO_ROW_INDEX
    form = ALL_IN_ROW_0 if source.rows == 1 and source.offsets is None else EQUAL_SHARES
    if entries.rows.offsets is not None:
        form, row_index = BY_OFFSETS, make_row_index(device, entries.rows.offsets, entries.total)
    kind, size = integer_kind(entries.indices.dtype), cell_bytes(values)
    indexing = (entries.indices, kind, int(entries.is_shared), entries.nulls, int(entries.wraps))
    cells = (*source.words(device), values, device.constant(fill), size, out)
    arguments = (entries.total, form, entries.rows.width, *row_index, *indexing, *cells, status.address(0))
    if isinstance(device, Cpu):
        device.call("Gather", *arguments)
    elif isinstance(device, Gpu):
        unit = unit_of(size, device.address(values))
        batch = max(1, tuning.GATHER_LOADS_IN_FLIGHT[unit] * unit // 16)
        kernel = template("Gather", form, kind, entries.is_shared, unit, size // unit, batch)
        device.launch(kernel, blocks_for(out.nbytes, 16 * THREADS * batch), *arguments)
    return out
