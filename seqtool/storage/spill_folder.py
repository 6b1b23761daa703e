"""A run's own folder in --spill-dir, on a disk or in a bucket, through which its processes pass files."""

import contextlib
import fcntl
import os
import shutil
import socket
import tempfile
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from seqtool.errors import RunError, SeqtoolError, UsageError
from seqtool.runtime.descriptors import COPY_BYTES
from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote, resolved
from seqtool.storage.source import Source

# A listing of input files passes over names that begin with an underscore.
PREFIX = "_seqtool-spill-"
# The file that says that the run goes on. On a disk it holds the name of the machine whose process has locked it.
OWNER = "owner"
ROOM_HINT = "Set --spill-dir to a folder that can be written, with room for twice the uncompressed rows."


class NotShared(UsageError):
    """A worker does not see the run's folder."""


class SpillFolder(NamedTuple):
    """Each file gets a new random name, which nobody learns before the file is whole. So a task may run twice."""

    root: str  # absolute, with a last slash

    def check_shared(self) -> None:
        """Raise an error unless this process sees the folder that the run made."""
        if not filesystem.is_file(self.root + OWNER):
            cause = f"a worker on {socket.gethostname()} does not see the files that this run puts in --spill-dir"
            hint = "Give a folder that all machines mount at the same path, or an s3:// prefix."
            raise NotShared(cause, hint=hint, path=self.root.rpartition(PREFIX)[0])

    @contextlib.contextmanager
    def create(self) -> Iterator[tuple[str, BinaryIO]]:
        """Give a new file's name, and the file. Others can read it once the block has ended."""
        name = os.urandom(12).hex()
        if not is_remote(self.root):
            with _keeping(self.root), open(self.root + name, "xb") as file:
                yield name, file
            return
        from seqtool.storage.s3 import upload

        with _keeping("TMPDIR", "Set TMPDIR to a folder with more room."), tempfile.TemporaryFile() as copy:
            yield name, copy
            size = copy.tell()
            copy.seek(0)
            upload.publish([(self.root + name, size, iter(lambda: copy.read(COPY_BYTES), b""))])
        # A bucket takes objects even after the run has ended and removed the rest.
        if not filesystem.is_file(self.root + OWNER):
            self.remove([name])

    def read(self, name: str, offset: int, size: int) -> bytes:
        try:
            source = filesystem.open_source(self.root + name)
            assert isinstance(source, Source)
            found = source.read_at(offset, size)
        except (UsageError, OSError):
            found = b""
        if len(found) != size:
            hint = "Run it again, with a --spill-dir that all machines share and that nothing else clears."
            raise RunError("a spilled file is gone or cut short", hint=hint, path=self.root + name)
        return found

    def remove(self, names: Iterable[str]) -> None:
        """Remove files that are no longer needed. What stays goes with the folder."""
        paths = [self.root + name for name in names]
        with contextlib.suppress(SeqtoolError, OSError):
            if is_remote(self.root):
                from seqtool.storage.s3.client import connection, delete

                list(connection().threads.map(delete, paths))
            else:
                for path in paths:
                    os.unlink(path)


@contextlib.contextmanager
def spill_folder(parent: str | None, is_private: bool) -> Iterator[SpillFolder]:
    """Make a folder in `parent`, or else in TMPDIR, and remove it afterwards. Only its owner can read a private one."""
    parent = filesystem.absolute(tempfile.gettempdir() if parent is None else resolved(parent, "written"))
    folder = SpillFolder(f"{parent.rstrip('/')}/{PREFIX}{os.urandom(8).hex()}/")
    with _in_bucket(folder) if is_remote(parent) else _on_disk(folder, parent, is_private):
        yield folder


@contextlib.contextmanager
def _in_bucket(folder: SpillFolder) -> Iterator[None]:
    from seqtool.storage.s3 import upload
    from seqtool.storage.s3.client import keys_below

    try:
        upload.publish([(folder.root + OWNER, 0, [])])
        yield
    finally:
        # The owner's file goes first, so that a task which ends later removes its own.
        folder.remove([OWNER])
        with contextlib.suppress(RunError):
            folder.remove(keys_below(folder.root))


@contextlib.contextmanager
def _on_disk(folder: SpillFolder, parent: str, is_private: bool) -> Iterator[None]:
    _clear_abandoned(parent)
    with contextlib.ExitStack() as stack:
        stack.callback(_remove_tree, folder.root)
        with _keeping(parent):
            os.mkdir(folder.root, 0o700 if is_private else 0o777)
            owner = stack.enter_context(open(folder.root + OWNER, "xb", buffering=0))
            if _try_lock(owner):
                owner.write(socket.gethostname().encode())
        yield


def _clear_abandoned(parent: str) -> None:
    """Remove the folders of this machine's killed runs. Another machine's lock may not reach here."""
    with contextlib.suppress(OSError):
        for root in [os.path.join(parent, name) for name in os.listdir(parent) if name.startswith(PREFIX)]:
            with contextlib.suppress(OSError):
                if os.path.islink(root) or os.stat(root).st_uid != os.getuid():
                    continue
                with open(os.path.join(root, OWNER), "r+b", buffering=0) as owner:
                    is_abandoned = owner.read() == socket.gethostname().encode() and _try_lock(owner)
                if is_abandoned:
                    _remove_tree(root)


def _try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove_tree(root: str) -> None:
    """Remove a folder, under another name, so that a task which still runs can add no file meanwhile."""
    root = root.rstrip("/")
    with contextlib.suppress(OSError):
        os.rename(root, f"{root}-ended")
        root += "-ended"
    shutil.rmtree(root, ignore_errors=True)


@contextlib.contextmanager
def _keeping(place: str, hint: str = ROOM_HINT) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot keep a temporary file in {place}: {error.strerror}", hint=hint) from None
