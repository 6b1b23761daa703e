"""The categories of a dictionary column. Steps see its plain values, so the categories wait in its field's metadata."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_layouts import conform, plain_type
from seqtool.data.arrow_metadata import CATEGORIES_KEY
from seqtool.data.arrow_nesting import leaf_arrays, leaf_types
from seqtool.errors import DataError

# Unordered dictionaries that differ are joined up to this size. Past it they are an encoding, not a list of categories.
MOST_JOINED_BYTES = 1 << 20
# Nor is a single one of more than this.
MOST_BYTES = 32 << 20


class Categories(NamedTuple):
    values: pa.Array  # distinct, in order, of a plain type
    index_type: pa.DataType
    is_ordered: bool
    is_complete: bool = True  # whether every dictionary of the input was seen

    @classmethod
    def none(cls, kind: pa.DictionaryType) -> "Categories":
        return cls(pa.nulls(0, plain_type(kind.value_type)), kind.index_type, kind.ordered)

    def joined(self, array: pa.DictionaryArray) -> "Categories":
        """Add the categories of another part of the column. Raise DataError if the two orders contradict each other."""
        array.dictionary.validate(full=True)
        others = conform(array.dictionary, self.values.type)
        if others.equals(self.values):
            return self
        if not self.is_ordered and others.nbytes > MOST_BYTES:
            return self._replace(values=self.values[:0], is_complete=False)
        values, indices = _extended(self.values, others)
        if self.is_ordered:
            return self._replace(values=_in_both_orders(values, len(self.values), indices))
        if values.nbytes > max(MOST_JOINED_BYTES, 2 * others.nbytes) and len(values) > len(self.values):
            return self._replace(values=self.values[:0], is_complete=False)
        return self._replace(values=values)

    def encode(self, array: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Return the dictionary and the indices of plain values.

        Values that are no category yet are added at the end.
        """
        values, indices = _extended(self.values, array)
        if len(values) > len(self.values) and self.is_ordered and not self.is_complete:
            cause = f"{values[len(self.values)].as_py()!r} has no place in the order of the categories"
            raise DataError(cause, hint="Give all parts of the input the same categories, or --drop the column.")
        if len(values) > _capacity(self.index_type):
            cause = f"there are more categories than indices of {self.index_type} can count"
            raise DataError(cause, hint="Save the input with wider indices, or --drop the column.")
        return values, indices.cast(self.index_type)

    def with_room(self) -> "Categories":
        """Widen the indices so that they can count the categories, and any that may still come."""
        may_grow = not (self.is_complete or self.is_ordered)
        needed = _capacity(pa.int32()) if may_grow else len(self.values)
        kinds = (self.index_type, pa.int16(), pa.int32(), pa.int64())
        return self._replace(index_type=next(kind for kind in kinds if _capacity(kind) >= needed))


def dictionary_types(kind: pa.DataType) -> dict[str, pa.DictionaryType]:
    """Return the dictionaries in a type whose categories can be kept, by path."""
    found = {path: leaf for path, leaf in leaf_types(kind) if isinstance(leaf, pa.DictionaryType)}
    return {path: leaf for path, leaf in found.items() if _is_hashable(plain_type(leaf.value_type))}


def dictionary_arrays(array: pa.Array) -> dict[str, pa.DictionaryArray]:
    paths = dictionary_types(array.type)
    leaves = zip(leaf_types(array.type), leaf_arrays(array), strict=True)
    return {path: leaf for (path, _), leaf in leaves if path in paths}


def with_categories(field: pa.Field, arrays: Iterable[pa.Array]) -> pa.Field:
    """Return the field, noting the categories of the arrays that make up its column."""
    found = {path: Categories.none(kind) for path, kind in dictionary_types(field.type).items()}
    for array in arrays if found else ():
        for path, leaf in dictionary_arrays(array).items():
            if found[path].is_complete:
                found[path] = found[path].joined(leaf)
    return noting(field, found)


def noting(field: pa.Field, found: Mapping[str, Categories]) -> pa.Field:
    """Return the field with these categories in its metadata, as an Arrow stream of no rows."""
    if not found:
        return field
    fields, arrays = [], []
    for path, categories in found.items():
        values, index_type, is_ordered, is_complete = categories.with_room()
        arrays.append(pa.DictionaryArray.from_arrays(pa.nulls(0, index_type), values, ordered=is_ordered))
        fields.append(pa.field(path, arrays[-1].type, metadata={"complete": ""} if is_complete else None))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, pa.schema(fields)) as writer:
        writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields)))
    return field.with_metadata({**(field.metadata or {}), CATEGORIES_KEY: sink.getvalue().to_pybytes()})


def noted_in(field: pa.Field) -> dict[str, Categories]:
    """Read the categories that `noting` has put in a field's metadata."""
    batch = pa.ipc.open_stream(field.metadata[CATEGORIES_KEY]).read_next_batch()
    return {
        inner.name: Categories(array.dictionary, inner.type.index_type, inner.type.ordered, bool(inner.metadata))
        for inner, array in zip(batch.schema, batch.columns, strict=True)
    }


def _extended(known: pa.Array, array: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the known values followed by the array's new ones, and where among them each item of the array is."""
    encoded = pa.concat_arrays([known, array]).dictionary_encode()
    return encoded.dictionary, encoded.indices[len(known) :]


def _in_both_orders(values: pa.Array, known: int, indices: pa.Array) -> pa.Array:
    """Move each value after the first `known` in front of the known one that follows it in `indices`."""
    order = buffers.flat_values(indices.drop_null().unique(), np.int32)
    is_new = order >= known
    if (np.diff(order[~is_new]) < 0).any():
        raise DataError("its categories are in another order than in the rows before")
    following = np.minimum.accumulate(np.minimum(order, known)[::-1])[::-1]
    return buffers.take(values, np.insert(np.arange(known), following[is_new], order[is_new]))


def _capacity(index_type: pa.DataType) -> int:
    return 1 << int(index_type.bit_width - pa.types.is_signed_integer(index_type))


def _is_hashable(kind: pa.DataType) -> bool:
    return not kind.num_fields and kind not in (pa.null(), pa.float16())
