"""From the paths on a command line to the data files that they mean."""

import contextlib
import itertools
import os
import shlex
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from seqtool.datasets.folders.exclusions import GLOB, is_excluded
from seqtool.datasets.folders.lengths import USUAL_NAME, lengths_beside
from seqtool.datasets.folders.tree import TreeWithFile
from seqtool.datasets.partitions import FolderSplit
from seqtool.errors import DataError, UsageError, did_you_mean
from seqtool.options.run import RunOptions
from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote, resolved
from seqtool.storage.protocol import Tree
from seqtool.storage.source import reading

if TYPE_CHECKING:
    from seqtool.datasets.folders.search import Search

# For a suggestion, which should not take long in a folder of a million files.
COMPARED_NAMES = 1000


class DataFile(NamedTuple):
    path: str
    relative: str  # below the folder, or the fixed start of the glob, that found it; else the file's name
    is_named: bool = True  # on the command line, and not found in a folder or by a glob
    is_reordered: bool = False  # it would have another place if the numbers in names were sorted as text
    lengths: str | None = None  # the file of its own lengths or offsets
    split: FolderSplit | None = None


class ListingOptions(NamedTuple):
    """What a run adds to the rules for folders and globs."""

    exclude: tuple[str, ...] = ()  # the globs of --exclude
    # The folder that this run writes shards to. It may be unfinished, since the run is about to finish it.
    output_folder: str | None = None
    lengths_from: str | None = None  # or --offsets-from
    with_files: tuple[str, ...] = ()  # the files of --with
    names_splits: bool = False  # the output has {split}, so even a folder of one split gives that column

    @classmethod
    def of(cls, options: RunOptions, output_folder: str | None = None) -> "ListingOptions":
        with_files = tuple(entry.partition("=")[2] for entry in options.with_)
        return cls(
            tuple(options.exclude),
            output_folder,
            options.lengths_from or options.offsets_from,
            with_files,
            options.names_splits,
        )


def data_files(paths: Sequence[str], options: ListingOptions = ListingOptions()) -> list[DataFile]:
    """List the files of an input, in order. Raise an error for a folder that is not the whole of one dataset."""
    files: list[DataFile] = []
    for path in _not_excluded([resolved(path) for path in paths or ["-"]], options.exclude):
        with reading(path):
            file = _named_file(path)
            files += [file] if file else _dataset(*_search(path, filesystem.of, options), options)
    if sum(file.path == "-" for file in files) > 1:
        raise UsageError("standard input is named twice, and can be read only once")
    kept = set(_without_indexed([file.path for file in files]))
    return _with_own_lengths([file for file in files if file.path in kept], options)


def files_below(folder: str) -> list[DataFile]:
    """List the files that a reader of a folder would take for data. Nothing is refused, and a missing one has none."""
    from seqtool.datasets.folders.doubts import without_descriptions
    from seqtool.datasets.folders.search import Search

    folder = resolved(folder)
    search = Search(filesystem.of(folder), folder, ())
    with contextlib.suppress(DataError):
        paths = without_descriptions(search.tree, _without_indexed(search.folder(folder)))
        return [DataFile(path, search.relative(path), is_named=False) for path in search.in_natural_order(paths)]
    return []


def would_be_found(path: str, inputs: Sequence[str], options: ListingOptions = ListingOptions()) -> str | None:
    """Return the folder or glob among `inputs` that finds `path`, or that would once it exists."""
    from seqtool.datasets.folders.doubts import without_descriptions

    path = resolved(path, "written")
    for given in inputs:
        place = resolved(given)
        if is_remote(place) != is_remote(path) or (is_remote(path) and not path.startswith(GLOB.split(place)[0])):
            continue
        # An input that cannot be listed fails when it is opened.
        with contextlib.suppress(UsageError, DataError), reading(place):
            if _named_file(place) is not None:
                continue
            search, found = _search(place, lambda root: TreeWithFile(filesystem.of(root), path), options)
            real, name = search.tree.real(path), os.path.basename(path)
            for candidate in without_descriptions(search.tree, found):
                may_be_same = os.path.basename(candidate) == name or os.path.islink(candidate)
                if may_be_same and search.tree.real(candidate) == real:
                    return given
    return None


def check_order(files: Sequence[DataFile]) -> None:
    """Refuse --with where its rows could be meant for either of two orders of the files."""
    if moved := [file.path for file in files if file.is_reordered]:
        cause = "the order of the files differs between sorting their numbers as numbers and as text"
        hint = "--with could follow either. Name the files one by one, in its order: `ls -v` sorts numbers as numbers."
        raise UsageError(cause, hint=hint, path=moved[0])


def _not_excluded(paths: list[str], exclude: Sequence[str]) -> list[str]:
    """Apply --exclude to several inputs, such as a shell makes of `data/*`.

    One that lies inside another input stays: it was excluded there in order to be named here.
    """
    if len(paths) == 1 or not exclude:
        return paths
    starts = {os.path.dirname(GLOB.split(path)[0]) if GLOB.search(path) else path.rstrip("/") for path in paths}

    def stays(path: str) -> bool:
        if GLOB.search(path) or not is_excluded(exclude, path, os.path.basename(path.rstrip("/"))):
            return True
        names = path.rstrip("/").split("/")
        return any("/".join(names[:depth]) in starts for depth in range(len(names)))

    kept = list(filter(stays, paths))
    if not kept:
        raise UsageError("--exclude leaves out every input")
    return kept


def _named_file(path: str) -> DataFile | None:
    if is_remote(path):
        names = () if path.endswith("/") else (path, path + ".idx")
        found = next(filter(filesystem.is_file, names), None)
    elif path == "-" or (os.path.exists(path) and not os.path.isdir(path)):
        found = path
    else:
        # The prefix of Megatron's two files. A folder of that name may hold no more than their cache.
        is_prefix = os.path.exists(path + ".idx") and os.path.exists(path + ".bin")
        found = path + ".idx" if is_prefix and not (os.path.isdir(path) and files_below(path)) else None
    return None if found is None else DataFile(found, os.path.basename(found))


def _search(path: str, tree_at: Callable[[str], Tree], options: ListingOptions) -> "tuple[Search, list[str]]":
    from seqtool.datasets.folders.search import Search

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


def _dataset(search: "Search", found: list[str], options: ListingOptions) -> list[DataFile]:
    from seqtool.datasets.folders import dataset, doubts, own_runs, spark_stream, table_formats

    table_formats.check_no_table(search, found)
    found = spark_stream.committed_only(search, found)
    runs = own_runs.find_runs(search, found)
    paths = doubts.without_descriptions(search.tree, _without_indexed(found))
    lengths = dataset.lengths_files(runs, paths, options.lengths_from)
    beside = set(lengths.values()) | _named_by_options(search.tree, paths, options)
    paths = [path for path in paths if path not in beside]
    splits = dataset.check_dataset(search, runs, paths, is_merged=options.output_folder is None)
    splits = {path: split for path, split in splits.items() if split.refusal or options.names_splits}
    if not paths:
        hint = "Hidden files, notes, backups and caches are passed over, and so is what --exclude matches."
        raise DataError("the folder holds no data files", hint=hint)
    return [
        DataFile(path, search.relative(path), False, path != as_text, lengths.get(path), splits.get(path))
        for path, as_text in zip(search.in_natural_order(paths), paths, strict=True)
    ]


def _without_indexed(paths: Sequence[str]) -> list[str]:
    """Leave out each .bin file that a Megatron index stands for."""
    indexed = {path[:-4] + ".bin" for path in paths if path.endswith(".idx")}
    return [path for path in paths if path not in indexed]


def _named_by_options(tree: Tree, paths: Sequence[str], options: ListingOptions) -> set[str]:
    named = [path for path in (options.lengths_from, *options.with_files) if path]
    names, places = set(map(os.path.basename, named)), set(map(tree.real, named))
    return {path for path in paths if os.path.basename(path) in names and tree.real(path) in places}


def _with_own_lengths(files: list[DataFile], options: ListingOptions) -> list[DataFile]:
    """Pair named files with the `STEM.NAME` beside them: if that is named too, or if --lengths-from gives NAME."""
    name, listed = options.lengths_from, {file.path for file in files}

    def paired(file: DataFile) -> DataFile:
        beside = lengths_beside(file.path, name or USUAL_NAME)
        if file.lengths or beside is None:
            return file
        if beside in listed:
            return file._replace(lengths=beside)
        if name is None or (len(files) == 1 and filesystem.is_file(resolved(name))):
            return file
        return file._replace(lengths=beside) if filesystem.is_file(beside) else file

    files = list(map(paired, files))
    pairs = {file.lengths: file.path for file in files if file.lengths}
    if options.output_folder is not None:
        # Each shard is opened again by its name alone, and finds its lengths by the option.
        for lengths, values in pairs.items():
            if name is None or lengths_beside(values, name) != lengths:
                hint = f"Add --lengths-from {shlex.quote(lengths[len(values) - 3 :])}"
                raise UsageError(f"these are flat values, whose lengths are in {lengths}", hint=hint, path=values)
    return [file for file in files if file.path not in pairs]


def _similar(path: str) -> str | None:
    folder, name = os.path.split(path)
    with contextlib.suppress(OSError), os.scandir(folder or os.curdir) as entries:
        return did_you_mean(name, (entry.name for entry in itertools.islice(entries, COMPARED_NAMES))).strip() or None
    return None
