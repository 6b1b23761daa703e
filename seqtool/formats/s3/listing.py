"""The objects that an s3:// address means, by the rules for local folders and globs."""

import fnmatch
import itertools
from collections.abc import Iterator

from seqtool.errors import DataError, UsageError
from seqtool.formats import huggingface, storage
from seqtool.formats.listing import GLOB, DataFile, is_side_file
from seqtool.formats.s3.client import keys_below

Parts = list[str]


def expand(address: str) -> list[DataFile]:
    for path in () if address.endswith("/") else (address, address + ".idx"):
        if storage.is_file(path):
            return [DataFile(path, path.rpartition("/")[2])]
    root = address.rstrip("/")
    pattern: Parts = []
    if not (keys := keys_below(root)) and (wildcard := GLOB.search(root)):
        root, pattern = (start := root[: wildcard.start()].rpartition("/")[0]), root[len(start) + 1 :].split("/")
        keys = keys_below(root)
    if not keys:
        raise UsageError("no data file matches this pattern" if pattern else "this file does not exist")
    if not (found := list(dict.fromkeys(_matches(root, sorted(key.split("/") for key in keys), pattern)))):
        if pattern:
            raise UsageError("no data file matches this pattern")
        raise DataError("the folder holds no data files", hint="Names that begin with _ or . are passed over.")
    return [DataFile(path, path[len(root) + 1 :]) for path in sorted(found, key=lambda path: path.split("/"))]


def _matches(path: str, keys: list[Parts], pattern: Parts) -> Iterator[str]:
    """`keys` lie below `path`; an empty one is `path` itself. What the whole pattern matches is taken as a folder."""
    if not pattern and [] in keys:
        yield path
    names = {name: [key[1:] for key in group] for name, group in itertools.groupby(filter(None, keys), lambda k: k[0])}
    if not pattern and (shards := huggingface.saved_shards(path, names)) is not None:
        yield from shards
        return
    part = pattern[0] if pattern else "*"
    if part == "**":
        yield from _matches(path, keys, pattern[1:])
    for name, below in names.items():
        if fnmatch.fnmatchcase(name, part) and (is_side_file(part) or not is_side_file(name)):
            yield from _matches(f"{path}/{name}", below, pattern if part == "**" else pattern[1:])
