"""Widens numbers and times so that the types of two files agree, wherever no value can change."""

import pyarrow as pa

from seqtool.data.arrow_buffers import is_any_list, is_fixed_list, is_large_list, item_type

SIGNED = {8: pa.int8(), 16: pa.int16(), 32: pa.int32(), 64: pa.int64()}
TIME_UNITS = ("s", "ms", "us", "ns")


def widened_to(kind: pa.DataType, other: pa.DataType) -> pa.DataType:
    """Return a plain type with each of its elements wide enough for the same element of `other` too."""
    if is_any_list(kind) and is_any_list(other) and not pa.types.is_map(kind):
        item = widened_to(item_type(kind), item_type(other))
        if is_fixed_list(kind):
            return pa.list_(item, kind.list_size)
        return pa.large_list(item) if is_large_list(kind) else pa.list_(item)
    if isinstance(kind, pa.StructType) and isinstance(other, pa.StructType):
        others = {field.name: field.type for field in other}
        return pa.struct([(field.name, widened_to(field.type, others.get(field.name, field.type))) for field in kind])
    wider = _wider_time(kind, other) if pa.types.is_temporal(kind) else _wider_number(kind, other)
    return kind if wider is None else wider


def _wider_number(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    if not all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in (first, second)):
        return None
    for wide, push_projection in ((first, second), (second, first)):
        if _holds(wide, push_projection):
            return wide
    if pa.types.is_integer(first) and pa.types.is_integer(second):
        return SIGNED.get(2 * max(first.bit_width, second.bit_width))
    return None


def _holds(wide: pa.DataType, push_projection: pa.DataType) -> bool:
    for is_kind in (pa.types.is_floating, pa.types.is_signed_integer, pa.types.is_unsigned_integer):
        if is_kind(wide) and is_kind(push_projection):
            return bool(wide.bit_width >= push_projection.bit_width)
    if pa.types.is_floating(push_projection) or pa.types.is_unsigned_integer(wide):
        return False
    # A signed integer or a float has room for every integer of half its bits.
    return bool(wide.bit_width > push_projection.bit_width)


def _wider_time(kind: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """Return the finer unit. It has a shorter range, and the cast refuses a value outside it."""
    if kind.id != other.id or not (pa.types.is_timestamp(kind) or pa.types.is_duration(kind)):
        return None
    unit = max(kind.unit, other.unit, key=TIME_UNITS.index)
    return pa.timestamp(unit, kind.tz) if pa.types.is_timestamp(kind) else pa.duration(unit)
