"""Walks a folder, or matches a glob, past everything whose name shows that it is no data."""

import fnmatch
import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence

from seqtool.datasets.files import WILDCARD, exclude_option
from seqtool.datasets.folders.names import is_hidden, is_passed_over, natural_key
from seqtool.datasets.set_record import PREFIX, RecordedFile, read_record
from seqtool.errors import DataError, UsageError
from seqtool.formats import huggingface
from seqtool.storage import filesystem
from seqtool.storage.protocol import Tree
from seqtool.storage.source import reading

GLOB = re.compile(WILDCARD)
MEGATRON_CACHES = ("cache", "index-cache")


class Search:
    """One folder or glob. Paths are `root` joined with the names below it, and come in the order of plain text."""

    def __init__(self, tree: Tree, root: str, exclude: Sequence[str], output_folder: str | None = None) -> None:
        self.tree, self.root = tree, root
        self._exclude = exclude
        self.visited: dict[str, None] = {}  # the folders that were looked into
        self.whole: dict[str, list[str]] = {}  # the files of each folder that was named or matched
        self._start = len(os.path.join(root, ""))
        self._output_folder = output_folder and tree.real(output_folder)
        # The files and folders that a set's record or a dataset_dict.json names. They are data whatever their names.
        self.declared: set[str] = set()
        self.recorded: dict[str, tuple[str, RecordedFile]] = {}  # each with the path of its record
        self._saved: dict[str, int] = {}  # for saved shards: how many of their last names a JSON file puts in order

    def relative(self, path: str) -> str:
        return path[self._start :]

    def is_output_folder(self, folder: str) -> bool:
        return self._output_folder is not None and self.tree.real(folder) == self._output_folder

    def is_excluded(self, path: str) -> bool:
        return is_excluded(self._exclude, path, self.relative(path))

    def head(self, path: str, size: int) -> bytes:
        """Return a file's first bytes, and name the file if that fails."""
        with reading(path):
            return self.tree.read(path, size) or b""

    def doubt(self, cause: str, path: str, if_wanted: str = "If it is data") -> UsageError:
        """Return the refusal of a file or folder, which says how to leave it out and how to take it after all."""
        way = "also name it as one more input."
        output = os.path.join(path, "") if self.tree.is_folder(path) else path
        # As an input of its own it would lose its sub-folder, so a run in place could not replace it.
        if self.is_output_folder(self.root) and "/" in self.relative(output):
            way = f"then change it in a run of its own: {shlex.join([path, '-o', output])}"
        return UsageError(cause, hint=f"Leave it out with {exclude_option(path)}\n{if_wanted}, {way}", path=path)

    def folder(self, folder: str) -> list[str]:
        self.whole[folder] = list(self._walk(folder, frozenset()))
        return self.whole[folder]

    def glob(self, parts: Sequence[str]) -> list[str]:
        found = dict.fromkeys(self._match(self.root, parts, frozenset()))
        return sorted(found, key=self._names)

    def in_natural_order(self, paths: Sequence[str]) -> list[str]:
        return sorted(paths, key=lambda path: [(natural_key(name), name) for name in self._names(path)])

    def _names(self, path: str) -> list[str]:
        """Return the names to sort by. Those of saved shards are equal, so a stable sort keeps their order."""
        names = self.relative(path).split("/")
        return [*names[: -self._saved[path]], ""] if path in self._saved else names

    def _visit(self, folder: str) -> None:
        """Note a folder, and what its records declare."""
        if folder in self.visited:
            return
        self.visited[folder] = None
        entries = self.tree.entries(folder)
        if huggingface.SPLITS in entries:
            self.declared.update(os.path.join(folder, name) for name in huggingface.listed_splits(folder) or [])
        start = len(os.path.join(folder, ""))
        for record in (os.path.join(folder, name) for name in entries if name.startswith(PREFIX)):
            with reading(record):
                files = read_record(record)
            for path, file in files.items():
                parent, name = os.path.split(path)
                if name in huggingface.SIDE_FILES and os.path.join(parent, huggingface.SHARD) in files:
                    continue
                self.recorded[path] = record, file
                below = path
                while len(below) > start and below not in self.declared:
                    self.declared.add(below)
                    below = os.path.dirname(below)

    def _is_passed_over(self, path: str, is_folder: bool) -> bool:
        return path not in self.declared and is_passed_over(os.path.basename(path), is_folder)

    def _walk(self, folder: str, ancestors: frozenset[str]) -> Iterator[str]:
        if (real := self.tree.real(folder)) in ancestors:
            return
        self._visit(folder)
        entries = self.tree.entries(folder)
        if (shards := self._saved_shards(folder)) is not None:
            yield from (shard for shard in shards if not self.is_excluded(shard))
            return
        for name, is_folder in sorted(entries.items()):
            path = os.path.join(folder, name)
            if self._is_left_out(path, is_folder) or self._is_passed_over(path, is_folder):
                continue
            if is_folder:
                yield from self._walk(path, ancestors | {real})
            else:
                yield path

    def _saved_shards(self, folder: str) -> list[str] | None:
        """Return the shards of a saved Dataset or DatasetDict in their order, or None for any other folder."""
        entries = self.tree.entries(folder)
        shards = huggingface.saved_shards(folder, entries)
        if shards is not None:
            self._saved.update(dict.fromkeys(shards, 1))
            return shards
        splits = huggingface.listed_splits(folder) if huggingface.SPLITS in entries else None
        if splits is None:
            return None
        shards = []
        for name in splits:
            path = os.path.join(folder, name)
            if self.is_excluded(path):
                continue
            own = huggingface.saved_shards(path, self.tree.entries(path)) if entries.get(name) else None
            if own is None:
                cause = f"{huggingface.SPLITS} lists this split, and there is no saved dataset here"
                raise DataError(cause, hint=f"Restore it, or read the rest with {exclude_option(path)}", path=path)
            self._visit(path)
            shards += own
        self._saved.update(dict.fromkeys(shards, 2))
        return shards

    def _match(self, folder: str, parts: Sequence[str], ancestors: frozenset[str]) -> Iterator[str]:
        if not parts or list(parts) == ["**"]:
            yield from self.folder(folder)
            return
        self._visit(folder)
        part, rest = parts[0], parts[1:]
        if part == "**":
            if (real := self.tree.real(folder)) in ancestors:
                return
            yield from self._match(folder, rest, ancestors)
            rest, ancestors = parts, ancestors | {real}
        for name, is_folder in self._matching(folder, part).items():
            path = os.path.join(folder, name)
            if self._is_left_out(path, is_folder):
                continue
            if is_folder:
                yield from self._match(path, rest, ancestors)
            elif not rest:
                yield path

    def _matching(self, folder: str, part: str) -> dict[str, bool]:
        """Return the entries that match. A wildcard skips what a folder does, unless it spells that kind of name."""
        if not GLOB.search(part):
            path = os.path.join(folder, part)
            return {part: self.tree.is_folder(path)} if self.tree.exists(path) else {}
        entries = self.tree.entries(folder)
        is_spelled = is_hidden(part) or is_passed_over(part, is_folder=False) or part.startswith("cache-")
        names = [name for name in entries if fnmatch.fnmatchcase(name, part)]
        if not is_spelled:
            names = [name for name in names if not self._is_passed_over(os.path.join(folder, name), entries[name])]
        return {name: entries[name] for name in names}

    def _is_left_out(self, path: str, is_folder: bool) -> bool:
        if self.is_excluded(path):
            return True
        # An output folder inside the input folder holds results, not more input.
        return is_folder and (self.is_output_folder(path) or self._is_megatron_cache(path))

    def _is_megatron_cache(self, folder: str) -> bool:
        """Return whether this is Megatron's `cache/` of sample indices, beside PREFIX.idx or in a folder PREFIX."""
        parent, name = os.path.split(folder)
        if name not in MEGATRON_CACHES or folder in self.declared or self._has_index(folder):
            return False
        return self._has_index(parent) or self.tree.exists(parent + ".idx")

    def _has_index(self, folder: str) -> bool:
        return any(name.endswith(".idx") for name in self.tree.entries(folder))


def is_excluded(patterns: Sequence[str], path: str, relative: str) -> bool:
    """Return whether a glob matches the name, the path below the input, or the whole path."""
    return any(_matches(pattern.rstrip("/"), path, relative) for pattern in patterns)


def _matches(pattern: str, path: str, relative: str) -> bool:
    pairs = [(os.path.basename(relative), pattern), (relative, pattern.removeprefix("./"))]
    if pattern.startswith("**/"):
        pairs.append((relative, pattern.removeprefix("**/")))
    # A leading wildcard would also match the folders above the input.
    if "/" in pattern and not GLOB.match(pattern):
        absolute = filesystem.of(path).absolute
        pairs.append((absolute(path), absolute(pattern)))
    return any(text == wanted or fnmatch.fnmatchcase(text, wanted) for text, wanted in pairs)


def not_excluded(paths: list[str], exclude: Sequence[str]) -> list[str]:
    """Apply --exclude to several inputs, such as a shell makes of `data/*`.

    One that lies inside another input stays: it was excluded there in order to be named here.
    """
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


def glob_of_all(folder: str, paths: Sequence[str]) -> str:
    """Return a quoted glob for these files, which are all the data below the folder."""
    start = os.path.join(folder, "")
    extensions = {os.path.splitext(path)[1] for path in paths}
    extension = extensions.pop() if len(extensions) == 1 else ""
    depth = "**/" if any("/" in path[len(start) :] for path in paths) else ""
    return shlex.quote(f"{glob.escape(start)}{depth}*{extension}")
