"""Finds what an earlier run wrote to the same {n} or {split} pattern and this run does not replace.

Parts are known by their numbers. Any name could be a split's or a column's, so the rest is known by the set's record.
"""

import itertools
import os
import re
from collections.abc import Collection, Iterable

from seqtool.datasets.output_layout import COLUMN, NamePattern, OutputLayout, root_of, text_of
from seqtool.datasets.output_writing import Series
from seqtool.datasets.set_record import PREFIX, RecordedFile, encode_record, read_record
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
    else:
        removed += _stale_files(layout, {*new, *removed})
        commit.create(_record_path(files)).write(encode_record(files.root, _recorded(layout, written, commit)))
    for old in removed:
        commit.remove(old)
    return removed


def record_hidden_columns(layout: OutputLayout, written: list[Series], commit: Commit) -> None:
    """Record the files of a plain {col} output, if a reader of the folder would take one for no data by its name."""
    from seqtool.datasets.folders.doubts import DESCRIPTION
    from seqtool.datasets.folders.names import is_passed_over

    files = _file_set(layout)
    parts = layout.template[len(root_of(layout.template)) :].split("/")
    names = [
        (part.replace(COLUMN, layout.values(column, None)[COLUMN]), depth < len(parts))
        for column in layout.targets
        for depth, part in enumerate(parts, 1)
    ]
    if any(is_passed_over(name, is_folder) or DESCRIPTION.fullmatch(name) for name, is_folder in names):
        # Columns that earlier runs wrote stay.
        recorded = read_record(_record_path(files)) | _recorded(layout, written, commit)
        commit.create(_record_path(files)).write(encode_record(files.root, recorded))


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


def _stale_files(layout: OutputLayout, accounted: Collection[str]) -> list[str]:
    """Return the files that the set's record lists, other than the `accounted` ones."""
    recorded = read_record(_record_path(_file_set(layout)))
    stale = []
    for path in _only_ours(layout, recorded):
        if path in accounted or not filesystem.is_file(path):
            continue
        size, _ = filesystem.stamp(path) or (0, "")
        if signature(size, filesystem.read_bytes(path, SIGNED_BYTES) or b"") != recorded[path].signature:
            cause = "an earlier run wrote this file, which this run would remove, and it has changed since"
            raise UsageError(cause, hint="Remove or move it, or write to another folder.", path=path)
        stale.append(path)
    return stale


def _recorded(layout: OutputLayout, written: list[Series], commit: Commit) -> dict[str, RecordedFile]:
    """Return what the record says of each new file, by its absolute path."""
    files = {}
    for series in written:
        split = None if series.split is None else text_of(series.split)
        for column in series.columns:
            named = column if COLUMN in layout.template else None
            for pattern in layout.patterns(series.split, [column]):
                for path in map(pattern.path, range(series.parts)):
                    files[filesystem.absolute(path)] = RecordedFile(commit.signatures.get(path), split, named)
    return files


def _record_path(files: FileSet) -> str:
    return f"{files.root}{PREFIX}{files.key}"
