"""The few questions that the rules ask of a file system, and a disk's answers."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator

from seqtool.storage.source import reading

# The names in a folder, each with whether it is a folder itself.
Entries = dict[str, bool]


class Tree(ABC):
    @abstractmethod
    def entries(self, folder: str) -> Entries:
        """List a folder. A missing one is empty."""

    @abstractmethod
    def exists(self, path: str) -> bool:
        """Whether there is a file or a folder at the path."""

    @abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abstractmethod
    def head(self, path: str, size: int) -> bytes:
        """Read up to `size` bytes from the start of a file."""

    @abstractmethod
    def real(self, path: str) -> str:
        """Spell a path the one way that it shares with its aliases."""

    @abstractmethod
    def ancestors(self, folder: str) -> Iterator[str]:
        """Yield the real paths of the folders above this one, the nearest first."""


class DiskTree(Tree):
    def __init__(self) -> None:
        self._listed: dict[str, Entries] = {}

    def entries(self, folder: str) -> Entries:
        if folder not in self._listed:
            self._listed[folder] = {}
            if self.is_folder(folder):
                with reading(folder), os.scandir(folder or os.curdir) as scan:
                    self._listed[folder] = {entry.name: entry.is_dir() for entry in scan}
        return self._listed[folder]

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path or os.curdir)

    def head(self, path: str, size: int) -> bytes:
        with reading(path), open(path, "rb") as file:
            return file.read(size)

    def real(self, path: str) -> str:
        return os.path.realpath(path)

    def ancestors(self, folder: str) -> Iterator[str]:
        folder = self.real(folder)
        while (parent := os.path.dirname(folder)) != folder:
            yield parent
            folder = parent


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

    def head(self, path: str, size: int) -> bytes:
        # A new file with the name of a description, such as a report, is taken to be one.
        return self._tree.head(path, size) if self._tree.exists(path) else b"{}"

    def real(self, path: str) -> str:
        return self._tree.real(path)

    def ancestors(self, folder: str) -> Iterator[str]:
        return self._tree.ancestors(folder)
