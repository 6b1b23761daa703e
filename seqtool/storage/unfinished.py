"""Markers that stand beside a set of files while it is being replaced, so that a killed run's set is not read as whole.

A marker lists the old and the new files. It is on the disk before the first of them moves, and goes after the last.
"""

import contextlib
import json
import os
import zlib
from typing import NamedTuple

from seqtool.storage import filesystem

MARKERS = ".seqtool-unfinished"  # a folder, in the one that holds the set


class FileSet(NamedTuple):
    """Names the files that one `-o` pattern writes, whichever run wrote them."""

    root: str  # the folder above the first field: absolute, with a last slash
    pattern: str  # below the root

    @property
    def key(self) -> str:
        return f"{zlib.crc32(os.fsencode(self.pattern)):08x}"

    def new_marker(self, paths: list[str]) -> tuple[str, bytes]:
        """Return the path and content of a marker for these files."""
        names = [filesystem.absolute(path).removeprefix(self.root) for path in paths]
        return f"{self.root}{MARKERS}/{self.key}-{os.urandom(6).hex()}", json.dumps(names).encode()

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
