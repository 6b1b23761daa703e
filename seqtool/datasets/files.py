"""What is known of an input's files by their names, before any is opened."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from seqtool.errors import UsageError
from seqtool.options.run import RunOptions

# What a run to `-o DIR/` leaves there beside the data.
SUCCESS = "_SUCCESS"
MANIFEST = "_manifest.json"
RECORDS = "_shards"

WILDCARD = r"[*?[]"
ARRAYS = (".npy", ".npz", ".bin")

Partition = Mapping[str, str | None]


class FolderSplit(NamedTuple):
    """The split of a Hugging Face folder that a file belongs to."""

    name: str
    refusal: UsageError | None  # for a run that would merge it with the folder's others


class DataFile(NamedTuple):
    path: str
    relative: str  # below the folder, or the fixed start of the glob, that found it; else the file's name
    is_named: bool = True  # on the command line, and not found in a folder or by a glob
    is_reordered: bool = False  # it would have another place if the numbers in names were sorted as text
    lengths: str | None = None  # the file of its own lengths or offsets
    partition: Mapping[str, str | None] = {}  # the values that its folders give, as in `day=1/`
    split: FolderSplit | None = None
    source: str = ""  # the input that found it, as the user wrote it
    is_beside_other_formats: bool = False  # its folder or glob has files that are named as Parquet, JSON or the like
    is_recorded: bool = False  # as an output of seqtool


class ListingOptions(NamedTuple):
    """What a run adds to the rules for folders and globs."""

    exclude: tuple[str, ...] = ()  # the globs of --exclude
    # The folder that this run writes shards to. It may be unfinished, since the run is about to finish it.
    output_folder: str | None = None
    lengths_from: str | None = None  # or --offsets-from
    with_files: tuple[str, ...] = ()  # the files of --with
    names_splits: bool = False  # the output has {split}, so even a folder of one split gives that column
    npy_as: str | None = None

    @classmethod
    def of(cls, options: RunOptions, output_folder: str | None = None) -> "ListingOptions":
        with_files = tuple(entry.partition("=")[2] for entry in options.with_)
        return cls(
            tuple(options.exclude),
            output_folder,
            options.lengths_from or options.offsets_from,
            with_files,
            options.names_splits,
            options.npy_as,
        )


def lengths_beside(path: str, name: str | None) -> str | None:
    """Return where `-o DIR/ --lengths-out NAME` puts the lengths of an array file. Without a name, take the usual."""
    return f"{path[:-4]}.{os.path.basename(name or 'lengths.npy')}" if path.endswith(ARRAYS) else None


def without_indexed(paths: Sequence[str]) -> list[str]:
    """Leave out each .bin file that a Megatron index stands for."""
    indexed = {path[:-4] + ".bin" for path in paths if path.endswith(".idx")}
    return [path for path in paths if path not in indexed]


def exclude_option(path: str) -> str:
    """Return the option that leaves this path out, ready for a shell."""
    return f"--exclude {shlex.quote(path)}"
