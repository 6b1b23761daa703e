"""A bucket's objects as a tree of folders."""

import contextlib
from collections.abc import Iterator

from seqtool.datasets.folders.tree import Entries, Tree
from seqtool.errors import RunError
from seqtool.storage.addresses import S3
from seqtool.storage.s3.client import entries_of, exists, keys_below, read_start


class BucketTree(Tree):
    """Lists all below `root` at once. Above it there may be no permission, and what cannot be seen is not there."""

    def __init__(self, root: str) -> None:
        self._root = self.real(root)
        self._listed: dict[str, Entries] = {}
        for key in keys_below(self._root):
            folder, (*parents, name) = self._root, key.split("/")
            for parent in parents:
                self._listed.setdefault(folder, {})[parent] = True
                folder = f"{folder}/{parent}"
            self._listed.setdefault(folder, {}).setdefault(name, False)

    def entries(self, folder: str) -> Entries:
        folder = self.real(folder)
        if folder not in self._listed and not self._is_below_root(folder):
            self._listed[folder] = {}
            with contextlib.suppress(RunError):
                self._listed[folder] = entries_of(folder)
        return self._listed.get(folder, {})

    def exists(self, path: str) -> bool:
        folder, _, name = self.real(path).rpartition("/")
        if self._is_below_root(folder):
            return name in self.entries(folder)
        with contextlib.suppress(RunError):
            return exists(path)
        return False

    def is_folder(self, path: str) -> bool:
        return bool(self.entries(path))

    def head(self, path: str, size: int) -> bytes:
        return read_start(path, size) or b""

    def real(self, path: str) -> str:
        return path.rstrip("/")

    def ancestors(self, folder: str) -> Iterator[str]:
        folder = self.real(folder)
        while "/" in folder.removeprefix(S3):
            folder = folder.rpartition("/")[0]
            yield folder

    def _is_below_root(self, folder: str) -> bool:
        return f"{folder}/".startswith(f"{self._root}/")
