"""Gives the columns that no step has changed their input's Arrow types back: the inverse of `arrow_layouts`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.arrow_layouts import plain_type
from seqtool.data.arrow_metadata import CATEGORIES_KEY, written_field
from seqtool.data.arrow_nesting import inner_fields, inner_paths, with_inner_fields
from seqtool.data.chunk import Chunk
from seqtool.data.to_arrow import arrow_schema, record_batch
from seqtool.data.types import Schema
from seqtool.errors import DataError

if TYPE_CHECKING:
    from seqtool.data.categories import Categories

# The categories of a column's dictionaries, by path.
Known: TypeAlias = "dict[str, Categories]"


class Limits(NamedTuple):
    """What a format's readers can take. Anything else is written in its plain type."""

    extensions: tuple[str, ...] = ("",)  # how their names may begin
    holds_categories: "Callable[[Categories], bool]" = lambda _: True
    # Whether each batch's dictionary must begin with the one before. The batches must then be restored in order.
    has_one_dictionary: bool = False


class SourceTypes:
    """The schema that a table is written with, and its arrays in that schema."""

    def __init__(self, schema: Schema, limits: Limits | None = None) -> None:
        self._limits = limits or Limits()
        self.plain = arrow_schema(schema)
        self._categories = {name: _noted_categories(field) for name, field in schema.untouched.items()}
        fields = []
        for plain in self.plain:
            source = schema.untouched.get(plain.name, plain)
            field = self._field(source, plain.type, self._categories.get(plain.name, {}), "")
            fields.append(field.with_nullable(plain.nullable))
        self.schema = pa.schema(fields, self.plain.metadata)
        # Names and metadata of list items are the schema's business, and equal types may differ in them.
        self._changed = {field.name: field for field, plain in zip(fields, self.plain, strict=True) if field != plain}

    def batch(self, chunk: Chunk) -> pa.RecordBatch:
        return self.restored(record_batch(chunk, self.plain))

    def restored(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Convert a batch from the `plain` schema to the written one."""
        if not batch.num_columns:
            return batch
        arrays = [self.arrays(name, [array])[0] for name, array in zip(self.plain.names, batch.columns, strict=True)]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def arrays(self, name: str, parts: list[pa.Array]) -> list[pa.Array]:
        """Restore consecutive parts of a column from its plain type.

        Those that are to share a dictionary are joined.
        """
        if name not in self._changed:
            return parts
        known = self._categories.get(name, {})
        if known and len(parts) > 1:
            parts = [pa.concat_arrays(parts)]
        try:
            return [self._array(part, self._changed[name].type, known, "") for part in parts]
        except DataError as error:
            error.column = name
            raise

    def _field(self, source: pa.Field, plain: pa.DataType, known: Known, path: str) -> pa.Field:
        return written_field(source, self._type(source.type, plain, known, path), self._limits.extensions)

    def _type(self, source: pa.DataType, plain: pa.DataType, known: Known, path: str) -> pa.DataType:
        if isinstance(source, pa.DictionaryType | pa.RunEndEncodedType):
            source = source.value_type
        own = known.get(path)
        if own is not None and own.values.type == plain and self._limits.holds_categories(own):
            return pa.dictionary(own.index_type, plain, own.is_ordered)
        if plain_type(source) != plain:
            return plain
        if isinstance(source, pa.BaseExtensionType):
            storage = source.storage_type
            is_whole = source.extension_name.startswith(self._limits.extensions)
            return source if is_whole and self._type(storage, plain_type(storage), {}, path) == storage else plain
        if not inner_fields(plain):
            return source
        inner = zip(inner_fields(source), inner_fields(plain), inner_paths(plain, path), strict=True)
        fields = [self._field(field, item.type, known, item_path) for field, item, item_path in inner]
        return with_inner_fields(plain if buffers.is_list_view(source) else source, fields)

    def _array(self, array: pa.Array, target: pa.DataType, known: Known, path: str) -> pa.Array:
        if array.type == target:
            return array
        if isinstance(target, pa.DictionaryType):
            values, indices = known[path].encode(array)
            if self._limits.has_one_dictionary:
                known[path] = known[path]._replace(values=values)
            return pa.DictionaryArray.from_arrays(indices, values, ordered=target.ordered, safe=False)
        if isinstance(target, pa.BaseExtensionType):
            if isinstance(target, pa.FixedShapeTensorType) and target.shape:
                array = _flat_tensors(array, target)
            return target.wrap_array(self._array(array, target.storage_type, {}, path))
        if not inner_fields(target):
            return array.cast(target)

        def restored(parts: list[pa.Array]) -> list[pa.Array]:
            inner = zip(parts, inner_fields(target), inner_paths(target, path), strict=True)
            return [self._array(_filled(part, field), field.type, known, at) for part, field, at in inner]

        nulls = buffers.null_mask(array)
        if isinstance(target, pa.StructType):
            fields = restored(buffers.struct_fields(array))
            return buffers.struct_array(target, len(array), fields, nulls)
        items = buffers.spanned_items(array)
        if buffers.is_fixed_list(target):
            return pa.Array.from_buffers(target, len(array), [buffers.validity(nulls)], children=restored([items]))
        if isinstance(target, pa.MapType):
            items = buffers.struct_array(target.field(0).type, len(items), restored(buffers.struct_fields(items)))
        else:
            (items,) = restored([items])
        offsets = buffers.stored_offsets(array)
        return buffers.list_array(target, offsets - offsets[0], items, nulls)


def _noted_categories(field: pa.Field) -> Known:
    if CATEGORIES_KEY not in (field.metadata or {}):
        return {}
    from seqtool.data.categories import noted_in

    return noted_in(field)


def _filled(array: pa.Array, field: pa.Field) -> pa.Array:
    """Fill the nulls of a field that is not nullable. A null parent leaves them, and writers refuse them."""
    if field.nullable or not array.null_count:
        return array
    nulls = buffers.null_mask(array)
    assert nulls is not None
    if not nulls.all():
        return buffers.take(array, np.where(nulls, nulls.argmin(), np.arange(len(array))))
    blank = pa.nulls(len(array), array.type)
    own = [None, *blank.buffers()[1 : array.type.num_buffers]]
    if isinstance(array.type, pa.StructType):
        children = blank.flatten()
    else:
        children = [blank.values] if inner_fields(array.type) else None
    return pa.Array.from_buffers(array.type, len(array), own, children=children)


def _flat_tensors(array: pa.Array, kind: pa.FixedShapeTensorType) -> pa.Array:
    """Return nested fixed-size lists as one list a row, in the order in which the tensor type stores its axes."""
    items, shape = array, [len(array)]
    for _ in kind.shape:
        shape.append(items.type.list_size)
        items = buffers.spanned_items(items)
    if kind.permutation and kind.permutation != sorted(kind.permutation):
        logical = np.arange(len(items)).reshape(shape)
        items = buffers.take(items, logical.transpose(0, *(np.argsort(kind.permutation) + 1)))
    return buffers.fixed_list_array(kind.storage_type.list_size, len(array), items, buffers.null_mask(array))
