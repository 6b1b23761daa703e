"""A struct's fields as columns of their own, and back."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers
from seqtool.data.arrow_layouts import conform, split_list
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


def holds_structs(kind: pa.DataType) -> bool:
    """Return whether the type is a struct, or lists of them."""
    return holds_structs(arrow_buffers.item_type(kind)) if arrow_buffers.is_any_list(kind) else pa.types.is_struct(kind)


def struct_fields(whole: pa.DataType) -> Iterator[tuple[list[str], pa.DataType]]:
    """Yield the path and the `field_type` of each field, at any depth."""
    if arrow_buffers.is_any_list(whole):
        yield from ((keys, _list_like(whole, kind)) for keys, kind in struct_fields(arrow_buffers.item_type(whole)))
    for field in whole if pa.types.is_struct(whole) else ():
        yield [field.name], field.type
        yield from (([field.name, *keys], kind) for keys, kind in struct_fields(field.type))


def crosses_list(whole: pa.DataType, keys: list[str]) -> bool:
    """Return whether a path leads through a list of structs."""
    return any(arrow_buffers.is_any_list(field_type(whole, keys[:depth])) for depth in range(len(keys)))


def with_field_type(whole: pa.DataType, keys: list[str], new: pa.DataType | None) -> pa.DataType | None:
    """Return the type with another `field_type` at a path, or with None without that field.

    A field that is not there is added. A struct that loses its last field is None.
    """
    if not keys:
        return new
    if arrow_buffers.is_any_list(whole):
        is_list = new is not None and arrow_buffers.is_any_list(new)
        item = with_field_type(arrow_buffers.item_type(whole), keys, arrow_buffers.item_type(new) if is_list else new)
        return None if item is None else _list_like(whole, item)
    fields = [(field.name, field.type) for field in whole] + ([] if keys[0] in whole.names else [(keys[0], None)])
    fields = [(name, with_field_type(kind, keys[1:], new) if name == keys[0] else kind) for name, kind in fields]
    fields = [(name, kind) for name, kind in fields if kind is not None]
    return pa.struct(fields) if fields else None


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
        parent, new = arrow_on_host(context, self.parent), arrow_on_host(context, self.name)
        try:
            whole = _with_field(parent, self.keys, new, self.revives)
        except _Misfit as misfit:
            row, mine, theirs = misfit.args
            cause = f"the row has {mine} cells, but {theirs} in {self.parent!r}"
            hint = (
                "A field has a value for each of its structs. For other lengths, give the result a name without a dot."
            )
            raise context.error(self.step, row, self.name, cause, hint) from None
        context[self.parent] = arrow_column(whole, self.writes[self.parent])


class Project(ChunkStage):
    """Leaves out the fields that a struct's new type lacks."""

    def __init__(self, step: Step, name: str, kind: ColumnType) -> None:
        super().__init__(step, [name], {name: kind})
        self.name = name

    def push_projection(self, needed: list[str]) -> list[str] | None:
        return super().push_projection(needed) if self.name in needed else None

    def describe(self) -> str:
        return f"leave fields of {self.name!r} out"

    def run(self, context: ChunkContext) -> None:
        context[self.name] = arrow_column(arrow_on_host(context, self.name), self.writes[self.name])


class ZipFields(ChunkStage):
    """Makes a list of structs anew, from all its fields."""

    def __init__(self, step: Step, parent: str, names: Sequence[str], kind: ColumnType) -> None:
        super().__init__(step, names, {parent: kind})
        self.parent, self.kind = parent, kind

    def push_projection(self, needed: list[str]) -> list[str] | None:
        return super().push_projection(needed) if self.parent in needed else None

    def describe(self) -> str:
        return f"make {self.parent!r} of its fields"

    def run(self, context: ChunkContext) -> None:
        arrays, struct = [arrow_on_host(context, name) for name in self.reads], self.kind.element
        if not self.kind.is_sequence:
            context[self.parent] = arrow_column(arrow_buffers.struct_array(struct, context.rows, arrays), self.kind)
            return
        context.require_aligned(self.step, self.reads, "The fields of a list of structs need equal lengths.")
        offsets, fields = zip(*map(split_list, arrays, arrow_buffers.child_types(struct)), strict=True)
        structs = arrow_buffers.struct_array(struct, len(fields[0]), list(fields))
        whole = arrow_buffers.list_array(pa.large_list(struct), offsets[0], structs, arrow_buffers.null_mask(arrays[0]))
        context[self.parent] = arrow_column(whole, self.kind)


class _Misfit(Exception):
    """Has the place of a list whose new field has another length, that length, and the list's."""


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
    if arrow_buffers.is_any_list(array.type):
        return _with_field_in_list(array, keys, new, revives)
    names = array.type.names
    fields = array.flatten() if revives else [array.field(index) for index in range(len(names))]
    if keys[0] not in names:
        names, fields = [*names, keys[0]], [*fields, new]
    at = names.index(keys[0])
    fields[at] = _with_field(fields[at], keys[1:], new, revives)
    kind = pa.struct([(name, field.type) for name, field in zip(names, fields, strict=True)])
    nulls = arrow_buffers.null_mask(array)
    if revives and nulls is not None:
        still = arrow_buffers.null_mask(fields[at])
        nulls = None if still is None else nulls & still
    return arrow_buffers.struct_array(kind, len(array), fields, nulls)


def _with_field_in_list(array: pa.Array, keys: list[str], new: pa.Array, revives: bool) -> pa.Array:
    """Return the lists with a new field in their structs. A value that is no list goes to all of a list's."""
    offsets, structs = split_list(array, arrow_buffers.item_type(array.type))
    lengths = np.diff(offsets)
    if arrow_buffers.is_any_list(new.type):
        own, values = split_list(new, arrow_buffers.item_type(new.type))
        for row in np.flatnonzero(np.diff(own) != lengths)[:1]:
            raise _Misfit(int(row), own[row + 1] - own[row], lengths[row])
    else:
        values = arrow_buffers.take(new, np.repeat(np.arange(len(new)), lengths))
    try:
        structs = _with_field(structs, keys, values, revives)
    except _Misfit as misfit:
        raise _Misfit(int(np.searchsorted(offsets, misfit.args[0], "right")) - 1, *misfit.args[1:]) from None
    lists = arrow_buffers.list_array(pa.large_list(structs.type), offsets, structs, arrow_buffers.null_mask(array))
    return conform(lists, _list_like(array.type, structs.type))
