"""Puts staged files in the place of the old ones, so that old and new never stand together."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from seqtool.storage.addresses import is_remote
from seqtool.storage.local import make_folder, sync_folders
from seqtool.storage.staging import StagedFile, backup_path, remove_backup

if TYPE_CHECKING:
    from seqtool.storage.unfinished import FileSet


def swap_files(new: list[StagedFile], obsolete: list[str], files: "FileSet | None", marked: list[str]) -> None:
    """Publish the new files in order, and remove the obsolete ones. After an error the old files are back.

    If they are a set of parts or splits, a marker that lists the `marked` paths stands meanwhile.
    """
    folders = set(filter(os.path.isdir, map(os.path.dirname, obsolete)))
    for folder in {os.path.dirname(staged.path) for staged in new}:
        folders.update(make_folder(folder))
    paths = list(dict.fromkeys([*(staged.path for staged in reversed(new)), *obsolete]))
    root = None if files is None or is_remote(files.root) else files.root
    with _locked(root or os.path.dirname(new[0].path)):
        _replace_set(paths, new, folders, files, marked)
        for path in reversed(paths):
            remove_backup(path)
        if root is not None:
            remove_empty_folders(obsolete, os.path.realpath(root))
        if files is not None:
            files.clear_markers()


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Keep two runs from swapping their sets of files at once, where the file system has locks."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _replace_set(
    paths: list[str], new: list[StagedFile], folders: set[str], files: "FileSet | None", marked: list[str]
) -> None:
    old = [path for path in paths if os.path.lexists(path)]
    has_uploaded = files is not None and files.marker is not None  # which cannot be taken back
    try:
        if files is not None:
            files.mark(marked)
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
            if files is not None and not has_uploaded:
                files.withdraw_marker()
        raise


def remove_empty_folders(removed: list[str], root: str) -> None:
    """Remove the folders below the root that held nothing but these files."""
    for path in removed:
        folder = os.path.dirname(path)
        with contextlib.suppress(OSError):
            while folder.startswith(os.path.join(root, "")):
                os.rmdir(folder)
                folder = os.path.dirname(folder)
