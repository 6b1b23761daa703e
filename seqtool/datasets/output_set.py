"""Finds what an earlier run wrote to the same {n} or {split} pattern and this run does not replace.

Parts are known by their numbers. Any name could be a split's, so those files are known only by a hidden record.
"""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping

from seqtool.datasets.output_layout import NamePattern, OutputLayout, root_of
from seqtool.datasets.output_writing import Series
from seqtool.errors import UsageError
from seqtool.storage import filesystem
from seqtool.storage.commit import SIGNED_BYTES, Commit, signature
from seqtool.storage.unfinished import FileSet


def staging_name(template: str) -> str:
    """Return the path that the set's staging folder is named after. A shard's parts share the whole shard's."""
    root = root_of(template)
    return root + (re.sub(r"-?\{n\}", "", template[len(root) :]).replace("/", "-").strip(".") or "parts")


def check_old_parts(layout: OutputLayout, split: str | None) -> None:
    """Refuse, before the work is done, if the split's old parts have a gap in their numbers."""
    if any(layout.limit):
        _surplus_parts([(pattern, 0) for pattern in layout.patterns(split)], _abandoned(layout))


def complete_set(layout: OutputLayout, written: list[Series], commit: Commit) -> list[str]:
    """Add to the commit what makes its files one set. Return the old files that it will remove."""
    files = commit.file_set = _file_set(layout)
    # A reader that knows no markers at least misses the first part of an unfinished set.
    commit.publish_last(first for series in written for first in series.first_paths)
    new = set(map(filesystem.absolute, commit.paths))
    abandoned = _abandoned(layout)
    removed = sorted(abandoned - new)
    if any(layout.limit):
        counts = [
            (pattern, series.parts) for series in written for pattern in layout.patterns(series.split, series.columns)
        ]
        removed += map(filesystem.absolute, _surplus_parts(counts, abandoned))
    if layout.is_dataset_dict:
        from seqtool.formats.ipc.dataset_writer import write_dataset_dict

        write_dataset_dict(root_of(layout.template), [str(series.split) for series in written], commit)
    elif layout.by_split:
        removed += _only_ours(layout, _stale_splits(files, {*new, *removed}))
        _write_record(files, commit)
    for old in removed:
        commit.remove(old)
    return removed


def _file_set(layout: OutputLayout) -> FileSet:
    root = root_of(layout.template)
    return FileSet(os.path.join(filesystem.absolute(root), ""), layout.template[len(root) :])


def _abandoned(layout: OutputLayout) -> set[str]:
    """Return the files that killed runs were replacing."""
    return set(_only_ours(layout, itertools.chain(*_file_set(layout).left_markers().values())))


def _only_ours(layout: OutputLayout, listed: Iterable[str]) -> list[str]:
    """Return those paths of a marker or a record that this output could have written."""
    root, patterns = _file_set(layout).root, layout.patterns(None)
    return [
        path
        for path in listed
        if (path.startswith(root) and ".." not in path.split("/")) or any(pattern.matches(path) for pattern in patterns)
    ]


def _surplus_parts(counts: Iterable[tuple[NamePattern, int]], abandoned: Collection[str]) -> list[str]:
    """Return the old parts that follow each pattern's new ones. `abandoned` are the files of killed runs."""
    surplus = []
    trees = {}
    for pattern, count in counts:
        root = root_of(pattern.template)
        if root not in trees:
            trees[root] = filesystem.of(root)
        old = pattern.existing(trees[root])
        gap = next(
            number
            for number in itertools.count(count)
            if number not in old and filesystem.absolute(pattern.path(number)) not in abandoned
        )
        for number, path in old.items():
            if number > gap and filesystem.absolute(path) not in abandoned:
                cause = "this file would pass for a part, and no run is known to have written it"
                hint = f"Part {gap} is missing. Remove or move the later ones, or write to another folder."
                raise UsageError(cause, hint=hint, path=path)
            if number >= count:
                surplus.append(path)
    return surplus


def _stale_splits(files: FileSet, accounted: Collection[str]) -> list[str]:
    """Return the files that the set's record lists, other than the `accounted` ones."""
    recorded: Mapping[str, str] = {}
    with contextlib.suppress(ValueError, TypeError):
        recorded = dict(json.loads(filesystem.read_bytes(_record_path(files)) or b""))
    stale = []
    for name, signed in recorded.items():
        path = os.path.join(files.root, name)
        if path in accounted or not filesystem.is_file(path):
            continue
        size, _ = filesystem.stamp(path) or (0, "")
        if signature(size, filesystem.read_bytes(path, SIGNED_BYTES) or b"") != signed:
            cause = "an earlier run wrote this file for a split that this run lacks, and it has changed since"
            raise UsageError(cause, hint="Remove or move it, or write to another folder.", path=path)
        stale.append(path)
    return stale


def _write_record(files: FileSet, commit: Commit) -> None:
    """Add the record of the commit's closed files to it."""
    record = {filesystem.absolute(path).removeprefix(files.root): signed for path, signed in commit.signatures.items()}
    commit.create(_record_path(files)).write(json.dumps(record, indent=0).encode())


def _record_path(files: FileSet) -> str:
    return f"{files.root}.seqtool-splits-{files.key}"
