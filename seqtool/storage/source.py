"""An opened input, as a file that can be read anywhere or as a pipe, and the errors of reading one."""

import contextlib
import operator
import os
import select
from collections.abc import Iterator, Sequence
from typing import IO, Any, Protocol

import pyarrow as pa

from seqtool.data.column import HostArray
from seqtool.errors import DataError, RunError, SeqtoolError
from seqtool.runtime.descriptors import COPY_BYTES, widen_pipe
from seqtool.runtime.spill import SpillFile

STANDARD_INPUT = "standard input"
HEAD_BYTES = 1024


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Source:
    """One version of a file, whose bytes can be read in any order, any number of times.

    No file stays open between reads, as there may be thousands. Instead each read is followed by a look at the file's
    status, and fails if that has changed: so no byte of another version is ever passed on.
    """

    def __init__(self, name: str, location: str) -> None:
        self.name = name
        self._location = os.fsencode(location)
        # On NFS, only opening a file brings its status up to date.
        with open(self._location, "rb", buffering=0) as file:
            self._status = os.fstat(file.fileno())
        self.size = self._status.st_size
        self.version: object = (self.size, self._status.st_mtime_ns, self._status.st_ctime_ns)

    def open(self) -> pa.NativeFile:
        return _ArrowFile(self._checked_file(), "r")

    def read_at(self, offset: int, size: int) -> bytes:
        return self.read_each([offset], size)[0] if offset < self.size else b""

    def read_each(self, offsets: Sequence[int], size: int) -> list[bytes]:
        with contextlib.closing(self._checked_file()) as file:
            return file.read_each(offsets, size)

    def _checked_file(self) -> "_CheckedFile":
        try:
            return _CheckedFile(self.name, pa.OSFile(self._location), self._status)
        except (FileNotFoundError, NotADirectoryError):
            raise changed(self.name, "removed") from None


class _CheckedFile:
    """An open file, whose reads fail once it is not as it was.

    It keeps its own position, since each call of pyarrow's lets go of the GIL, which busy threads then queue for.
    """

    def __init__(self, name: str, file: pa.NativeFile, status: os.stat_result) -> None:
        self._name = name
        self._file, self._descriptor = file, file.fileno()
        self._status = status
        self._position = 0
        self.close = file.close
        self._check()

    @property
    def closed(self) -> bool:
        return bool(self._file.closed)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._status.st_size)[whence]
        if not 0 <= position < 1 << 62:
            raise OSError("it names a place outside the file")
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        (found,) = self.read_each([self._position], size)
        self._position += len(found)
        return found

    def read_buffer(self, size: int) -> pa.Buffer:
        self._file.seek(self._position)
        found = self._file.read_buffer(size)
        self._position += len(found)
        self._check()
        return found

    def readinto(self, target: Any) -> int:
        view, count = memoryview(target).cast("B"), 0
        while count < len(view) and (more := os.preadv(self._descriptor, [view[count:]], self._position + count)):
            count += more
        self._position += count
        self._check()
        return count

    def read_each(self, offsets: Sequence[int], size: int) -> list[bytes]:
        found = [self._file.read_at(size, offset) for offset in offsets]
        self._check()
        return found

    def _check(self) -> None:
        if not is_same_version(self._status, os.fstat(self._descriptor)):
            raise changed(self._name)


class _ArrowFile(pa.PythonFile):  # type: ignore[misc]
    """Lets pyarrow's own readers use a checked file."""

    def __init__(self, file: _CheckedFile, mode: str) -> None:
        # PythonFile's own would read into a new buffer, and copy that.
        self.readinto, self.seek = file.readinto, file.seek


def is_same_version(before: os.stat_result, now: os.stat_result) -> bool:
    """Compare sizes and times. Inode numbers alone tell nothing, since a mounted bucket gives out new ones."""
    if (before.st_size, before.st_mtime_ns) != (now.st_size, now.st_mtime_ns):
        return False
    if before.st_ctime_ns == now.st_ctime_ns:
        return True
    # A writer can set the time of modification back, but not this one. chmod, chown and links move it too.
    attributes = operator.attrgetter("st_mode", "st_uid", "st_gid", "st_nlink")
    return before.st_ino == now.st_ino and attributes(before) != attributes(now)


def changed(path: str, how: str = "changed") -> RunError:
    return RunError(f"it was {how} while it was being read", hint="Run again once nothing writes to it.", path=path)


class Pipe:
    """Bytes that pass once. It has no lock, so a thread left waiting on it holds nothing up."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self.name = name
        self._file = file
        self._peeked = b""
        widen_pipe(file.fileno())

    def is_ready(self) -> bool:
        """Return whether a read would find bytes, or the end, without waiting."""
        poll = select.poll()
        poll.register(self._file, select.POLLIN)
        return bool(self._peeked or poll.poll(0))

    def peek(self, size: int) -> bytes:
        while len(self._peeked) < size and (more := self._file.read(size - len(self._peeked))):
            self._peeked += more
        return self._peeked[:size]

    def read_buffer(self, size: int) -> pa.Buffer:
        buffer = pa.allocate_buffer(size)
        view = memoryview(buffer).cast("B")
        filled = min(size, len(self._peeked))
        view[:filled], self._peeked = self._peeked[:filled], self._peeked[filled:]
        while filled < size and (count := os.readv(self._file.fileno(), [view[filled:]])):
            filled += count
        return buffer.slice(0, filled)

    def read(self, size: int) -> bytes:
        return bytes(self.read_buffer(size))


class TemporaryCopy(Source):
    """An unnamed file, which lasts as long as this object."""

    def __init__(self, name: str, file: SpillFile) -> None:
        self._file = file
        super().__init__(name, f"/dev/fd/{file.descriptor}")


def spool(name: str, stream: Readable) -> Source:
    """Copy the rest of a stream to disk."""
    file = SpillFile(copy_of=name)
    while block := stream.read(COPY_BYTES):
        file.append([block])
    return TemporaryCopy(name, file)


@contextlib.contextmanager
def reading(name: str, column: str | None = None) -> Iterator[None]:
    """Name the file in any error, and tell a failing system from damaged bytes."""
    try:
        yield
    except SeqtoolError as error:
        error.path, error.column = error.path or name, error.column or column
        raise
    except MemoryError:
        hint = "If the file is sound, give the run more memory, or lower --threads."
        raise RunError("reading it needs more memory than there is", hint=hint, path=name, column=column) from None
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        # pyarrow raises OSError for bad bytes too, but then without a number.
        if isinstance(error, OSError) and error.errno:
            raise RunError(f"cannot read it: {os.strerror(error.errno)}", path=name) from None
        if "Truncated compressed stream" in str(error):
            raise cut_short("the compressed stream does not end", name) from None
        state = "uses a feature that cannot be read" if isinstance(error, NotImplementedError) else "is damaged"
        detail = str(error).strip().partition("\n")[0][:300]
        raise DataError(f"the data {state}: {detail}", path=name, column=column) from None


def read_into(file: pa.NativeFile, position: int, target: HostArray) -> None:
    """Fill the target with bytes that the file was known to have."""
    file.seek(position)
    if file.readinto(target) != len(target):
        raise cut_short("the file shrank while it was read")


def cut_short(detail: str, path: str | None = None) -> DataError:
    hint = "Its download, copy or writer did not finish. Fetch or write it again."
    return DataError(f"the data is cut short: {detail}", hint=hint, path=path)


def joined(kind: str) -> DataError:
    cause = f"it holds more than its one {kind} file, as after `cat a b`, or is damaged"
    return DataError(cause, hint="Name each file as an input of its own.")
