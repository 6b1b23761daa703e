"""Where a loader keeps what it has unpacked: folders that appear whole, and are built by one process at a time.

    CACHE/_loader-SOURCE/lock
    CACHE/_loader-SOURCE/VERSION.KIND/manifest.json, and a file for each buffer

SOURCE follows from the paths and options, and VERSION from the files' sizes and times. Listings pass over a name that
begins with an underscore, so no cache is ever read as data.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from seqtool.api.loader.buffers import OPEN_FILES, Buffer, Extent, File
from seqtool.api.loader.columns import BufferWriter
from seqtool.devices.cache import cache_folder
from seqtool.errors import RunError, UsageError
from seqtool.storage.disks import sync
from seqtool.storage.local import sync_folders

# Of the manifest and the buffers. Each version has folders of its own, so releases can share a cache.
VERSION = 1
MANIFEST = "manifest.json"
WAY_OUT = "Give cache= a folder with room for the unpacked columns."

# Writes buffers, and returns facts about them as plain JSON.
Build = Callable[[BufferWriter], dict[str, Any]]


class Entry(NamedTuple):
    facts: dict[str, Any]
    buffers: dict[str, Buffer]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


class Cache:
    """The entries for one version of one source."""

    def __init__(self, folder: str | None, paths: Sequence[str], source: object, version: object) -> None:
        self._given, self._paths = folder and os.path.abspath(folder), paths
        self._source, self._version = f"_loader-{digest([VERSION, source])}", digest(version)

    def entry(self, kind: str, build: Build) -> Entry:
        """Return the entry, and build it first unless another process has."""
        root = _default_root(self._paths) if self._given is None else self._given
        home, name = os.path.join(root, self._source), f"{self._version}.{kind}"
        folder = os.path.join(home, name)
        if entry := _whole_entry(folder):
            return entry
        with _writing(root):
            os.makedirs(home, exist_ok=True)
            with open(os.path.join(home, "lock"), "ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if _whole_entry(folder) is None:
                    for other in os.listdir(home):
                        if other == name or not other.startswith(("lock", self._version)):
                            shutil.rmtree(os.path.join(home, other), ignore_errors=True)
                    _publish(folder, build)
                entry = _whole_entry(folder)
        if entry is None:
            raise RunError("the cache was removed as soon as it was written", hint=WAY_OUT, path=folder)
        return entry


class Scratch:
    """Stands in for the cache where a source cannot be known again: a table, or a pipe. Its files have no names."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder

    def entry(self, kind: str, build: Build) -> Entry:
        with _writing(self._folder or tempfile.gettempdir()), contextlib.ExitStack() as files:
            if self._folder is not None:
                os.makedirs(self._folder, exist_ok=True)
            writer = BufferWriter(lambda _: files.enter_context(tempfile.TemporaryFile(dir=self._folder)))
            facts, buffers = build(writer), {}
            for name, written in writer.files.items():
                written.flush()
                file = File(f"/dev/fd/{written.fileno()}", name="the loader's copy of its source")
                buffers[name] = Buffer([Extent(file, 0, file.size)], writer.checksums[name])
        return Entry(facts, buffers)


def _publish(folder: str, build: Build) -> None:
    partial = tempfile.mkdtemp(prefix="partial-", dir=os.path.dirname(folder))
    try:
        shutil.copymode(os.path.dirname(folder), partial)
        with contextlib.ExitStack() as files:

            def create(name: str) -> IO[bytes]:
                return files.enter_context(open(os.path.join(partial, name), "w+b"))

            writer = BufferWriter(create)
            facts = build(writer)
            buffers = {name: [file.seek(0, os.SEEK_END), writer.checksums[name]] for name, file in writer.files.items()}
            manifest = create(MANIFEST)
            manifest.write(json.dumps({"version": VERSION, "buffers": buffers, "facts": facts}).encode())
            for file in (*writer.files.values(), manifest):
                file.flush()
                sync(file.fileno())
        sync_folders([partial])
        os.rename(partial, folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _whole_entry(folder: str) -> Entry | None:
    """Open an entry, unless it is missing, or has lost a file or a part of one."""
    try:
        with open(os.path.join(folder, MANIFEST), "rb") as text:
            manifest = json.load(text)
        buffers = {}
        for number, (name, (size, checksum)) in enumerate(manifest["buffers"].items()):
            path = os.path.join(folder, name)
            if os.path.getsize(path) != size:
                return None
            buffers[name] = Buffer([Extent(File(path, number < OPEN_FILES), 0, size)], checksum)
        return Entry(manifest["facts"], buffers)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    except OSError as error:
        raise RunError(f"cannot read the cache: {error.strerror}", hint=WAY_OUT, path=folder) from None


def _default_root(paths: Sequence[str]) -> str:
    """Return a folder that only this user can open, and that lies in none of the source's."""
    base = cache_folder()
    if base is None:
        raise RunError("there is no folder of this user's to keep a cache in", hint=WAY_OUT)
    root = os.path.join(base, "loader")
    for path in paths:
        if os.path.isdir(path) and os.path.realpath(root).startswith(os.path.join(os.path.realpath(path), "")):
            raise UsageError(f"the default cache, {root}, would lie inside the source", hint=WAY_OUT, path=path)
    with _writing(root):
        os.makedirs(root, 0o700, exist_ok=True)
        status = os.stat(root)
        if status.st_uid != os.getuid():
            raise RunError("the default cache belongs to another user", hint=WAY_OUT, path=root)
        if status.st_mode & 0o077:
            os.chmod(root, 0o700)
    return root


@contextlib.contextmanager
def _writing(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write the cache: {error.strerror}", hint=WAY_OUT, path=folder) from None
