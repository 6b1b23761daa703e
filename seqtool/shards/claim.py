"""Keeps two runs from writing one folder at once.

A run holds a file `_shards/run-ID`, where ID follows from its chain and its inputs. A lock on that file refuses a
second run at once. Where locks do not reach, as in a bucket or between NFS clients, the later run removes the earlier
one's file, and the earlier one stops when it misses that. Until the folder is closed, the file lists the outputs that
were begun, which tells an unfinished run's shards from a finished one's.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import time
from collections.abc import Collection, Iterator, Sequence

from seqtool.datasets.files import RECORDS, SUCCESS
from seqtool.errors import RunError
from seqtool.shards.layout import Folder, Shard
from seqtool.shards.records import bookkeeping_files
from seqtool.storage import filesystem
from seqtool.storage.addresses import is_remote
from seqtool.storage.commit import atomic_file, remove_durably
from seqtool.storage.output_file import writing
from seqtool.storage.source import reading

PREFIX = "run-"
VERSION = 1
# Jobs that start together try each other's locks, so a lock counts as held only if it stays held this long.
PATIENCE_SECONDS = 0.5


class Displaced(RunError):
    """Another run has taken the folder over."""


def claim_path(folder: Folder, chain: str, shards: Sequence[Shard]) -> str:
    """Return the file that this run holds. The jobs of an array share it."""
    identity = json.dumps([chain, [shard.relative for shard in shards]])
    return f"{folder.root}{RECORDS}/{PREFIX}{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


def refuse_live_runs(folder: Folder, own: str, is_shared: bool) -> set[str]:
    """Refuse if another run holds its lock, and return the folder's claims. An array's jobs share theirs."""
    claims = _claims(folder)
    for path in [] if is_remote(own) else claims:
        if path != own or not is_shared:
            with writing(path), contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as stack:
                _lock(folder, path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY, fcntl.LOCK_EX, stack)
    return set(claims)


def unfinished_outputs(folder: Folder) -> set[str]:
    """Return the outputs, below the folder, of the runs that began and have not closed it."""
    outputs: set[str] = set()
    for path in _claims(folder):
        with reading(path):
            text = filesystem.read_bytes(path)
        with contextlib.suppress(ValueError, LookupError, TypeError):
            outputs.update(json.loads(text or b"")["outputs"])
    return outputs


@contextlib.contextmanager
def claimed(folder: Folder, path: str, is_shared: bool) -> Iterator[set[str]]:
    """Hold the claim's lock, make sure that no other run holds one, and give the folder's claims."""
    is_new = not is_remote(path) and not os.path.exists(folder.root)
    with contextlib.ExitStack() as stack:
        if not is_remote(path):
            with writing(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                _lock(folder, path, os.O_RDWR | os.O_CREAT, fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX, stack)
        try:
            yield refuse_live_runs(folder, path, is_shared=True)
        except BaseException:
            if is_new and not is_shared:
                _withdraw(folder, path)
            raise


def _withdraw(folder: Folder, path: str) -> None:
    """Remove a folder that the run made, if it ended before it wrote anything else."""
    with contextlib.suppress(OSError):
        if os.listdir(folder.root) == [RECORDS] and os.listdir(folder.root + RECORDS) == [os.path.basename(path)]:
            os.unlink(path)
            os.rmdir(folder.root + RECORDS)
            os.rmdir(folder.root)


def take_over(folder: Folder, path: str, outputs: Collection[str]) -> None:
    """Note the outputs that this run begins, beside those of unfinished runs, and remove those runs' claims."""
    _write(path, json.dumps({"version": VERSION, "outputs": sorted({*outputs, *unfinished_outputs(folder)})}) + "\n")
    remove_durably([other for other in _claims(folder) if other != path])


def mark_finished(path: str) -> None:
    """Empty the claim. It stays, since another job of the array may be about to look for it."""
    _write(path, "")


def check_held(folder: Folder, path: str, has_written: bool) -> None:
    """Stop a run that was displaced. If it has just written to the folder, that is no longer the other run's result."""
    if filesystem.is_file(path):
        return
    if has_written:
        remove_durably([folder.root + SUCCESS])
    raise Displaced("another run has begun to write this folder", hint="Run one at a time.", path=folder.root)


def _claims(folder: Folder) -> list[str]:
    return [path for path in bookkeeping_files(folder) if os.path.basename(path).startswith(PREFIX)]


def _write(path: str, text: str) -> None:
    if is_remote(path):
        with atomic_file(path) as file:
            file.write(text.encode())
        return
    # In place, since a lock belongs to the file and not to its name.
    with writing(path), open(path, "r+b") as file:
        file.write(text.encode())
        file.truncate()


def _lock(folder: Folder, path: str, flags: int, mode: int, stack: contextlib.ExitStack) -> None:
    """Lock a file until the stack closes. On a file system without locks this does nothing."""
    descriptor = os.open(path, flags, 0o666)
    stack.callback(os.close, descriptor)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.01)
        except OSError:
            return
        else:
            return
    raise RunError("another run is writing this folder", hint="Wait for it to end, or stop it.", path=folder.root)
