"""Helps the rules for folders to ask a tree."""

import os
from collections.abc import Iterator

from seqtool.storage.protocol import Entries, Tree
from seqtool.storage.source import reading


def head(tree: Tree, path: str, size: int) -> bytes:
    """Return a file's first bytes, and name the file if that fails."""
    with reading(path):
        return tree.read(path, size) or b""


class TreeWithFile(Tree):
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
