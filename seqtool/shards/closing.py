"""The two files that close a folder. docs/scaling.md describes the manifest, which is a stored format."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

from seqtool.errors import SeqtoolError
from seqtool.formats.commit import atomic_file, remove_durably
from seqtool.formats.listing import files_below
from seqtool.shards.layout import MANIFEST, SUCCESS, Folder, Shard
from seqtool.shards.records import Record

VERSION = 1


def reopen(folder: Folder) -> None:
    remove_durably([folder.root + SUCCESS, folder.root + MANIFEST])


def close(folder: Folder, chain: str, records: Sequence[Record]) -> None:
    """The manifest holds no time or host, so jobs that close the folder at once write the same bytes."""
    is_whole = all(record.error is None for record in records)
    if not is_whole:
        remove_durably([folder.root + SUCCESS])
    manifest = {"version": VERSION, "chain": chain, "shards": [_entry(record) for record in records]}
    with atomic_file(folder.root + MANIFEST) as file:
        file.write(json.dumps(manifest, indent=1).encode() + b"\n")
    if is_whole:
        with atomic_file(folder.root + SUCCESS):
            pass


def _entry(record: Record) -> dict[str, Any]:
    if record.error is not None:
        return {"input": record.input, "error": record.error}
    return {
        "input": record.input,
        "outputs": [{"path": file.path, "bytes": file.bytes} for file in record.outputs],
        "rows_in": record.rows_in,
        "rows_out": record.rows_out,
        "cells_dropped": dict(sorted(record.cells_dropped.items())),
    }


def stray_warnings(folder: Folder, shards: Sequence[Shard], records: Sequence[Record]) -> list[str]:
    """Files that the run did not write are never removed, but whoever reads the folder will get their rows too."""
    known = {file.path for record in records for file in record.outputs} | {
        shard.relative for shard in shards if shard.path.startswith(folder.root)
    }
    with contextlib.suppress(SeqtoolError):
        if strays := [file.relative for file in files_below(folder.root) if file.relative not in known]:
            more = f" and {len(strays) - 1:,} more" if len(strays) > 1 else ""
            return [f"{folder.root} also holds {strays[0]}{more}, which this run did not write"]
    return []
