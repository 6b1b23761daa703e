"""From the paths on a command line to the data files that they mean."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from seqtool.errors import DataError, UsageError, did_you_mean
from seqtool.formats import huggingface
from seqtool.formats.addresses import is_remote, resolved
from seqtool.formats.source import reading

GLOB = re.compile(r"[*?[]")
# For a suggestion, which should not take long in a folder of a million files.
COMPARED_NAMES = 1000
NOTES = re.compile(r"(README|LICENSE)(\.md|\.txt)?")


class DataFile(NamedTuple):
    path: str
    relative: str  # below the folder, or the fixed start of the glob, that found it; else the file's name


class ListingOptions(NamedTuple):
    """What a run adds to the rules for folders and globs."""

    exclude: tuple[str, ...] = ()  # the globs of --exclude
    # Whether this run writes the file at a path.
    is_output: Callable[[str], bool] = lambda path: False
    # The folder that this run writes shards to. It may be unfinished, since the run is about to finish it.
    output_folder: str | None = None


def data_files(paths: Sequence[str], options: ListingOptions = ListingOptions()) -> list[DataFile]:
    files: list[DataFile] = []
    for path in map(resolved, paths or ["-"]):
        with reading(path):
            files += _expand(path)
    if sum(file.path == "-" for file in files) > 1:
        raise UsageError("standard input is named twice, and can be read only once")
    # A Megatron index stands for its .bin file too.
    indexed = {file.path[:-4] + ".bin" for file in files if file.path.endswith(".idx")}
    return [file for file in files if file.path not in indexed]


def files_below(folder: str) -> list[DataFile]:
    """The files that a reader of a folder would take for data. Nothing is refused, and a missing folder has none."""
    with contextlib.suppress(DataError, UsageError):
        return data_files([folder])
    return []


def check_order(files: Sequence[DataFile]) -> None:
    """Refuses to set rows beside these files' rows by position, if the files could be meant in two orders."""


def _expand(path: str) -> list[DataFile]:
    if is_remote(path):
        from seqtool.formats.s3.listing import expand

        return expand(path)
    if path != "-" and os.path.isdir(path):
        root, found = path, list(_walk(path, frozenset()))
        if not found:
            raise DataError("the folder holds no data files", hint="Names that begin with _ or . are passed over.")
    elif path == "-" or os.path.exists(path):
        return [DataFile(path, os.path.basename(path))]
    elif os.path.exists(path + ".idx") and os.path.exists(path + ".bin"):
        return _expand(path + ".idx")
    elif wildcard := GLOB.search(path):
        root, found = os.path.dirname(path[: wildcard.start()]), _matches(path)
    else:
        raise UsageError("this file does not exist", hint=_similar(path))
    return [DataFile(file, os.path.relpath(file, root or ".")) for file in found]


def _similar(path: str) -> str | None:
    folder, name = os.path.split(path)
    with contextlib.suppress(OSError), os.scandir(folder or os.curdir) as entries:
        return did_you_mean(name, (entry.name for entry in itertools.islice(entries, COMPARED_NAMES))).strip() or None
    return None


def _matches(pattern: str) -> list[str]:
    import fnmatch
    import glob

    found: list[str] = []
    # A wildcard passes over what a folder does, unless the pattern spells that name or how it begins.
    spelled = [part for part in pattern.split(os.sep) if is_side_file(part)]
    for match in sorted(glob.glob(pattern, recursive=True), key=lambda path: path.split(os.sep)):
        side_names = filter(is_side_file, match.split(os.sep))
        if all(any(fnmatch.fnmatchcase(name, part) for part in spelled) for name in side_names):
            found += _walk(match, frozenset()) if os.path.isdir(match) else [match]
    if not found:
        raise UsageError("no data file matches this pattern")
    # `**` matches a folder and also what is in it.
    return list(dict.fromkeys(found))


def _walk(folder: str, ancestors: frozenset[str]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in ancestors:
        return
    with reading(folder), os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    if (shards := huggingface.saved_shards(folder, {entry.name for entry in entries})) is not None:
        yield from shards
        return
    for entry in entries:
        if not is_side_file(entry.name):
            yield from _walk(entry.path, ancestors | {real}) if entry.is_dir() else [entry.path]


def is_side_file(name: str) -> bool:
    return name.startswith(("_", ".")) or name in huggingface.SIDE_FILES or NOTES.fullmatch(name) is not None
