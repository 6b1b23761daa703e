"""A bucket's objects as files in a tree of folders."""

import contextlib
import functools
from collections.abc import Iterator

from seqtool.errors import RunError
from seqtool.storage.addresses import S3
from seqtool.storage.protocol import Entries, FileSystem
from seqtool.storage.s3.client import delete, entries_of, exists, keys_below, read_start, version_of
from seqtool.storage.s3.download import ObjectSource


class Bucket(FileSystem):
    """Lists all below `root` at once. Above it there may be no permission, and what cannot be seen is not there."""

    def __init__(self, root: str) -> None:
        self._root = self.real(root)

    @functools.cached_property
    def _listed(self) -> dict[str, Entries]:
        listed: dict[str, Entries] = {}
        for key in keys_below(self._root):
            folder = self._root
            *parents, name = key.split("/")
            for parent in parents:
                listed.setdefault(folder, {})[parent] = True
                folder = f"{folder}/{parent}"
            listed.setdefault(folder, {}).setdefault(name, False)
        return listed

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

    def read(self, path: str, size: int | None = None) -> bytes | None:
        return read_start(path, size)

    def real(self, path: str) -> str:
        return path.rstrip("/")

    def ancestors(self, folder: str) -> Iterator[str]:
        folder = self.real(folder)
        while "/" in folder.removeprefix(S3):
            folder = folder.rpartition("/")[0]
            yield folder

    def open(self, path: str) -> ObjectSource:
        return ObjectSource(path)

    def is_file(self, path: str) -> bool:
        return version_of(path) is not None

    def absolute(self, path: str) -> str:
        return path

    def stamp(self, path: str) -> tuple[int, str] | None:
        version = version_of(path)
        return version and (version.size, (version.etag or version.modified).strip('"'))

    def remove(self, path: str) -> None:
        delete(path)

    def _is_below_root(self, folder: str) -> bool:
        return f"{folder}/".startswith(f"{self._root}/")
