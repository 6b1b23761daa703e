"""Walks nested Arrow types and arrays."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from seqtool.data import arrow_buffers as buffers


def inner_fields(kind: pa.DataType) -> list[pa.Field]:
    """Return a struct's fields, a list's item, or a map's key and item."""
    if isinstance(kind, pa.MapType):
        return [kind.key_field, kind.item_field]
    if isinstance(kind, pa.StructType) or buffers.is_any_list(kind):
        return [kind.field(index) for index in range(kind.num_fields)]
    return []


def with_inner_fields(kind: pa.DataType, fields: Sequence[pa.Field]) -> pa.DataType:
    """Return a nested type that is no view with these in place of its `inner_fields`."""
    if isinstance(kind, pa.MapType):
        return pa.map_(*fields, keys_sorted=kind.keys_sorted)
    if isinstance(kind, pa.StructType):
        return pa.struct(fields)
    if buffers.is_fixed_list(kind):
        return pa.list_(fields[0], kind.list_size)
    return pa.large_list(fields[0]) if buffers.is_large_list(kind) else pa.list_(fields[0])


def inner_paths(kind: pa.DataType, path: str) -> list[str]:
    """Return a name for each inner field that is the same in every file: writers name a list's item as they like."""
    if isinstance(kind, pa.StructType):
        return [f"{path}.{name!r}" for name in kind.names]
    return [f"{path}[{index}]" for index in range(len(inner_fields(kind)))]


def leaf_types(kind: pa.DataType, path: str = "") -> Iterator[tuple[str, pa.DataType]]:
    """Yield the types that have no inner fields, with their paths."""
    fields = inner_fields(kind)
    if not fields:
        yield path, kind
    for field, inner in zip(fields, inner_paths(kind, path), strict=True):
        yield from leaf_types(field.type, inner)


def leaf_arrays(array: pa.Array) -> Iterator[pa.Array]:
    """Yield the arrays of `leaf_types`. Those inside a list are not cut to its rows."""
    if not inner_fields(array.type):
        yield array
    elif isinstance(array.type, pa.StructType):
        for field in buffers.struct_fields(array):
            yield from leaf_arrays(field)
    else:
        yield from leaf_arrays(array.values)
