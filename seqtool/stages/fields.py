"""A struct's fields as columns of their own, and back."""

from collections.abc import Iterator

import pyarrow as pa

from seqtool.data import arrow_buffers
from seqtool.data.column import ArrowColumn
from seqtool.data.from_arrow import arrow_column
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step


def field_type(whole: pa.DataType, keys: list[str]) -> pa.DataType | None:
    """Return the type at a path. A path through a list of structs gives a list."""
    if not keys:
        return whole
    if arrow_buffers.is_any_list(whole):
        inner = field_type(arrow_buffers.item_type(whole), keys)
        return None if inner is None else _list_like(whole, inner)
    if pa.types.is_struct(whole) and whole.names.count(keys[0]) == 1:
        return field_type(whole.field(keys[0]).type, keys[1:])
    return None


def struct_fields(whole: pa.DataType) -> Iterator[tuple[list[str], pa.DataType]]:
    """Yield the path and the type of each field, at any depth, that lies in no list."""
    for field in whole if pa.types.is_struct(whole) else ():
        yield [field.name], field.type
        yield from (([field.name, *keys], kind) for keys, kind in struct_fields(field.type))


def with_field_type(whole: pa.DataType, keys: list[str], new: pa.DataType) -> pa.DataType | None:
    """Return the struct with another type at a path, or None where the path leads through a list."""
    if not keys:
        return new
    inner = with_field_type(whole.field(keys[0]).type, keys[1:], new) if pa.types.is_struct(whole) else None
    if inner is None:
        return None
    return pa.struct([(field.name, inner if field.name == keys[0] else field.type) for field in whole])


class ExtractField(ChunkStage):
    """Makes a column of a struct's field."""

    def __init__(self, step: Step, parent: str, keys: list[str], name: str, kind: ColumnType) -> None:
        super().__init__(step, [parent], {name: kind})
        self.parent, self.keys, self.name = parent, keys, name

    def push_projection(self, needed: list[str]) -> list[str] | None:
        return super().push_projection(needed) if self.name in needed else None

    def describe(self) -> str:
        return f"take {self.name!r} out of {self.parent!r}"

    def estimate_bytes(self, rows: int, cells: dict[str, int]) -> int:
        # The engine counts the cells of a field that comes straight from the input.
        cells.setdefault(self.name, cells.get(self.parent, rows))
        return 0

    def run(self, context: ChunkContext) -> None:
        context[self.name] = self.extract(arrow_on_host(context, self.parent))

    def extract(self, parent: pa.Array) -> ArrowColumn:
        return arrow_column(_field(parent, self.keys), self.writes[self.name])


class StoreField(ChunkStage):
    """Puts a column back into the struct that it came from."""

    def __init__(
        self, step: Step, parent: str, keys: list[str], name: str, parent_type: ColumnType, revives: bool = False
    ) -> None:
        """A null struct stays null, unless this `revives` it wherever the field has a value."""
        super().__init__(step, [parent, name], {parent: parent_type})
        self.parent, self.keys, self.name, self.revives = parent, keys, name, revives

    def push_projection(self, needed: list[str]) -> list[str] | None:
        return super().push_projection(needed) if self.parent in needed else None

    def describe(self) -> str:
        return f"put {self.name!r} back into {self.parent!r}"

    def run(self, context: ChunkContext) -> None:
        whole = _with_field(
            arrow_on_host(context, self.parent), self.keys, arrow_on_host(context, self.name), self.revives
        )
        context[self.parent] = arrow_column(whole, self.writes[self.parent])


def arrow_on_host(context: ChunkContext, name: str) -> pa.Array:
    column = context.columns[name]
    return as_arrow(column if isinstance(column, ArrowColumn) else context.on_host(name))


def _list_like(kind: pa.DataType, item: pa.DataType) -> pa.DataType:
    if arrow_buffers.is_fixed_list(kind):
        return pa.list_(item, kind.list_size)
    return pa.large_list(item) if arrow_buffers.is_large_list(kind) else pa.list_(item)


def _field(array: pa.Array, keys: list[str]) -> pa.Array:
    if not keys:
        return array
    nulls = arrow_buffers.null_mask(array)
    if pa.types.is_struct(array.type):
        # Unlike `field`, `flatten` makes a null struct's fields null.
        return _field(array.flatten()[array.type.names.index(keys[0])], keys[1:])
    items = _field(arrow_buffers.spanned_items(array), keys)
    if arrow_buffers.is_fixed_list(array.type):
        return arrow_buffers.fixed_list_array(array.type.list_size, len(array), items, nulls)
    stored = arrow_buffers.stored_offsets(array)
    return arrow_buffers.list_array(_list_like(array.type, items.type), stored - stored[0], items, nulls)


def _with_field(array: pa.Array, keys: list[str], new: pa.Array, revives: bool) -> pa.Array:
    if not keys:
        return new
    names = array.type.names
    fields = array.flatten() if revives else [array.field(index) for index in range(len(names))]
    at = names.index(keys[0])
    fields[at] = _with_field(fields[at], keys[1:], new, revives)
    kind = pa.struct([(name, field.type) for name, field in zip(names, fields, strict=True)])
    nulls = arrow_buffers.null_mask(array)
    if revives and nulls is not None:
        still = arrow_buffers.null_mask(fields[at])
        nulls = None if still is None else nulls & still
    return arrow_buffers.struct_array(kind, len(array), fields, nulls)
