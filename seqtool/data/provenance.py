"""Which tokenizer and engine made a column, as a table's metadata notes it."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

KEY = b"seqtool.tokenizers"


def read(metadata: Mapping[bytes, bytes]) -> dict[str, Any]:
    """Return the notes by column. A missing or damaged entry gives none."""
    if KEY not in metadata:
        return {}
    import json

    try:
        return dict(json.loads(metadata[KEY]))
    except (ValueError, TypeError, RecursionError):
        return {}


def written_into(
    metadata: Mapping[bytes, bytes], notes: Mapping[str, Any], columns: Collection[str]
) -> dict[bytes, bytes]:
    """Return the metadata with the notes of these columns, in place of any that it had."""
    others = {key: value for key, value in metadata.items() if key != KEY}
    kept = {name: note for name, note in notes.items() if name in columns}
    if not kept:
        return others
    import json

    return others | {KEY: json.dumps(kept, sort_keys=True).encode()}


def merged_metadata(merged: Mapping[bytes, bytes], files: Iterable[Mapping[bytes, bytes]]) -> dict[bytes, bytes]:
    """Return `merged` with only the notes on which all the files agree."""
    notes, each = read(merged), [read(metadata) for metadata in {it.get(KEY): it for it in files}.values()]
    return written_into(merged, notes, [name for name in notes if all(it.get(name) == notes[name] for it in each)])
