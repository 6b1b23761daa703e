"""Collects from all of an input's files what its columns need in order to be written as they came."""

import itertools
from collections.abc import Iterator, Mapping

import pyarrow as pa

from seqtool.data import categories
from seqtool.data.arrow_metadata import CATEGORIES_KEY
from seqtool.data.arrow_nesting import leaf_types
from seqtool.data.categories import Categories, dictionary_arrays, dictionary_types
from seqtool.data.types import Schema
from seqtool.errors import DataError, SeqtoolError
from seqtool.formats import marks
from seqtool.formats.reader import LEAVE_OUT, Reader
from seqtool.runtime.resources import Resources
from seqtool.storage.source import reading

# Of a column without an order, only so many dictionaries are read before the run. Later categories are added as met.
MOST_UNORDERED_DICTIONARIES = 32
# Field metadata that says what the values mean, such as a geometry's coordinate system or a Polars Enum's categories.
DEFINING_KEYS = (b"ARROW:extension:name", b"ARROW:extension:metadata", b"_PL_ENUM_VALUES2", marks.PARQUET_ANNOTATIONS)

Parts = list[tuple[Reader, pa.Field]]  # a column's field in each file


def keep_source_types(
    schema: Schema, columns: Mapping[str, Parts], resources: Resources | None
) -> dict[str, DataError]:
    """Complete the merged schema's `untouched` fields. Return a fault for each column on which files disagree."""
    faults = {}
    for name, parts in columns.items():
        if name not in schema.untouched:
            continue
        try:
            field = _merged_field(schema.untouched[name], parts)
            schema.untouched[name] = categories.noting(field, _categories(schema, name, parts, resources))
        except _Disagreement as error:
            faults[name] = DataError(error.cause, hint=f"{LEAVE_OUT}.", path=error.path, column=name)
    return faults


class _Disagreement(DataError):
    pass


def _merged_field(merged: pa.Field, parts: Parts) -> pa.Field:
    metadata = dict(merged.metadata or {})
    metadata.pop(CATEGORIES_KEY, None)
    each = [(reader, field.metadata or {}) for reader, field in parts]
    for key in DEFINING_KEYS:
        stated = [(reader, own[key]) for reader, own in each if key in own]
        for reader, value in stated[1:]:
            if value != stated[0][1]:
                cause = f"its type has other parameters here than in {stated[0][0].name} ({key.decode()})"
                raise _Disagreement(cause, path=reader.name)
    dtypes = {own.get(marks.NUMPY_DTYPE) for _, own in each}
    if len(dtypes) > 1:
        from seqtool.formats.arrays.elements import common_dtype

        metadata.pop(marks.NUMPY_DTYPE, None)
        metadata |= common_dtype(dtypes)
    first = parts[0][1].type
    kind = first if all(field.type == first for _, field in parts) else merged.type
    return pa.field(merged.name, kind, merged.nullable, metadata or None)


def _categories(schema: Schema, name: str, parts: Parts, resources: Resources | None) -> dict[str, Categories]:
    """Collect the categories of each dictionary that is ordered in some file, or that all files have."""
    each = [dictionary_types(field.type) for _, field in parts]
    plain = dict(leaf_types(schema.types[name].arrow))
    found: dict[str, Categories] = {}
    for path in dict.fromkeys(path for own in each for path in own):
        kinds = [own[path] for own in each if path in own]
        kinds = [kind for kind in kinds if kind.ordered] or kinds
        is_everywhere = len(kinds) == len(parts)
        if kinds[0].ordered or is_everywhere:
            blank = Categories.none(max(kinds, key=lambda kind: kind.index_type.bit_width))
            values = pa.nulls(0, plain.get(path, blank.values.type))
            found[path] = blank._replace(values=values, is_complete=is_everywhere)
    if not found:
        return found
    if resources is not None:
        return _collected(found, name, parts, resources)
    with Resources(1) as own_resources:
        return _collected(found, name, parts, own_resources)


def _collected(found: dict[str, Categories], name: str, parts: Parts, resources: Resources) -> dict[str, Categories]:
    arrays = _dictionaries(name, parts, resources)
    is_ordered = any(own.is_ordered for own in found.values())
    is_complete = True
    for reader, array in itertools.islice(arrays, None if is_ordered else MOST_UNORDERED_DICTIONARIES):
        if array is None:
            is_complete = False
            continue
        for path, leaf in dictionary_arrays(array).items():
            own = found.get(path)
            if own is not None and (leaf.type.ordered if own.is_ordered else own.is_complete):
                try:
                    with reading(reader.name):
                        found[path] = own.joined(leaf)
                except DataError as error:
                    raise _Disagreement(error.cause, path=reader.name) from None
    if is_complete and next(arrays, None) is None:
        return found
    return {path: own._replace(is_complete=False) for path, own in found.items()}


def _dictionaries(name: str, parts: Parts, resources: Resources) -> Iterator[tuple[Reader, pa.Array | None]]:
    for reader, _ in parts:
        if name in reader.faults or reader.schema.get_field_index(name) < 0:
            continue
        try:
            with reading(reader.name, name):
                for array in reader.dictionaries(name, resources):
                    yield reader, array
        except SeqtoolError:
            if reader.size is None:
                raise
            # A run that gets this far in the file meets the fault itself, after the rows before it.
            yield reader, None
