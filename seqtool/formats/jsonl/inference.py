"""The types of JSON values, and the type that holds those of two."""

from typing import Any, TypeAlias

import pyarrow as pa

NULL = pa.null()
NUMBERS = (pa.int64(), pa.uint64(), pa.float64())  # from narrow to wide
SCALARS = {bool: pa.bool_(), float: pa.float64(), str: pa.string()}
# Other files may add this many keys to those that a column has in any one.
MAX_ADDED_KEYS = 4096
# The type of a column to which they add more. It cannot be read.
FREE_FORM = pa.struct([("(free-form keys)", NULL)])

# A type that can grow in place, where Arrow's would be built anew for each key: a dict of shapes for an object, a
# list of one shape for an array, or else an Arrow type.
Shape: TypeAlias = Any


def shape_of_value(value: Any) -> Shape:
    if isinstance(value, dict):
        return {key: shape_of_value(item) for key, item in value.items()}
    if isinstance(value, list):
        if set(map(type, value)) == {int}:
            return [shape_of_value(max(value))]
        shape = NULL
        for item in value:
            shape = merged(shape, shape_of_value(item))
        return [shape]
    if type(value) is int:
        return NUMBERS[0] if value < 2**63 else NUMBERS[1]
    return SCALARS.get(type(value), NULL)


def shape_of_type(kind: pa.DataType) -> Shape:
    """Return a type's shape. Text that pyarrow took for a date stays text."""
    if isinstance(kind, pa.StructType):
        return {field.name: shape_of_type(field.type) for field in kind}
    if isinstance(kind, pa.ListType):
        return [shape_of_type(kind.value_type)]
    if pa.types.is_null(kind):
        return NULL
    return pa.string() if pa.types.is_timestamp(kind) else kind


def arrow_type(shape: Shape) -> pa.DataType:
    if isinstance(shape, dict):
        return pa.struct([(key, arrow_type(item)) for key, item in shape.items()])
    return pa.list_(arrow_type(shape[0])) if isinstance(shape, list) else shape


def key_count(shape: Shape) -> int:
    """Count the keys at all levels."""
    if isinstance(shape, dict):
        return len(shape) + sum(map(key_count, shape.values()))
    return key_count(shape[0]) if isinstance(shape, list) else 0


def merged(first: Shape, second: Shape) -> Shape:
    """Return the shape that holds both, made of their parts.

    Where there is none the first stays, and reading the value that differs is an error that names its row.
    """
    if first is NULL or first is second:
        return second
    if isinstance(first, dict) and isinstance(second, dict):
        for key, item in second.items():
            first[key] = merged(first.get(key, NULL), item)
    elif isinstance(first, list) and isinstance(second, list):
        first[0] = merged(first[0], second[0])
    elif isinstance(first, pa.DataType) and isinstance(second, pa.DataType) and {first, second} <= set(NUMBERS):
        return max(first, second, key=NUMBERS.index)
    return first


def widened(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Return the type that holds a column's values in two files."""
    # With --dtype, a file that has only nulls there knows the items' type, but not that they stand in arrays.
    if first in (NULL, second) or _is_list_of(second, first):
        return second
    if FREE_FORM in (first, second):
        return FREE_FORM
    shapes = shape_of_type(first), shape_of_type(second)
    known, added = map(key_count, shapes)
    both = merged(*shapes)
    return FREE_FORM if key_count(both) > max(known, added + MAX_ADDED_KEYS) else arrow_type(both)


def _is_list_of(kind: pa.DataType, item: pa.DataType) -> bool:
    """Return whether `kind` is a list, at any depth, of `item`."""
    return isinstance(kind, pa.ListType) and (kind.value_type == item or _is_list_of(kind.value_type, item))
