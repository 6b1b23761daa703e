"""The one place where an output path is opened. What is written appears whole, or the old files stay."""

import contextlib
import os
import stat
import threading
import zlib
from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import TYPE_CHECKING, BinaryIO, cast

from seqtool.errors import RunError, UsageError
from seqtool.runtime.descriptors import scratch_file, widen_pipe
from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote, resolved
from seqtool.storage.disks import sync
from seqtool.storage.output_file import OutputFile, writing
from seqtool.storage.pipe_sink import PipeSink, PipeSinks
from seqtool.storage.staging import StagedFile, sweep

if TYPE_CHECKING:
    from seqtool.storage.unfinished import FileSet

SIGNED_BYTES = 64 << 10
STANDARD_OUTPUT = "standard output"
STANDARD_DESCRIPTORS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}


class Commit:
    """Files that appear together when the `with` block ends without an error.

    One file takes the old one's place in a single rename. Of several, all the old ones are moved aside before the
    first new one appears, so that old and new are never seen together; the last created goes first and comes last.
    What goes to a bucket waits on the local disk until all of it is written. A pipe gets its last bytes after all
    that, or later still, when the caller's own `pipes` end.
    """

    def __init__(self, pipes: PipeSinks | None = None) -> None:
        self.files: list[OutputFile] = []  # those that are open, in the order of their creation
        self.signatures: dict[str, str] = {}  # of those that were closed, by their paths
        self.file_set: FileSet | None = None  # gets a marker for as long as it is incomplete
        self._own_pipes = PipeSinks()
        self._pipes = pipes or self._own_pipes
        self._closed_bytes = 0
        self._staged: dict[str, StagedFile] = {}  # by real path, each from before its file exists
        self._unsynced: dict[OutputFile, StagedFile] = {}
        self._uploads: dict[str, tuple[OutputFile, int, int | None]] = {}  # a file, and a start and a stop in it
        self._closed_uploads: OutputFile | None = None  # one after another
        self._spooled: list[tuple[OutputFile, OutputFile]] = []
        self._scratch: list[OutputFile] = []
        self._collected: list[OutputFile] | None = None
        self._obsolete: list[str] = []
        self._shared_staging: str | None = None
        self._is_cancelled = self._has_ended = False
        # The thread that opens the next part may outlast a failed run.
        self._lock = threading.RLock()

    @property
    def paths(self) -> list[str]:
        """The paths of all files that were created."""
        return [*self.signatures, *(file.path for file in self.files)]

    @property
    def size(self) -> int:
        return self._closed_bytes + sum(file.size for file in self.files)

    def create(self, path: str, seekable: bool = False) -> OutputFile:
        """Open a new file. A pipe or a device is written through; if the writer must seek, by way of a copy on disk."""
        path = resolved(path, "written")
        if is_remote(path):
            return self._stage_upload(path)
        name = STANDARD_OUTPUT if path == "-" else path
        with writing(name):
            descriptor = _open_through(path)
            if descriptor is None:
                return self._stage(path)
        widen_pipe(descriptor)
        is_sink = os.path.samestat(os.fstat(descriptor), os.stat(os.devnull))
        file = OutputFile(name, descriptor, is_seekable=True) if is_sink else self._pipes.open(name, descriptor)
        self.files.append(file)
        if not seekable or is_sink:
            return file
        copy = self.scratch(name)
        self._spooled.append((copy, file))
        return copy

    def scratch(self, name: str) -> OutputFile:
        """Open a temporary file for what will be copied into the output `name`."""
        with scratch_file() as unnamed:
            file = OutputFile(f"a temporary copy of {name}", os.dup(unnamed.fileno()), is_seekable=True)
        self._scratch.append(file)
        if self._collected is not None:
            self._collected.append(file)
        return file

    def remove(self, path: str) -> None:
        """Remove an old file that belongs to the set and has no successor, when the new ones appear."""
        folder, name = os.path.split(path)
        self._obsolete.append(path if is_remote(path) else os.path.join(os.path.realpath(folder), name))

    def cancel(self) -> None:
        """Let the `with` block end without publishing anything."""
        self._is_cancelled = True

    def share_staging(self, path: str) -> None:
        """Stage the files from now on in one hidden folder, named after this path."""
        if not is_remote(path):
            self._shared_staging = os.path.realpath(path)
            sweep(self._shared_staging)

    @contextlib.contextmanager
    def collecting(self) -> Iterator[list[OutputFile]]:
        """Give a list of the files on disk that the block opens, for `close`. Any thread may call it."""
        with self._lock:
            if self._has_ended:
                raise RunError("the run has ended")
            self._collected = []
            try:
                yield self._collected
            finally:
                self._collected = None

    def close(self, files: Iterable[OutputFile]) -> None:
        """Sync and close whole files, so that a set may have more of them than a process can hold open."""
        for file in files:
            if any(file is copy for copy, _ in self._spooled):
                continue
            if file in self._unsynced:
                self._sync(file)
            with self._lock:
                if file in self._scratch:
                    self._scratch.remove(file)
                if file in self.files:
                    self.signatures[file.path] = signature(file.size, file.read_at(0, SIGNED_BYTES))
                    self._closed_bytes += file.size
                    self.files.remove(file)
                if file.path in self._uploads:
                    self._closed_uploads = spool = self._closed_uploads or self.scratch(file.path)
                    self._uploads[file.path] = spool, spool.size, spool.size + file.size
                    for block in file.blocks():
                        spool.write(block)
            file.close_descriptor()

    def publish_last(self, paths: Iterable[str]) -> None:
        """Treat these files as if they had been created last."""
        for path in paths:
            if path in self._uploads:
                self._uploads[path] = self._uploads.pop(path)
            elif os.path.realpath(path) in self._staged:
                staged = self._staged.pop(os.path.realpath(path))
                self._staged[staged.path] = staged

    def adopt(self, other: "Commit") -> None:
        """Take over the files of a commit on the same pipes, which then has none. They appear before this one's own."""
        other.prepare()
        for path in other.paths:
            if path in self._uploads or os.path.realpath(path) in self._staged:
                raise UsageError("two outputs would be written to this one file", path=path)
        self._obsolete = [path for path in self._obsolete if path not in other._staged | other._uploads]
        self._staged, other._staged = other._staged | self._staged, {}
        self._uploads, other._uploads = other._uploads | self._uploads, {}
        self._scratch, other._scratch = other._scratch + self._scratch, []
        self.files, other.files = other.files + self.files, []
        self.signatures, other.signatures = other.signatures | self.signatures, {}

    def prepare(self) -> None:
        """Do all that is likely to fail short of publishing: send what was spooled, and sync each file."""
        while self._spooled:
            copy, file = self._spooled.pop(0)
            for block in copy.blocks():
                file.write(block)
        for file in list(self._unsynced):
            self._sync(file)

    def __enter__(self) -> "Commit":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        is_whole = False
        try:
            with self._lock:
                self._has_ended = True
            if error is None and not self._is_cancelled:
                self._publish()
                self._own_pipes.end()
                is_whole = True
        finally:
            for staged in self._staged.values():
                staged.discard()
            for file in self.files + self._scratch:
                if not (is_whole and isinstance(file, PipeSink)):
                    file.detach_from_file()

    def _stage_upload(self, address: str) -> OutputFile:
        if address in self._uploads:
            raise UsageError("two outputs would be written to this one file", path=address)
        file = self.scratch(address)
        file.path = address
        self._uploads[address] = file, 0, None
        self.files.append(file)
        return file

    def _stage(self, path: str) -> OutputFile:
        real = os.path.realpath(path)
        if real in self._staged:
            raise UsageError("two outputs would be written to this one file", path=path)
        staged = self._staged[real] = StagedFile(real, self._shared_staging)
        staged.open()
        file = OutputFile(path, staged.descriptor, is_seekable=True, is_durable=True)
        self._unsynced[file] = staged
        self.files.append(file)
        if self._collected is not None:
            self._collected.append(file)
        return file

    def _sync(self, file: OutputFile) -> None:
        staged = self._unsynced[file]
        file.finish_writes()
        with writing(file.name):
            sync(staged.descriptor)
            staged.give_name()
        del self._unsynced[file]

    def _publish(self) -> None:
        self.prepare()
        files, marked = self.file_set, [*self.paths, *self._obsolete]
        if self._uploads:
            from seqtool.storage.s3 import upload

            uploads = [
                (address, (file.size if stop is None else stop) - start, file.blocks(start, stop))
                for address, (file, start, stop) in self._uploads.items()
            ]
            mark = None if files is None else lambda: files.mark(marked)
            upload.publish(uploads, list(filter(is_remote, self._obsolete)), mark)
        if self._staged:
            new, obsolete = list(self._staged.values()), [path for path in self._obsolete if not is_remote(path)]
            with writing(next(path for path in self.paths if not is_remote(path))):
                if files is None and len({*self._staged, *obsolete}) == 1:
                    new[0].publish()
                else:
                    from seqtool.storage.swap import swap_files

                    swap_files(new, obsolete, files, marked)
        elif files is not None:
            files.clear_markers()


def signature(size: int, start: bytes) -> str:
    """Return a text that tells a file from most others, given its first SIGNED_BYTES. A copy has the same."""
    return f"{size}-{zlib.crc32(start):08x}"


@contextlib.contextmanager
def atomic_file(path: str) -> Iterator[BinaryIO]:
    """Open one file, which appears when the block ends without an error."""
    with Commit() as commit:
        yield cast(BinaryIO, commit.create(path))


def remove_durably(paths: list[str]) -> None:
    """Remove files so that they stay gone after a power cut, whatever is written later."""
    for path in paths:
        with writing(path):
            filesystem.remove(path)


def is_written_through(path: str) -> bool:
    """Return whether the path is a pipe, a device or an open descriptor, which cannot be replaced."""
    if _own_descriptor(path) is not None:
        return True
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def _own_descriptor(path: str) -> int | None:
    folder, _, name = path.rpartition("/")
    is_numbered = folder in ("/dev/fd", "/proc/self/fd") and name.isdecimal()
    return int(name) if is_numbered else STANDARD_DESCRIPTORS.get(path)


def _open_through(path: str) -> int | None:
    own = _own_descriptor(path)
    if own is not None:
        return os.dup(own)
    if os.path.isdir(path):
        raise UsageError("this is a folder, where a file is to be written", path=path)
    return os.open(path, os.O_WRONLY) if is_written_through(path) else None
