"""The one place where an output path is opened. What is written appears whole, or the old files stay."""

import contextlib
import fcntl
import os
import re
import stat
from collections.abc import Iterator
from types import TracebackType
from typing import BinaryIO, cast

from seqtool.errors import UsageError
from seqtool.runtime.descriptors import scratch_file, widen_pipe
from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote, resolved
from seqtool.storage.output_file import OutputFile, writing
from seqtool.storage.pipe_sink import PipeSink, PipeSinks
from seqtool.storage.staging import StagedFile, backup_path
from seqtool.storage.write_back import sync

STANDARD_OUTPUT = "standard output"
OWN_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d+)")
STANDARD_DESCRIPTORS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}


class Commit:
    """Files that appear together when the `with` block ends without an error.

    One file takes the old one's place in a single rename. Of several, all the old ones are moved aside before the
    first new one appears, so that old and new are never seen together; the last created goes first and comes last.
    What goes to a bucket waits on the local disk until all of it is written. A pipe gets its last bytes after all
    that, or later still, when the caller's own `pipes` end.
    """

    def __init__(self, pipes: PipeSinks | None = None) -> None:
        self._own_pipes = PipeSinks()
        self._pipes = pipes or self._own_pipes
        self._files: list[OutputFile] = []
        self._staged: list[tuple[OutputFile, StagedFile]] = []
        self._begun: list[StagedFile] = []  # each from before its file exists
        self._spooled: list[tuple[OutputFile, OutputFile]] = []
        self._scratch: list[OutputFile] = []
        self._obsolete: list[str] = []
        self._uploads: dict[str, OutputFile] = {}
        self._is_prepared = False
        self._is_cancelled = False

    @property
    def files(self) -> list[OutputFile]:
        """Those that were created, in order."""
        return self._files

    @property
    def size(self) -> int:
        return sum(file.size for file in self._files)

    def create(self, path: str, seekable: bool = False) -> OutputFile:
        """A pipe or a device is written through; if the writer must seek, by way of a copy on disk."""
        if is_remote(path := resolved(path, "written")):
            return self._stage_upload(path)
        name = STANDARD_OUTPUT if path == "-" else path
        with writing(name):
            if (descriptor := _open_through(path)) is None:
                return self._stage(path)
        widen_pipe(descriptor)
        is_sink = os.path.samestat(os.fstat(descriptor), os.stat(os.devnull))
        file = OutputFile(name, descriptor, is_seekable=True) if is_sink else self._pipes.open(name, descriptor)
        self._files.append(file)
        if not seekable or is_sink:
            return file
        self._spooled.append((copy := self.scratch(name), file))
        return copy

    def scratch(self, name: str) -> OutputFile:
        """Room for what will be copied into the output `name`."""
        with scratch_file() as unnamed:
            self._scratch.append(OutputFile(f"a temporary copy of {name}", os.dup(unnamed.fileno()), is_seekable=True))
        return self._scratch[-1]

    def remove(self, path: str) -> None:
        """An old file that belongs to the set, and has no successor."""
        folder, name = os.path.split(path)
        self._obsolete.append(path if is_remote(path) else os.path.join(os.path.realpath(folder), name))

    def cancel(self) -> None:
        """Let the `with` block end without publishing anything."""
        self._is_cancelled = True

    def _stage_upload(self, address: str) -> OutputFile:
        if address in self._uploads:
            raise UsageError("two outputs would be written to this one file", path=address)
        file = self._uploads[address] = self.scratch(address)
        file.path = address
        self._files.append(file)
        return file

    def _stage(self, path: str) -> OutputFile:
        real = os.path.realpath(path)
        if any(staged.path == real for _, staged in self._staged):
            raise UsageError("two outputs would be written to this one file", path=path)
        self._begun.append(staged := StagedFile(real))
        staged.open()
        self._staged.append((file := OutputFile(path, staged.descriptor, is_seekable=True, is_durable=True), staged))
        self._files.append(file)
        return file

    def __enter__(self) -> "Commit":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        is_whole = False
        try:
            if error is None and not self._is_cancelled:
                self._publish()
                self._own_pipes.end()
                is_whole = True
        finally:
            for staged in self._begun:
                staged.discard()
            for file in self._files + self._scratch:
                if not (is_whole and isinstance(file, PipeSink)):
                    file.detach_from_file()

    def prepare(self) -> None:
        """Do all that is likely to fail short of publishing: send what was spooled, and sync each file."""
        if self._is_prepared:
            return
        for copy, file in self._spooled:
            for block in copy.blocks():
                file.write(block)
        for file, staged in self._staged:
            file.finish_writes()
            with writing(file.name):
                sync(staged.descriptor)
                file.check_write_back()
                staged.give_name()
        self._is_prepared = True

    def _publish(self) -> None:
        self.prepare()
        if self._uploads:
            from seqtool.storage.s3 import upload

            for address, file in self._uploads.items():
                upload.check_size(address, file.size)
            uploads = [(address, file.blocks()) for address, file in self._uploads.items()]
            upload.publish(uploads, list(filter(is_remote, self._obsolete)))
        if not self._staged:
            return
        folders: set[str] = set()
        for file, staged in self._staged:
            with writing(file.name):
                folders.update(_make_folder(os.path.dirname(staged.path)))
        new = [staged for _, staged in self._staged]
        obsolete = [path for path in self._obsolete if not is_remote(path)]
        paths = list(dict.fromkeys([*(staged.path for staged in reversed(new)), *obsolete]))
        with writing(self._staged[0][0].name):
            if len(paths) == 1:
                os.replace(new[0].give_name(), new[0].path)
                _sync_folders(folders)
                with contextlib.suppress(OSError):
                    os.unlink(backup_path(new[0].path))
            else:
                with _locked(os.path.dirname(new[0].path)):
                    _replace_set(paths, new, folders)
                    for path in reversed(paths):
                        with contextlib.suppress(OSError):
                            os.unlink(backup_path(path))


@contextlib.contextmanager
def atomic_file(path: str, pipes: PipeSinks | None = None) -> Iterator[BinaryIO]:
    with Commit(pipes) as commit:
        yield cast(BinaryIO, commit.create(path))


def remove_durably(paths: list[str]) -> None:
    """The files stay gone after a power cut, whatever is written later."""
    for path in paths:
        with writing(path):
            if filesystem.remove(path):
                _sync_folders({os.path.dirname(path) or os.curdir})


def is_written_through(path: str) -> bool:
    """Whether the path is a pipe, a device or an open descriptor, which cannot be replaced."""
    if _own_descriptor(path) is not None:
        return True
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def _own_descriptor(path: str) -> int | None:
    return int(match[1]) if (match := OWN_DESCRIPTOR.fullmatch(path)) else STANDARD_DESCRIPTORS.get(path)


def _open_through(path: str) -> int | None:
    if (own := _own_descriptor(path)) is not None:
        return os.dup(own)
    if os.path.isdir(path):
        raise UsageError("this is a folder, where a file is to be written", path=path)
    return os.open(path, os.O_WRONLY) if is_written_through(path) else None


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Keep two runs from swapping their sets of files at once, where the file system has locks."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _replace_set(paths: list[str], new: list[StagedFile], folders: set[str]) -> None:
    old = [path for path in paths if os.path.lexists(path)]
    try:
        for path in old:
            os.replace(path, backup_path(path))
        if old:
            _sync_folders(folders)
        for staged in new:
            os.replace(staged.give_name(), staged.path)
        _sync_folders(folders)
    except BaseException:
        # Stopping at a second failure leaves files missing, but never a mix.
        with contextlib.suppress(OSError):
            for staged in reversed(new):
                if staged.is_at(staged.path):
                    os.unlink(staged.path)
            for path in reversed(old):
                if not os.path.lexists(path):
                    os.replace(backup_path(path), path)
        raise


def _make_folder(folder: str) -> list[str]:
    """The folder, and those above it that gained an entry."""
    changed = [folder]
    while not os.path.exists(changed[-1]):
        changed.append(os.path.dirname(changed[-1]))
    os.makedirs(folder, exist_ok=True)
    return changed


def _sync_folders(folders: set[str]) -> None:
    for folder in sorted(folders):
        # A drop box may be written to, but not opened.
        with contextlib.suppress(PermissionError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                sync(descriptor)
            finally:
                os.close(descriptor)
