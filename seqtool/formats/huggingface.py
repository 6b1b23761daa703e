"""The folders of Hugging Face `datasets`: Arrow streams, and JSON files that list and describe them."""

import os
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.storage import filesystem
from seqtool.storage.staging import backup_path

METADATA_KEY = b"huggingface"
SHARD = "data-00000-of-00001.arrow"
STATE = "state.json"
INFO = "dataset_info.json"
SPLITS = "dataset_dict.json"
SIDE_FILES = frozenset({STATE, INFO, SPLITS, "dataset_infos.json"})


def saved_shards(folder: str, names: Collection[str]) -> list[str] | None:
    """Return the data files of a `save_to_disk` folder, without its caches, or None for any other folder."""
    state = os.path.join(folder, STATE)
    if STATE not in names:
        if os.path.basename(backup_path(state)) in names:
            raise DataError("a run was killed while it replaced this dataset", hint="Run it again.", path=folder)
        return None
    if (shards := listed_shards(folder)) is None:
        return None
    if missing := [shard for shard in shards if shard not in names]:
        raise DataError(f"it lists {missing[0]!r}, which is not in its folder", path=state)
    return [os.path.join(folder, shard) for shard in shards]


def listed_shards(folder: str) -> list[str] | None:
    import json

    try:
        state = json.loads(filesystem.read_bytes(os.path.join(folder, STATE)) or b"")
        return [os.path.basename(entry["filename"]) for entry in state["_data_files"]]
    except (ValueError, LookupError, TypeError):
        return None


def listed_splits(folder: str) -> list[str] | None:
    """Return the splits of a saved DatasetDict in their order, or None for any other folder."""
    import json

    try:
        return list(map(str, json.loads(filesystem.read_bytes(os.path.join(folder, SPLITS)) or b"")["splits"]))
    except (ValueError, LookupError, TypeError):
        return None


def class_labels(schema: pa.Schema) -> dict[str, list[Any]]:
    """Return, for each column with ClassLabel features at any depth, the names that their numbers stand for."""
    text = (schema.metadata or {}).get(METADATA_KEY, b"")
    if b"ClassLabel" not in text:
        return {}
    import json

    try:
        features = json.loads(text)["info"]["features"]
        return {column: names for column, feature in features.items() if (names := list(_label_names(feature)))}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def _label_names(feature: Any) -> Iterator[Any]:
    if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
        yield feature.get("names")
    elif isinstance(feature, dict):
        for key in sorted(feature):
            yield from _label_names(feature[key])
    elif isinstance(feature, list):
        for item in feature:
            yield from _label_names(item)
