"""Sums of the cells at the start and at the end of all rows."""

from seqtool.compute import tuning
from seqtool.compute.exact_sums import sum_words
from seqtool.compute.layout import Status, blocks_for, template, type_name
from seqtool.data.column import Array, Column
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST, Cpu
from seqtool.devices.gpu import THREADS, Gpu

# A GPU looks at every end cell that a row should have. With more of them missing in each row, the CPU takes the chunk.
MOST_MISSING = 8


def sum_ends(device: Device, column: Column, before: int, after: int) -> tuple[Array, Status]:
    """Return the exact sums of the starts, and then of the ends. The status gets the lowest row that is too short."""
    if column.rows * (before + after - MOST_MISSING) > len(column.values):
        device, column = HOST, column.map_buffers(device.get)
    elements, element = column.type.cell_elements, type_name(column.values.dtype)
    # The sums are zeroed together with the status.
    status = Status(device, 1, scratch=2 * elements * sum_words(column.values.dtype))
    sums = status.scratch
    if column.rows * (before + after) == 0:
        return sums, status
    null_rows = None if column.null_rows is None else device.put(column.null_rows)
    rows = (column.rows, column.offsets, null_rows, column.values, column.nulls)
    arguments = (*rows, elements, before, after, sums, status.address(0))
    if isinstance(device, Cpu):
        device.call(f"SumEnds<{element}>", *arguments)
    elif isinstance(device, Gpu):
        # A block takes so many of a cell's elements.
        columns = min(elements or 1, tuning.END_SUM_COLUMNS)
        across = blocks_for(elements or 1, columns)
        cells_each = THREADS // columns * tuning.END_SUM_BATCH
        count = min(blocks_for(column.rows * (before + after), cells_each), blocks_for(tuning.END_SUM_BLOCKS, across))
        kernel = template("SumEnds", element, elements, column.nulls is not None, columns, tuning.END_SUM_BATCH)
        device.launch(kernel, count * across, *arguments, count)
    return sums, status
