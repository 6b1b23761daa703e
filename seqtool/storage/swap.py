"""Puts staged files in the place of the old ones, so that old and new never stand together."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote
from seqtool.storage.staging import StagedFile, backup_path
from seqtool.storage.write_back import sync

if TYPE_CHECKING:
    from seqtool.storage.unfinished import FileSet


class Markers:
    """This run's marker of an unfinished set, and those that killed runs left. Without a set it does nothing."""

    def __init__(self, files: "FileSet | None", paths: list[str]) -> None:
        self.root = None if files is None or is_remote(files.root) else files.root
        self._files, self._paths = files, paths
        self._own: str | None = None
        self._earlier: list[str] = []

    @property
    def is_placed(self) -> bool:
        return self._own is not None

    def place(self) -> None:
        """Write this run's marker durably, unless it stands already."""
        if self._files is None or self.is_placed:
            return
        self._earlier = list(self._files.left_markers())
        self._own, content = self._files.new_marker(self._paths)
        if is_remote(self._own):
            from seqtool.storage.s3 import upload

            upload.publish([(self._own, len(content), [content])])
            return
        folders = _make_folder(os.path.dirname(self._own))
        with open(self._own, "xb") as file:
            file.write(content)
            file.flush()
            sync(file.fileno())
        sync_folders(set(folders))

    def withdraw(self) -> None:
        """Remove this run's marker, since the old files are as they were."""
        if self._own is not None:
            filesystem.remove(self._own)
            with contextlib.suppress(OSError):
                os.rmdir(os.path.dirname(self._own))

    def clear(self) -> None:
        """Remove all of the set's markers, since it is whole."""
        for path in self._earlier:
            filesystem.remove(path)
        self.withdraw()


def swap_files(new: list[StagedFile], obsolete: list[str], markers: Markers) -> None:
    """Publish the new files in order, and remove the obsolete ones. After an error the old files are back."""
    folders: set[str] = set()
    for folder in {os.path.dirname(staged.path) for staged in new}:
        folders.update(_make_folder(folder))
    paths = list(dict.fromkeys([*(staged.path for staged in reversed(new)), *obsolete]))
    if len(paths) == 1 and markers.root is None:
        os.replace(new[0].give_name(), new[0].path)
        sync_folders(folders)
        _remove_backups(paths)
        markers.clear()
        return
    folders.update(filter(os.path.isdir, map(os.path.dirname, obsolete)))
    with _locked(markers.root or os.path.dirname(new[0].path)):
        _replace_set(paths, new, folders, markers)
        _remove_backups(paths)
        if markers.root is not None:
            _remove_empty_folders(obsolete, os.path.realpath(markers.root))
        markers.clear()


def sync_folders(folders: set[str]) -> None:
    for folder in sorted(folders):
        # A drop box may be written to, but not opened.
        with contextlib.suppress(PermissionError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                sync(descriptor)
            finally:
                os.close(descriptor)


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Keep two runs from swapping their sets of files at once, where the file system has locks."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _replace_set(paths: list[str], new: list[StagedFile], folders: set[str], markers: Markers) -> None:
    old = [path for path in paths if os.path.lexists(path)]
    has_uploaded = markers.is_placed  # which cannot be taken back
    try:
        markers.place()
        for path in old:
            os.replace(path, backup_path(path))
        if old:
            sync_folders(folders)
        for staged in new:
            os.replace(staged.give_name(), staged.path)
        sync_folders(folders)
    except BaseException:
        # Stopping at a second failure leaves files missing, but never a mix.
        with contextlib.suppress(OSError):
            for staged in reversed(new):
                if staged.is_at(staged.path):
                    os.unlink(staged.path)
            for path in reversed(old):
                if not os.path.lexists(path):
                    os.replace(backup_path(path), path)
            if not has_uploaded:
                markers.withdraw()
        raise


def _remove_backups(paths: list[str]) -> None:
    for path in reversed(paths):
        with contextlib.suppress(OSError):
            os.unlink(backup_path(path))


def _remove_empty_folders(removed: list[str], root: str) -> None:
    """Remove the folders below the root that held nothing but these files."""
    for path in removed:
        folder = os.path.dirname(path)
        with contextlib.suppress(OSError):
            while folder.startswith(os.path.join(root, "")):
                os.rmdir(folder)
                folder = os.path.dirname(folder)


def _make_folder(folder: str) -> list[str]:
    """Make a folder. Return it, and those above it that gained an entry."""
    changed = [folder]
    while not os.path.exists(changed[-1]):
        changed.append(os.path.dirname(changed[-1]))
    os.makedirs(folder, exist_ok=True)
    return changed
