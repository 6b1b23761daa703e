"""The hidden record of the files that one `-o` pattern wrote, which lies in the folder above its first field."""

import json
import os
from collections.abc import Mapping
from typing import NamedTuple

from seqtool.errors import DataError
from seqtool.storage import filesystem

PREFIX = ".seqtool-set-"
VERSION = 1


class RecordedFile(NamedTuple):
    signature: str | None = None  # only of a file that a later run may remove
    split: str | None = None
    column: str | None = None  # that {col} stands for


def read_record(path: str) -> dict[str, RecordedFile]:
    """Return a record's files by their paths. A missing record has none."""
    text = filesystem.read_bytes(path)
    if text is None:
        return {}
    try:
        record = json.loads(text)
        if record["version"] == VERSION:
            folder = os.path.dirname(path)
            return {os.path.join(folder, name): RecordedFile(**file) for name, file in record["files"].items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    cause = "this record of an output's files is damaged, or from a later seqtool"
    raise DataError(cause, hint="Remove it, and the files are taken by their names alone.", path=path)


def encode_record(root: str, files: Mapping[str, RecordedFile]) -> bytes:
    """Return the record of these files, whose absolute paths become relative if they lie below `root`."""
    entries = {
        path.removeprefix(root): {key: value for key, value in file._asdict().items() if value is not None}
        for path, file in files.items()
    }
    return json.dumps({"version": VERSION, "files": entries}).encode()
