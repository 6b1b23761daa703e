"""Arrays of one shape, joined along a new last axis."""

from collections.abc import Sequence

import numpy as np

from seqtool.compute.layout import template
from seqtool.data.column import Array
from seqtool.devices.base import Device


def stack_values(device: Device, parts: Sequence[Array]) -> Array:
    out = device.empty((*parts[0].shape, len(parts)), parts[0].dtype)
    kernel = template("Interleave", f"u{8 * out.dtype.itemsize}")
    for place, part in enumerate(parts):
        device.for_each(kernel, part.size, part, place, len(parts), out)
    return out


def stack_nulls(device: Device, parts: Sequence[Array | None], depth: int) -> Array | None:
    """Return the stack's nulls, all at this depth, or None if no part has any."""
    given = {place: part for place, part in enumerate(parts) if part is not None}
    if not given:
        return None
    out = device.zeros((*given[min(given)].shape, len(parts)), np.uint8)
    for place, part in given.items():
        device.for_each("InterleaveNulls", part.size, part, depth, place, len(parts), out)
    return out
