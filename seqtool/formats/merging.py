"""One schema for several files, whose writers may have spelled the same types differently."""

from collections.abc import Sequence

import pyarrow as pa

from seqtool.data.arrow_buffers import is_fixed_list
from seqtool.data.arrow_layouts import common_type, plain_type
from seqtool.data.from_arrow import column_type
from seqtool.data.limits import nesting_excess, type_excess
from seqtool.data.types import Schema
from seqtool.errors import DataError
from seqtool.formats.reader import Reader

LEAVE_OUT = "Leave the column out with --drop or --keep"


def merged_schema(readers: Sequence[Reader]) -> tuple[Schema, dict[str, DataError]]:
    """Every file's columns, and for some of them the reason why they cannot be read."""
    fields: dict[str, pa.Field] = {}
    first_seen: dict[str, Reader] = {}
    faults: dict[str, DataError] = {}
    distinct = [reader for index, reader in enumerate(readers) if not index or _differ(readers[index - 1], reader)]
    for reader in distinct:
        faults = {**reader.faults, **_repeated_names(reader), **faults}
        for field in reader.schema:
            first = first_seen.setdefault(field.name, reader)
            known = fields.setdefault(field.name, field)
            if known == field:
                continue
            if (kind := _common(known.type, field.type, first.is_inferred and reader.is_inferred)) is None:
                cause = f"it is {column_type(field.type)} here, but {column_type(known.type)} in {first.name}"
                hint = f"{LEAVE_OUT}, or first bring the files to one type with `cast`."
                faults.setdefault(field.name, DataError(cause, hint=hint, path=reader.name, column=field.name))
            else:
                fields[field.name] = known.with_type(kind).with_nullable(known.nullable or field.nullable)
    for reader in distinct:
        for name in fields.keys() - set(reader.schema.names):
            fields[name] = fields[name].with_nullable(True)
            if not reader.is_inferred:
                cause = f"it is missing here, though {first_seen[name].name} has it"
                faults.setdefault(name, DataError(cause, hint=f"{LEAVE_OUT}.", path=reader.name, column=name))
    types = {name: column_type(field.type) for name, field in fields.items()}
    return Schema(types, dict(readers[0].schema.metadata or {}), fields), faults


def set_aside_excess(reader: Reader) -> None:
    """Makes a fault of each column whose type is past the limits, so that nothing else has to look into it."""
    for index, field in enumerate(reader.schema):
        name = field.name
        if cause := nesting_excess(field.type) or type_excess(column_type(field.type)):
            reader.faults = {
                **reader.faults,
                name: DataError(cause, hint=f"{LEAVE_OUT}.", path=reader.name, column=name),
            }
            reader.schema = reader.schema.set(index, pa.field(name, pa.null()))


def _differ(first: Reader, second: Reader) -> bool:
    return bool(second.faults) or first.is_inferred != second.is_inferred or not first.schema.equals(second.schema)


def _repeated_names(reader: Reader) -> dict[str, DataError]:
    return {
        name: DataError("several columns have this name", hint=f"{LEAVE_OUT}.", path=reader.name, column=name)
        for name in reader.schema.names
        if len(reader.schema.get_all_field_indices(name)) > 1
    }


def _common(first: pa.DataType, second: pa.DataType, inferred: bool) -> pa.DataType | None:
    if inferred:
        from seqtool.formats.jsonl.inference import widened

        return widened(first, second)
    first, second = plain_type(first), plain_type(second)
    if is_fixed_list(first) and is_fixed_list(second) and first.list_size != second.list_size:
        # Batches that were each padded to their own longest row.
        first = pa.list_(first.value_type)
    return common_type(first, second)
