"""A shard's record, which says what was made from what. docs/scaling.md describes this stored format."""

import hashlib
import json
import os
from typing import Any, NamedTuple

from seqtool.errors import UsageError
from seqtool.formats import storage
from seqtool.formats.addresses import is_remote
from seqtool.formats.commit import atomic_file
from seqtool.formats.output_file import writing
from seqtool.formats.source import reading
from seqtool.shards.layout import RECORDS, Folder, Shard

VERSION = 1


class File(NamedTuple):
    path: str  # below the output folder
    bytes: int
    stamp: str


class Record(NamedTuple):
    input: str
    input_stamp: str
    chain: str
    outputs: list[File]
    rows_in: int = 0
    rows_out: int = 0
    cells_dropped: dict[str, int] = {}  # noqa: RUF012
    error: str | None = None  # then `outputs` are those of an earlier run


def measure_input(shard: Shard) -> tuple[int, str]:
    """Its size and its stamp."""
    with reading(shard.path):
        stamps = [storage.stamp(path) or (0, "missing") for path in shard.inputs]
    return sum(size for size, _ in stamps), " ".join(f"{size}-{text}" for size, text in stamps)


def is_unchanged(folder: Folder, file: File) -> bool:
    with reading(path := folder.root + file.path):
        return storage.stamp(path) == (file.bytes, file.stamp)


def current_record(folder: Folder, shard: Shard, chain: str) -> Record | None:
    """The record, if it speaks of this input and this chain, and its outputs are as it left them or it is a failure."""
    if (record := load(folder, shard)) is None or record.chain != chain:
        return None
    if record.error is None and not all(is_unchanged(folder, file) for file in record.outputs):
        return None
    # A result that took its input's place is its own proof.
    is_same_input = (shard.is_in_place and record.error is None) or record.input_stamp == measure_input(shard)[1]
    return record if is_same_input else None


def load(folder: Folder, shard: Shard) -> Record | None:
    """None for a missing or torn record, which only means that the shard runs again."""
    with reading(path := _path(folder, shard)):
        text = storage.read_bytes(path)
    try:
        fields: dict[str, Any] = json.loads(text or b"")
        if fields["version"] > VERSION:
            cause = f"a later seqtool wrote this record, in version {fields['version']} of the format"
            raise UsageError(cause, hint="Upgrade seqtool, or write to another folder.", path=path)
        fields["outputs"] = [File(*(file[name] for name in File._fields)) for file in fields["outputs"]]
        record = Record(**{name: fields[name] for name in Record._fields if name in fields})
    except (ValueError, LookupError, TypeError):
        return None
    return record if record.input == shard.relative else None


def save(folder: Folder, shard: Shard, record: Record, durably: bool = False) -> None:
    """Usually without a sync: the outputs are on disk already, and a lost record costs only work."""
    fields = {"version": VERSION} | record._asdict() | {"outputs": [file._asdict() for file in record.outputs]}
    text, path = json.dumps(fields).encode() + b"\n", _path(folder, shard)
    if durably or is_remote(path):
        with atomic_file(path) as whole:
            whole.write(text)
        return
    with writing(path):
        if not os.path.isdir(folder.root + RECORDS):
            os.makedirs(folder.root + RECORDS, exist_ok=True)
        # A buffer of a given size saves asking the system what kind of file this is.
        with open(path, "wb", buffering=len(text) + 1) as file:
            file.write(text)


def _path(folder: Folder, shard: Shard) -> str:
    return f"{folder.root}{RECORDS}/{hashlib.sha256(os.fsencode(shard.relative)).hexdigest()[:32]}.json"
