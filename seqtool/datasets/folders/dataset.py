"""Applies the rules to what a folder or a glob has found."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence

from seqtool.datasets.files import DataFile, FolderSplit, ListingOptions, lengths_beside, without_indexed
from seqtool.datasets.folders import completeness, doubts, lengths, own_runs, table_formats
from seqtool.datasets.folders.names import is_named_as_format
from seqtool.datasets.folders.search import GLOB, Search
from seqtool.datasets.folders.splits import splits_of
from seqtool.datasets.partitions import partition_of
from seqtool.errors import DataError, UsageError, did_you_mean
from seqtool.storage import filesystem
from seqtool.storage.addresses import resolved
from seqtool.storage.protocol import Entries, Tree

# For a suggestion, which should not take long in a folder of a million files.
COMPARED_NAMES = 1000


def dataset_files(place: str, options: ListingOptions) -> list[DataFile]:
    """List the data files of a folder or a glob. Refuse those that are not the whole of one dataset."""
    search, found = _search(place, filesystem.of, options)
    table_formats.check_no_table(search, found)
    found = completeness.committed_only(search, found)
    runs = own_runs.find_runs(search, found)
    paths = doubts.without_descriptions(search, without_indexed(found))
    cuts = _lengths_files(runs, paths, options.lengths_from)
    beside = set(cuts.values()) | _named_by_options(search.tree, paths, options)
    paths = [path for path in paths if path not in beside]
    splits = _check_dataset(search, runs, paths, options)
    splits = {path: split for path, split in splits.items() if split.refusal or options.names_splits}
    if not paths:
        hint = "Hidden files, notes, backups and caches are passed over, and so is what --exclude matches."
        raise DataError("the folder holds no data files", hint=hint)
    has_other_formats = any(map(is_named_as_format, paths))
    recorded = {*search.recorded, *(path for run in runs for shard in run.shards for path in shard.outputs)}
    files = []
    for path, as_text in zip(search.in_natural_order(paths), paths, strict=True):
        relative = search.relative(path)
        partition = partition_of(relative)
        file = DataFile(path, relative, False, path != as_text, cuts.get(path), partition, splits.get(path))
        files.append(file._replace(is_beside_other_formats=has_other_formats, is_recorded=path in recorded))
    return files


def files_below(folder: str) -> list[DataFile]:
    """List the files that a reader of a folder would take for data. Nothing is refused, and a missing one has none."""
    folder = resolved(folder)
    search = Search(filesystem.of(folder), folder, ())
    with contextlib.suppress(DataError):
        paths = doubts.without_descriptions(search, without_indexed(search.folder(folder)))
        return [DataFile(path, search.relative(path), is_named=False) for path in search.in_natural_order(paths)]
    return []


def would_find(place: str, path: str, options: ListingOptions) -> bool:
    """Return whether a folder or a glob finds `path`, or would once it exists."""
    search, found = _search(place, lambda root: _TreeWithFile(filesystem.of(root), path), options)
    real, name = search.tree.real(path), os.path.basename(path)
    return any(
        (os.path.basename(candidate) == name or os.path.islink(candidate)) and search.tree.real(candidate) == real
        for candidate in doubts.without_descriptions(search, found)
    )


def _search(path: str, tree_at: Callable[[str], Tree], options: ListingOptions) -> tuple[Search, list[str]]:
    tree = tree_at(path)
    if path and tree.is_folder(path):
        search = Search(tree, path, options.exclude, options.output_folder)
        return search, search.folder(path)
    if (wildcard := GLOB.search(path)) is None:
        raise UsageError("this file does not exist", hint=_similar(path))
    root = os.path.dirname(path[: wildcard.start()])
    search = Search(tree_at(root), root, options.exclude, options.output_folder)
    parts = [part for part in path[len(root) :].split("/") if part not in ("", ".")]
    # A last slash matches only folders.
    found = search.glob([*parts, "**"] if path.endswith("/") and parts[-1] != "**" else parts)
    if not found:
        raise UsageError("no data file matches this pattern")
    return search, found


def _similar(path: str) -> str | None:
    folder, name = os.path.split(path)
    with contextlib.suppress(OSError), os.scandir(folder or os.curdir) as entries:
        return did_you_mean(name, (entry.name for entry in itertools.islice(entries, COMPARED_NAMES))).strip() or None
    return None


def _named_by_options(tree: Tree, paths: Sequence[str], options: ListingOptions) -> set[str]:
    named = [path for path in (options.lengths_from, *options.with_files) if path]
    names, places = set(map(os.path.basename, named)), set(map(tree.real, named))
    return {path for path in paths if os.path.basename(path) in names and tree.real(path) in places}


def _lengths_files(runs: Sequence[own_runs.RecordedRun], paths: Sequence[str], name: str | None) -> dict[str, str]:
    """Map each file of flat values to its own lengths, by the records of the runs and by `STEM.NAME`."""
    found = set(paths)
    candidates = {path: lengths_beside(path, name) for path in paths}
    pairs = {path: beside for path, beside in candidates.items() if beside and beside in found}
    for run in runs:
        pairs |= {path: beside for path, beside in own_runs.recorded_lengths(run).items() if path in found}
    return pairs


def _check_dataset(
    search: Search, runs: Sequence[own_runs.RecordedRun], paths: Sequence[str], options: ListingOptions
) -> dict[str, FolderSplit]:
    """Refuse files that are not the whole of one dataset, and return the splits of those that have one.

    A glob is a choice of files, so only the folders that it matches have to be whole.
    """
    kept = set(paths)
    recorded = {path for run in runs for shard in run.shards for path in shard.outputs}
    whole = {folder: [path for path in found if path in kept] for folder, found in search.whole.items()}
    completeness.check_no_unfinished_set(search, paths)
    own_runs.check_not_nested(search, runs, paths)
    for folder, own in whole.items():
        for run in runs:
            own_runs.check_finished(search, run, folder, own)
        completeness.check_committed(search, folder, own)
        completeness.check_numbered(search, folder, own)
    for run in runs:
        own_runs.check_one_column(search, run, paths)
    lengths.check_no_lengths([path for path in paths if path not in recorded])
    doubts.check_no_links(search, paths)
    doubts.check_no_side_files(search, paths)
    doubts.check_no_copies(search, paths)
    splits: dict[str, FolderSplit] = {}
    for folder, own in whole.items():
        doubts.check_no_spare_folder(search, folder, own)
        if options.output_folder is None:
            splits |= splits_of(search, folder, own)
            if options.npy_as is None:
                lengths.check_no_columns(folder, [path for path in own if path not in recorded and path not in splits])
            own_runs.check_one_column_of_set(search, own)
    return splits


class _TreeWithFile(Tree):
    """A tree as it will be once a file has been written."""

    def __init__(self, tree: Tree, path: str) -> None:
        self._tree = tree
        folder, name = os.path.split(path)
        self._path = os.path.join(tree.real(folder), name)

    def entries(self, folder: str) -> Entries:
        start = os.path.join(self.real(folder), "")
        if not self._path.startswith(start):
            return self._tree.entries(folder)
        name, slash, _ = self._path[len(start) :].partition("/")
        return {name: bool(slash), **self._tree.entries(folder)}

    def exists(self, path: str) -> bool:
        return self._tree.exists(path) or f"{self._path}/".startswith(os.path.join(self.real(path), ""))

    def is_folder(self, path: str) -> bool:
        return self._tree.is_folder(path) or self._path.startswith(os.path.join(self.real(path), ""))

    def read(self, path: str, size: int | None = None) -> bytes | None:
        # A new file with the name of a description, such as a report, is taken to be one.
        return self._tree.read(path, size) if self._tree.exists(path) else b"{}"

    def real(self, path: str) -> str:
        return self._tree.real(path)

    def ancestors(self, folder: str) -> Iterator[str]:
        return self._tree.ancestors(folder)
