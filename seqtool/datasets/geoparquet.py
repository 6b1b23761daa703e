"""GeoParquet's `geo` metadata, where several files are read as one table."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

KEY = b"geo"
# What the coordinates mean, with the value that a missing entry stands for.
REFERENCE = {"crs": "OGC:CRS84", "encoding": None, "edges": "planar", "epoch": None}


def reference_systems(schema: pa.Schema) -> dict[str, list[Any]]:
    """Return, for each geometry column, the entries that must be equal in all files."""
    columns = _entry(schema.metadata or {}).get("columns", {})
    return {name: [column.get(key, usual) for key, usual in REFERENCE.items()] for name, column in columns.items()}


def merged_metadata(merged: Mapping[bytes, bytes], each: Sequence[Mapping[bytes, bytes]]) -> dict[bytes, bytes]:
    """Make one file's entry true of all: with every file's geometry types, and without that file's bounds."""
    entry = _entry(merged)
    if not entry or all(metadata.get(KEY) == merged.get(KEY) for metadata in each):
        return dict(merged)
    import json

    others = [_entry(metadata).get("columns", {}) for metadata in each]
    for name, column in entry["columns"].items():
        column.pop("bbox", None)
        kinds = [other.get(name, {}).get("geometry_types") for other in others]
        # An empty list allows any type.
        are_known = all(isinstance(own, list) and own for own in kinds)
        column["geometry_types"] = sorted({str(kind) for own in kinds for kind in own}) if are_known else []
    return {**merged, KEY: json.dumps(entry).encode()}


def _entry(metadata: Mapping[bytes, bytes]) -> dict[str, Any]:
    """Parse the entry. One that is missing, or in an unknown form, is empty."""
    if KEY not in metadata:
        return {}
    import json

    try:
        entry: dict[str, Any] = json.loads(metadata[KEY])
        return entry if all(isinstance(column, dict) for column in entry["columns"].values()) else {}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}
