"""Plans the way of fields back into their structs, and out of the output."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from seqtool.data.from_arrow import column_type
from seqtool.errors import UsageError, shell_word
from seqtool.plan.planner import Planner
from seqtool.stages.fields import Project, StoreField, ZipFields, crosses_list, with_field_type


def store_fields(planner: Planner) -> None:
    """Put the struct fields that the step has changed back in their structs."""
    written = planner.lineage.get(planner.step.number, {})
    changed = {name: planner.fields[name] for name in written if name in planner.fields}
    for parent in dict.fromkeys(parent for parent, _ in changed.values()):
        own = {name: keys for name, (owner, keys) in changed.items() if owner == parent}
        if not planner.keeps_places and _is_every_field(planner, parent, own):
            _zip(planner, parent)
            continue
        for name, keys in own.items():
            _store(planner, name, parent, keys)
    planner.fields.clear()


def drop_fields(planner: Planner, names: Sequence[str]) -> list[str]:
    """Leave these fields out of their structs. Return the columns that have none left."""
    types: dict[str, pa.DataType | None] = {}
    # The deepest first, since one may lie in another.
    for parent, keys in sorted((planner.fields[name] for name in names), key=lambda field: -len(field[1])):
        whole = types.get(parent, planner.types[parent].arrow)
        types[parent] = None if whole is None else with_field_type(whole, keys, None)
    for parent, kind in types.items():
        if kind is not None:
            planner.add(Project(planner.step, parent, column_type(kind)))
    return [parent for parent, kind in types.items() if kind is None]


def _is_every_field(planner: Planner, parent: str, changed: Mapping[str, list[str]]) -> bool:
    kind = planner.types[parent]
    is_list_of_structs = kind.is_sequence and not kind.cell_shape and pa.types.is_struct(kind.element)
    return is_list_of_structs and sorted(changed.values()) == sorted([key] for key in kind.element.names)


def _zip(planner: Planner, parent: str) -> None:
    keys = planner.types[parent].element.names
    names = [f"{parent}.{key}" for key in keys]
    kinds = [planner.types[name] for name in names]
    # After explode, a row has one struct.
    is_list = all(kind.is_sequence for kind in kinds)
    struct = pa.struct(zip(keys, (kind.arrow.value_type if is_list else kind.arrow for kind in kinds), strict=True))
    whole = kinds[0]._replace(element=struct, cell_shape=()) if is_list else column_type(struct)
    planner.add(ZipFields(planner.step, parent, names, whole), {parent: names}, drops=False)


def _store(planner: Planner, name: str, parent: str, keys: list[str]) -> None:
    whole = planner.types[parent].arrow
    if crosses_list(whole, keys) and not planner.keeps_places:
        cause = "it lies in a list of structs, whose other fields would not follow the change"
        raise UsageError(
            cause, hint=f"Select the structs whole, with -c {shell_word(name.rpartition('.')[0])}", column=name
        )
    changed = column_type(with_field_type(whole, keys, planner.types[name].arrow))
    planner.add(StoreField(planner.step, parent, keys, name, changed), {parent: [parent, name]}, drops=False)
