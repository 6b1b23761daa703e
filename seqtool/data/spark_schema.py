"""Corrects the schema that Spark stores in Parquet files, without which it cannot tell an interval or an ML vector."""

from typing import Any

import pyarrow as pa

from seqtool.data import arrow_buffers as buffers
from seqtool.data.types import Schema

# What Spark takes each type for in a file without its schema.
SPARK_NAMES = {
    "boolean": [pa.bool_()],
    "byte": [pa.int8()],
    "short": [pa.int16(), pa.uint8()],
    "integer": [pa.int32(), pa.uint16()],
    "long": [pa.int64(), pa.uint32()],
    "decimal(20,0)": [pa.uint64()],
    "float": [pa.float32()],
    "double": [pa.float64()],
    "string": [pa.string(), pa.large_string()],
    "binary": [pa.binary(), pa.large_binary()],
    "date": [pa.date32(), pa.date64()],
}


class _NoSparkType(Exception):
    pass


def corrected(entry: Any, schema: Schema) -> Any:
    """Describe changed and new columns anew. None if one has no Spark type, as the schema must list every column."""
    known = {field["name"]: field for field in entry["fields"] if field["name"] in schema.untouched}
    try:
        fields = [known.get(name) or _field(name, kind.arrow) for name, kind in schema.types.items()]
    except _NoSparkType:
        return None
    return {**entry, "fields": fields}


def _field(name: str, kind: pa.DataType) -> dict[str, Any]:
    return {"name": name, "type": _type(kind), "nullable": True, "metadata": {}}


def _type(kind: pa.DataType) -> Any:
    if buffers.is_any_list(kind):
        return {"type": "array", "elementType": _type(buffers.item_type(kind)), "containsNull": True}
    if isinstance(kind, pa.StructType):
        return {"type": "struct", "fields": [_field(field.name, field.type) for field in kind]}
    if isinstance(kind, pa.MapType):
        key, value = _type(kind.key_type), _type(kind.item_type)
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if isinstance(kind, pa.TimestampType) and kind.unit != "ns":
        return "timestamp" if kind.tz else "timestamp_ntz"
    if isinstance(kind, pa.Decimal128Type):
        return f"decimal({kind.precision},{kind.scale})"
    for name, kinds in SPARK_NAMES.items():
        if kind in kinds:
            return name
    raise _NoSparkType
