"""Finds the signs that a folder's writer, or its download, did not finish."""

import os
import re
from collections.abc import Sequence

from seqtool.datasets.files import SUCCESS
from seqtool.datasets.folders.names import is_passed_over
from seqtool.datasets.folders.search import Search, glob_of_all
from seqtool.errors import DataError
from seqtool.storage.source import reading
from seqtool.storage.unfinished import MARKERS, markers_in

NUMBERED = re.compile(r"(.*?)(?<![0-9])([0-9]+)([-_]of[-_]([0-9]{1,9}))(?![0-9]).*")
UNCOMMITTED = re.compile(r"_temporary|\.spark-staging-.*")
STREAM_LOG = "_spark_metadata"
STREAM_BATCH = re.compile(r"[0-9]+(\.compact)?")
STREAM_ENTRY = re.compile(r'"path"\s*:\s*"([^"]+)"')


def read_anyway(folder: str, paths: Sequence[str]) -> str:
    """Return the sentence of a hint that says how to read an incomplete folder."""
    return f"To read the files that are there, give a glob: {glob_of_all(folder, paths)}"


def check_committed(search: Search, folder: str, paths: Sequence[str]) -> None:
    """Refuse a folder that still has the `_temporary` which Spark and Hadoop remove when a job commits."""
    for visited in search.visited:
        entries = search.tree.entries(visited)
        if SUCCESS in entries or not os.path.join(visited, "").startswith(os.path.join(folder, "")):
            continue
        if staging := next(filter(UNCOMMITTED.fullmatch, entries), None):
            cause = f"it has {staging} and no {SUCCESS}, so the job that writes it failed or has not finished"
            raise DataError(cause, hint=f"Run that job again. {read_anyway(folder, paths)}", path=visited)


def check_numbered(search: Search, folder: str, paths: Sequence[str]) -> None:
    """Refuse an incomplete set of files like `train-00001-of-00003`. An excluded file counts as there."""
    # For each name and count, the numbers that each folder has.
    sets: dict[tuple[str, str], dict[str, set[int]]] = {}
    examples: dict[tuple[str, str], re.Match[str]] = {}
    for path in paths:
        parent, name = os.path.split(path)
        if shard := NUMBERED.fullmatch(name):
            sets.setdefault((shard[1], shard[4]), {})[parent] = set()
            examples[shard[1], shard[4]] = shard
    for parent in {parent for folders in sets.values() for parent in folders}:
        for name, is_folder in search.tree.entries(parent).items():
            if (shard := NUMBERED.fullmatch(name)) and not is_passed_over(name, is_folder):
                sets.get((shard[1], shard[4]), {}).get(parent, set()).add(int(shard[2]))

    counts: dict[tuple[str, str], str] = {}
    for (prefix, count), folders in sets.items():
        # One set may be spread over several folders.
        together = set().union(*folders.values())
        is_spread = len(folders) > 1 and len(together) == sum(map(len, folders.values()))
        for parent, numbers in ({folder: together} if is_spread else folders).items():
            other = counts.setdefault((parent, prefix), count)
            if prefix and other != count:
                cause = f"it holds two sets of {prefix}* shards, one of {int(other)} and one of {int(count)}"
                hint = f"Leave the stale one out, as with --exclude '*of?{other}*'."
                raise DataError(cause, hint=hint, path=parent)
            if (absent := _first_absent(numbers, int(count))) is not None:
                shard = examples[prefix, count]
                name = f"{prefix}{absent:0{len(shard[2])}}{shard[3]}"
                cause = f"the shard {name} is missing; there are {len(numbers):,} of {int(count):,}"
                raise DataError(cause, hint=f"Fetch or write it again. {read_anyway(folder, paths)}", path=parent)


def _first_absent(numbers: set[int], count: int) -> int | None:
    """Return the first missing number, if any. Most writers count from 0, and some from 1."""
    first = 1 if count in numbers and 0 not in numbers else 0
    return next((number for number in range(first, first + count) if number not in numbers), None)


def check_no_unfinished_set(search: Search, paths: Sequence[str]) -> None:
    """Refuse parts or splits that a killed run was replacing: in a folder even absent ones, in a glob those found."""
    tree = search.tree
    roots = [tree.real(folder) for folder in search.visited if MARKERS in tree.entries(folder)]
    roots += [folder for folder in tree.ancestors(search.root) if tree.exists(os.path.join(folder, MARKERS))]
    if not roots:
        return
    found = set(map(tree.real, paths))
    whole = tuple(os.path.join(tree.real(folder), "") for folder in search.whole)
    for root in roots:
        for listed in markers_in(root).values():
            for path in map(tree.real, listed):
                if path in found or (path.startswith(whole) and not search.is_excluded(path)):
                    cause = "a run was killed while it replaced these files, or is replacing them now"
                    hint = f"Run it again. To read what is there, remove {os.path.join(root, MARKERS)}."
                    raise DataError(cause, hint=hint, path=path)


def committed_only(search: Search, paths: Sequence[str]) -> list[str]:
    """Leave out the files of a Spark stream that its log does not list. Spark writes their rows again."""
    kept = list(paths)
    for folder in search.visited:
        if search.tree.entries(folder).get(STREAM_LOG):
            # The log has absolute addresses, which a copy of the folder outdates. The names are unique.
            committed, start = _logged_names(search, os.path.join(folder, STREAM_LOG)), os.path.join(folder, "")
            kept = [path for path in kept if not path.startswith(start) or os.path.basename(path) in committed]
    return kept


def _logged_names(search: Search, log: str) -> set[str]:
    from urllib.parse import unquote

    names: set[str] = set()
    for batch in filter(STREAM_BATCH.fullmatch, search.tree.entries(log)):
        path = os.path.join(log, batch)
        with reading(path):
            text = (search.tree.read(path) or b"").decode()
        names.update(unquote(os.path.basename(address)) for address in STREAM_ENTRY.findall(text))
    return names
