"""Globs among the names of columns and their fields."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

import pyarrow as pa

from seqtool.data.types import ColumnType
from seqtool.errors import UsageError


def is_glob(word: str) -> bool:
    return re.search(r"[*?]|\[.+\]", word) is not None


def matches(glob: str, names: Collection[str], types: Mapping[str, ColumnType]) -> list[str]:
    """Return the columns that a glob matches, and the fields whose paths it spells with as many dots."""
    from fnmatch import fnmatchcase

    found = []
    for name in names:
        if fnmatchcase(name, glob):
            found.append(name)
            continue
        for keys in _paths(types[name].arrow):
            parts = glob.rsplit(".", len(keys))
            if len(parts) > len(keys) and all(map(fnmatchcase, [name, *keys], parts)):
                found.append(".".join([name, *keys]))
    return found


def no_match(glob: str, names: Iterable[str]) -> UsageError:
    return UsageError(f"no column matches {glob!r}", hint=f"The columns are: {', '.join(map(repr, names)) or 'none'}.")


def _paths(kind: pa.DataType) -> Iterator[list[str]]:
    from seqtool.stages.fields import struct_fields

    return (keys for keys, _ in struct_fields(kind))
