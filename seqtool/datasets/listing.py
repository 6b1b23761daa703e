"""From the paths on a command line to the data files that they mean. Only a folder or a glob imports their rules."""

import contextlib
import os
import re
import shlex
from collections.abc import Sequence

from seqtool.datasets.files import WILDCARD, DataFile, ListingOptions, lengths_beside, without_indexed
from seqtool.errors import DataError, UsageError
from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote, resolved
from seqtool.storage.source import reading


def data_files(paths: Sequence[str], options: ListingOptions = ListingOptions()) -> list[DataFile]:
    """List the files of an input, in order. Raise an error for a folder that is not the whole of one dataset."""
    inputs = [(source, resolved(source)) for source in paths or ["-"]]
    if len(inputs) > 1 and options.exclude:
        from seqtool.datasets.folders.search import not_excluded

        wanted = set(not_excluded([place for _, place in inputs], options.exclude))
        inputs = [(source, place) for source, place in inputs if place in wanted]
    files: list[DataFile] = []
    for source, place in inputs:
        with reading(place):
            if file := _named_file(place):
                files.append(file._replace(source=source))
            else:
                from seqtool.datasets.folders.dataset import dataset_files

                files += [file._replace(source=source) for file in dataset_files(place, options)]
    if sum(file.path == "-" for file in files) > 1:
        raise UsageError("standard input is named twice, and can be read only once")
    kept = set(without_indexed([file.path for file in files]))
    files = _with_own_lengths([file for file in files if file.path in kept], options)
    if len(files) > 1 and options.npy_as is None and options.lengths_from is None:
        from seqtool.datasets.utterances import check_no_utterances

        check_no_utterances(files)
    return files


def would_be_found(path: str, inputs: Sequence[str], options: ListingOptions = ListingOptions()) -> str | None:
    """Return the folder or glob among `inputs` that finds `path`, or that would once it exists."""
    path = resolved(path, "written")
    for given in inputs:
        place = resolved(given)
        if is_remote(place) != is_remote(path) or (
            is_remote(path) and not path.startswith(re.split(WILDCARD, place)[0])
        ):
            continue
        # An input that cannot be listed fails when it is opened.
        with contextlib.suppress(UsageError, DataError), reading(place):
            if _named_file(place) is None:
                from seqtool.datasets.folders.dataset import would_find

                if would_find(place, path, options):
                    return given
    return None


def check_order(files: Sequence[DataFile]) -> None:
    """Refuse --with where its rows could be meant for either of two orders of the files."""
    if moved := [file.path for file in files if file.is_reordered]:
        cause = "the order of the files differs between sorting their numbers as numbers and as text"
        hint = "--with could follow either. Name the files one by one, in its order: `ls -v` sorts numbers as numbers."
        raise UsageError(cause, hint=hint, path=moved[0])


def _named_file(path: str) -> DataFile | None:
    if is_remote(path):
        names = () if path.endswith("/") else (path, path + ".idx")
        found = next(filter(filesystem.is_file, names), None)
    elif path == "-" or (os.path.exists(path) and not os.path.isdir(path)):
        found = path
    elif os.path.exists(path + ".idx") and os.path.exists(path + ".bin"):
        from seqtool.datasets.folders.dataset import files_below

        # The prefix of Megatron's two files. A folder of that name may hold no more than their cache.
        found = None if os.path.isdir(path) and files_below(path) else path + ".idx"
    else:
        found = None
    return None if found is None else DataFile(found, os.path.basename(found))


def _with_own_lengths(files: list[DataFile], options: ListingOptions) -> list[DataFile]:
    """Pair named files with the `STEM.NAME` beside them: if that is named too, or if --lengths-from gives NAME."""
    name, listed = options.lengths_from, {file.path for file in files}

    def paired(file: DataFile) -> DataFile:
        beside = lengths_beside(file.path, name)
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
