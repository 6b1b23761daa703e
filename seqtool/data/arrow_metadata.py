"""Other programs describe a table's columns in its metadata. What a run has made untrue of that is taken out."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from seqtool.data.types import Schema

# In a field's metadata: the categories of its dictionaries, which are never written out under this key.
CATEGORIES_KEY = b"seqtool.categories"


def written_field(source: pa.Field, kind: pa.DataType, extensions: tuple[str, ...] = ("",)) -> pa.Field:
    """Return an input's field with this type.

    An extension that its metadata notes stays only if the type does, and if its name begins with one of `extensions`.
    """
    metadata = dict(source.metadata or {})
    metadata.pop(CATEGORIES_KEY, None)
    extension = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
    if source.type != kind or not extension.startswith(extensions):
        metadata = {key: value for key, value in metadata.items() if not key.startswith(b"ARROW:extension:")}
    return pa.field(source.name, kind, source.nullable or pa.types.is_null(kind), metadata or None)


def schema_metadata(schema: Schema) -> dict[bytes, bytes]:
    corrected = {key: _corrected(key, value, schema) for key, value in schema.metadata.items()}
    return {key: value for key, value in corrected.items() if value is not None}


def _corrected(key: bytes, value: bytes, schema: Schema) -> bytes | None:
    if key not in _CORRECTIONS:
        return value
    import json

    try:
        original, corrected = json.loads(value), _CORRECTIONS[key](json.loads(value), schema)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        # In a form that is not known here, it can be neither corrected nor trusted.
        return value if len(_untouched(schema)) == len(schema.types) else None
    if corrected is None:
        return None
    return value if corrected == original else json.dumps(corrected).encode()


def _untouched(schema: Schema) -> list[str]:
    return [name for name in schema.types if name in schema.untouched]


def _huggingface(entry: Any, schema: Schema) -> Any:
    """Drop the changed features, which `datasets` infers, and the fingerprint, which would revive cached results."""
    entry.pop("fingerprint", None)
    features = entry["info"]["features"]
    entry["info"]["features"] = {name: features[name] for name in _untouched(schema) if name in features}
    return entry


def _pandas(entry: Any, schema: Schema) -> Any:
    kept = set(_untouched(schema))
    entry["columns"] = [column for column in entry["columns"] if column.get("field_name", column["name"]) in kept]
    # An index that is no column is a range, which pandas ignores once the number of rows differs.
    entry["index_columns"] = [index for index in entry["index_columns"] if not isinstance(index, str) or index in kept]
    return entry


def _geo(entry: Any, schema: Schema) -> Any:
    """Keep GeoParquet's account of the untouched geometry columns, and of the untouched columns that bound them."""
    kept = set(_untouched(schema))
    entry["columns"] = {name: column for name, column in entry["columns"].items() if name in kept}
    if not entry["columns"]:
        return None
    for column in entry["columns"].values():
        if any(path[0] not in kept for path in column.get("covering", {}).get("bbox", {}).values()):
            del column["covering"]
    if entry["primary_column"] not in entry["columns"]:
        entry["primary_column"] = next(iter(entry["columns"]))
    return entry


def _spark(entry: Any, schema: Schema) -> Any:
    from seqtool.data.spark_schema import corrected

    return corrected(entry, schema)


def _whole_schema(entry: Any, schema: Schema) -> Any:
    """Keep an Avro schema only if all of it is still true, since readers take it for the file's."""
    return entry if [field["name"] for field in entry["fields"]] == _untouched(schema) == list(schema.types) else None


def _awkward(entry: Any, schema: Schema) -> Any:
    return entry if list(entry) == _untouched(schema) == list(schema.types) else None


_CORRECTIONS: dict[bytes, Callable[[Any, Schema], Any]] = {
    b"huggingface": _huggingface,
    b"pandas": _pandas,
    b"geo": _geo,
    b"org.apache.spark.sql.parquet.row.metadata": _spark,
    b"parquet.avro.schema": _whole_schema,
    b"awkward_array_metadata": _awkward,
}
