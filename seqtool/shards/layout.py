"""Which shards a run has, and what their files in the output folder are called."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from seqtool.datasets.files import MANIFEST, RECORDS, SUCCESS, DataFile, ListingOptions
from seqtool.datasets.listing import data_files
from seqtool.datasets.output_layout import COLUMN, DIGITS, NUMBER, file_name, part_name
from seqtool.engine.context import WHOLE_INPUT, ShardContext
from seqtool.errors import UsageError
from seqtool.options.formats import CSV_NAME, EXTENSIONS, FORMATS
from seqtool.options.run import PART_OPTIONS, RunOptions
from seqtool.shards.fingerprint import Fingerprint
from seqtool.storage.addresses import is_remote, resolved
from seqtool.storage.commit import is_written_through

PART_NUMBER = rf"-\d{{{DIGITS},}}"
OWN_NAMES = (SUCCESS, MANIFEST, RECORDS)
JSONL_SUFFIX = {"gzip": ".gz", "zstd": ".zst"}
_KNOWN = "|".join(re.escape(extension) for extension in [*EXTENSIONS, ".json"])
NAME = re.compile(rf"(.+?)({_KNOWN})?(\.gz|\.zst|\.bz2|\.lz4)?", re.IGNORECASE | re.DOTALL)


class Shard(NamedTuple):
    path: str
    relative: str  # its identity: the path below the folder or glob that found it
    stem: str  # the output, below the output folder, is `stem + extension`
    extension: str
    is_in_place: bool = False  # the output replaces the input
    # In place: the file's stamp when the run began, and the chains that it had been through by then.
    stamp: str = ""
    history: tuple[Fingerprint, ...] = ()
    # What the passes over all files found: for its run, and for its record.
    context: ShardContext = WHOLE_INPUT
    is_retyped: bool = False  # the context's schema is not the file's own
    context_digest: str = ""
    keys_stamp: str = ""  # the file's stamp when it gave the keys of its marks
    answers: Mapping[str, Any] = {}

    @property
    def inputs(self) -> list[str]:
        return with_tokens(self.path)


def with_tokens(path: str) -> list[str]:
    """Return the path, and for a Megatron index that of its tokens too."""
    return [path, path[:-4] + ".bin"] if path.endswith(".idx") else [path]


class Folder(NamedTuple):
    root: str  # ends in a slash, and holds the closing files
    columns: str  # the folders below it that are named for a column, as in `{col}/`

    @classmethod
    def at(cls, output: str) -> "Folder":
        path = resolved(output, "written")
        cut = path.rfind("/", 0, path.index(COLUMN)) + 1 if COLUMN in path else len(path)
        root = path[:cut] or "./"
        if os.path.lexists(root.rstrip("/")) and not os.path.isdir(root):
            raise UsageError("this is a file, where a folder is to be written", path=root.rstrip("/"))
        return cls(root, path[cut:])

    def output(self, shard: Shard, part: str | None = None) -> str:
        return self.root + self.columns + _numbered(shard.stem, part) + shard.extension

    def first_files(self, shard: Shard, options: RunOptions) -> list[str]:
        """Return the shard's output and any file of lengths, with {col} still in them. A first part stands for all."""
        part = part_name(0) if options.writes_parts else None
        lengths = self.lengths_out(shard, options.lengths_out, options.format, part)
        return [self.output(shard, part), lengths] if lengths and "/" in lengths else [self.output(shard, part)]

    def outputs(self, shard: Shard, columns: Sequence[str], options: RunOptions) -> list[str]:
        """Return the shard's files for these columns, below the folder. A first part stands for all."""
        output, *lengths = self.first_files(shard, options)
        paths = [*with_tokens(output), *lengths]
        names = [file_name(column) for column in columns] or [COLUMN]
        each = (path.replace(COLUMN, name) for path in paths for name in (names if COLUMN in path else [""]))
        return [path.removeprefix(self.root) for path in each]

    def lengths_out(self, shard: Shard, given: str | None, format_name: str | None, part: str | None) -> str | None:
        """Each shard's lengths lie beside it: `a.npy` has `a.lengths.npy`. A key of an .npz file stays a key."""
        if given is None or (format_name == "npz" and not given.endswith(".npy")):
            return given
        return f"{self.root}{self.columns}{_numbered(shard.stem, part)}.{os.path.basename(given)}"


def unnumbered(shard: Shard, path: str) -> str:
    """Return the path of one of the shard's files without the number of its part."""
    parent, name = os.path.split(path)
    start = os.path.basename(shard.stem)
    if name.startswith(start):
        name = start + re.sub(f"^{PART_NUMBER}", "", name[len(start) :])
    return os.path.join(parent, name)


def is_among(path: str, outputs: Collection[str]) -> bool:
    """Return whether the file is one of the outputs, where a first part stands for all parts."""
    return path in outputs or re.sub(rf"{PART_NUMBER}(?=(\.[^/-]*)?$)", f"-{part_name(0)}", path) in outputs


def is_written_name(name: str, paths: Sequence[str], folder: Folder, options: RunOptions) -> bool:
    """Return whether a run on these inputs could write a file of this name, which is a path below the folder."""
    return name.partition("/")[0] in OWN_NAMES or any(
        os.path.basename(unnumbered(shard, name)) == os.path.basename(unnumbered(shard, path))
        for shard in find_shards(paths, folder, options)[1]
        for path in folder.outputs(shard, [], options)
    )


def find_shards(paths: Sequence[str], folder: Folder, options: RunOptions) -> tuple[list[DataFile], list[Shard]]:
    """Return the run's data files, and a shard for each."""
    if not paths or any(map(is_written_through, paths)):
        raise UsageError("a pipe has no name to give its output in a folder", hint="Name files, or give -o FILE.")
    places = Places()
    root = places.of(folder.root)
    files, shards = [], []
    for file in data_files(paths, ListingOptions.of(options, folder.root)):
        path, relative = file.path, file.relative
        # An output folder inside an input folder holds results, not more input.
        place = places.of_name(path)
        if place.startswith(root) and place.endswith("/" + relative) and len(place) - len(relative) < len(root):
            continue
        files.append(file)
        source = file.source if options.source_as else ""
        context = ShardContext(source=source, is_beside_other_formats=file.is_beside_other_formats)
        shard = Shard(path, relative, *_output_name(relative, options), context=context)
        shards.append(shard._replace(is_in_place=places.of(folder.output(shard)) == places.of(path)))
    if not shards:
        raise UsageError("the only data files are those in the output folder", path=folder.root)
    _check_names(shards, folder, options, places)
    return files, shards


def _output_name(relative: str, options: RunOptions) -> tuple[str, str]:
    folder, name = os.path.split(relative)
    if (table := CSV_NAME.search(name)) and table.start():
        # CSV is only read.
        name = name[: table.start()] + ".parquet"
    match = NAME.fullmatch(name)
    assert match is not None, "a file has a name"
    stem, extension, packing = match.groups("")
    is_text = EXTENSIONS.get(extension.lower()) == "jsonl" or extension.lower() == ".json"
    if options.format is not None and EXTENSIONS.get(extension.lower()) != options.format:
        extension, packing = FORMATS[options.format].extensions[0], ""
        is_text = options.format == "jsonl"
    # Only JSON Lines is written compressed as a whole.
    if is_text and options.compression is not None:
        packing = JSONL_SUFFIX.get(options.compression, "")
    elif not is_text or packing.lower() not in JSONL_SUFFIX.values():
        packing = ""
    return os.path.join(folder, stem), extension + packing


def _numbered(stem: str, part: str | None) -> str:
    return stem if part is None else f"{stem}-{part}"


def _check_names(shards: list[Shard], folder: Folder, options: RunOptions, places: "Places") -> None:
    readers = {places.of(path): shard for shard in shards for path in shard.inputs}
    writers: dict[str, Shard] = {}
    for shard in shards:
        parts = (shard.stem + shard.extension).split("/")
        has_field = COLUMN in shard.relative or (options.writes_parts and NUMBER in shard.relative)
        if parts[0] in OWN_NAMES or ".." in parts or has_field:
            raise UsageError(f"{shard.relative!r} cannot be the name of a file in the output folder", path=shard.path)
        for name in folder.first_files(shard, options):
            if (other := writers.setdefault(place := places.of(name), shard)) is not shard:
                hint = "Name a folder or a quoted glob above both, which keeps their sub-folders, or rename one."
                raise UsageError(f"{other.path} and {shard.path} would both be written to {name}", hint=hint)
            if place in readers and not (readers[place] is shard and shard.is_in_place):
                raise UsageError(f"its output would replace the input {name}", hint=_ELSEWHERE, path=shard.path)
        if shard.is_in_place and (obstacle := _obstacle_to_in_place(shard, options)):
            raise UsageError(f"a shard cannot replace its input {obstacle}", hint=_ELSEWHERE, path=shard.path)


_ELSEWHERE = "Write to another folder."


def _obstacle_to_in_place(shard: Shard, options: RunOptions) -> str | None:
    """Where a second attempt could take the first one's result for its input."""
    flags = options.given("workers", "scheduler", *PART_OPTIONS)
    return "in a bucket" if is_remote(shard.path) else f"with {flags[0]}" if flags else None


class Places:
    """Spells each file one way. Thousands share a few folders, so only those and real links are resolved."""

    def __init__(self) -> None:
        self._folders: dict[str, str] = {}

    def of(self, path: str) -> str:
        return os.path.realpath(path) if not is_remote(path) and os.path.islink(path) else self.of_name(path)

    def of_name(self, path: str) -> str:
        """Of a link itself, and not of its target."""
        if is_remote(path):
            return path
        folder, name = os.path.split(path)
        if folder not in self._folders:
            self._folders[folder] = os.path.realpath(folder)
        return os.path.join(self._folders[folder], name)
