"""Distinct random integers for each row."""

from typing import Any, NamedTuple

import numpy as np

from seqtool._native import SAMPLE_SLOTS
from seqtool.compute.layout import Status, integer_kind, template
from seqtool.data.column import Array, Column
from seqtool.data.from_arrow import row_offsets
from seqtool.devices.base import Device
from seqtool.devices.cpu import Cpu

# For each distinct number that a row draws or excludes. On the CPU all rows use the same.
SCRATCH_BYTES = 8 * SAMPLE_SLOTS


class Draw(NamedTuple):
    """`size` integers of [low, high) for each row."""

    low: int
    high: int
    size: int
    dtype: np.dtype[Any]


def sample(device: Device, draw: Draw, key: int, rows: range, excluded: Column | None, status: Status) -> Array:
    """Return the numbers of these rows, flat. The status gets the lowest row that `excluded` leaves too few."""
    out = device.empty(len(rows) * draw.size, draw.dtype)
    cells = 0 if excluded is None else len(excluded.values)
    shares_scratch = isinstance(device, Cpu)
    if shares_scratch:
        most = draw.size + (0 if excluded is None else int(np.diff(row_offsets(excluded)).max(initial=0)))
        most = min(most, draw.high - draw.low)
    else:
        most = cells + len(out)
    scratch = device.empty(SAMPLE_SLOTS * most, np.uint64)
    exclusion: tuple[Any, ...] = (None, 0, None, None)
    if excluded is not None and cells:
        exclusion = (excluded.values, integer_kind(excluded.values.dtype), excluded.nulls, excluded.offsets)
    numbers = (key, rows.start, draw.low, draw.high - draw.low, draw.size)
    kernel = template("Sample", f"u{8 * draw.dtype.itemsize}")
    device.for_each(kernel, len(rows), *numbers, *exclusion, scratch, int(shares_scratch), out, status.address(0))
    return out
