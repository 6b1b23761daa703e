"""The types of JSON values, and the type that holds those of two."""

from functools import reduce
from typing import Any

import pyarrow as pa

NUMBERS = (pa.int64(), pa.uint64(), pa.float64())  # from narrow to wide


def type_of(value: Any) -> pa.DataType:
    if isinstance(value, dict):
        return pa.struct([(key, type_of(item)) for key, item in value.items()])
    if isinstance(value, list):
        return pa.list_(reduce(widened, dict.fromkeys(map(type_of, value)), pa.null()))
    if type(value) is int:
        return pa.int64() if value < 2**63 else pa.uint64()
    return {bool: pa.bool_(), float: pa.float64(), str: pa.string()}.get(type(value), pa.null())


def widened(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Where no type holds both the first stays, and reading the value that differs is an error that names its row."""
    if isinstance(first, pa.StructType) and isinstance(second, pa.StructType):
        fields = {field.name: field.type for field in first}
        for field in second:
            fields[field.name] = widened(fields.get(field.name, pa.null()), field.type)
        return pa.struct(fields)
    if isinstance(first, pa.ListType) and isinstance(second, pa.ListType):
        return pa.list_(widened(first.value_type, second.value_type))
    if first in NUMBERS and second in NUMBERS:
        return max(first, second, key=NUMBERS.index)
    return second if pa.types.is_null(first) else first


def as_written(kind: pa.DataType) -> pa.DataType:
    """pyarrow takes text that looks like a date for one. Here text stays text."""
    if isinstance(kind, pa.StructType):
        return pa.struct([(field.name, as_written(field.type)) for field in kind])
    if isinstance(kind, pa.ListType):
        return pa.list_(as_written(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind
