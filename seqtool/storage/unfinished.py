"""Markers that stand beside a set of files while it is being replaced, so that a killed run's set is not read as whole.

A marker lists the old and the new files. It is on the disk before the first of them moves, and goes after the last.
"""

import contextlib
import json
import os
import zlib

from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote
from seqtool.storage.disks import sync
from seqtool.storage.local import make_folder, sync_folders

MARKERS = ".seqtool-unfinished"  # a folder, in the one that holds the set


class FileSet:
    """The files that one `-o` pattern writes, whichever run wrote them, and their markers."""

    def __init__(self, root: str, pattern: str) -> None:
        self.root = root  # the folder above the first field: absolute, with a last slash
        self.key = f"{zlib.crc32(os.fsencode(pattern)):08x}"
        self.marker: str | None = None  # this run's, once it is placed
        self._earlier: list[str] = []

    def mark(self, paths: list[str]) -> None:
        """Write this run's marker for these files durably, unless it stands already."""
        if self.marker is not None:
            return
        self._earlier = list(self.left_markers())
        self.marker = f"{self.root}{MARKERS}/{self.key}-{os.urandom(6).hex()}"
        content = json.dumps([filesystem.absolute(path).removeprefix(self.root) for path in paths]).encode()
        if is_remote(self.marker):
            from seqtool.storage.s3 import upload

            upload.publish([(self.marker, len(content), [content])])
            return
        folders = make_folder(self.root + MARKERS)
        with open(self.marker, "xb") as file:
            file.write(content)
            file.flush()
            sync(file.fileno())
        sync_folders(folders)

    def withdraw_marker(self) -> None:
        """Remove this run's marker, since the old files are as they were."""
        if self.marker is not None:
            filesystem.remove(self.marker)
            with contextlib.suppress(OSError):
                os.rmdir(self.root + MARKERS)

    def clear_markers(self) -> None:
        """Remove all of the set's markers, since it is whole."""
        for path in self._earlier:
            filesystem.remove(path)
        self.withdraw_marker()

    def left_markers(self) -> dict[str, list[str]]:
        """Return the markers that killed runs left for this set, each with its files."""
        return markers_in(self.root, self.key)


def markers_in(root: str, key: str = "") -> dict[str, list[str]]:
    """Return a folder's markers whose names begin with `key`, each with the files that it lists."""
    folder = os.path.join(root, MARKERS)
    files = filesystem.of(folder)
    markers: dict[str, list[str]] = {}
    for name in files.entries(folder):
        if name.startswith(key):
            path = os.path.join(folder, name)
            markers[path] = []
            # A run that was killed while it wrote the marker had moved nothing.
            with contextlib.suppress(ValueError, TypeError):
                markers[path] = [os.path.join(root, listed) for listed in json.loads(files.read(path) or b"")]
    return markers
