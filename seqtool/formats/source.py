"""The one place where an input path is opened."""

import contextlib
import mmap
import os
import stat
from collections.abc import Callable, Iterator
from typing import IO, Protocol

import pyarrow as pa

from seqtool.errors import DataError, RunError, SeqtoolError, UsageError
from seqtool.formats.addresses import is_remote
from seqtool.runtime.descriptors import COPY_BYTES, scratch_file, widen_pipe

STANDARD_INPUT = "standard input"
HEAD_BYTES = 1024
TRUSTED_BYTES = 256 << 20


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Source:
    """Bytes that can be read in any order, any number of times. No file stays open between reads."""

    def __init__(self, name: str, location: str, size: int) -> None:
        self.name = name
        self.size = size
        self._location = os.fsencode(location)

    def open(self) -> pa.NativeFile:
        return pa.OSFile(self._location)

    def read_at(self, offset: int, size: int) -> bytes:
        with self.open() as file:
            return bytes(file.read_at(size, offset)) if offset < self.size else b""

    def open_mapped(self) -> tuple[pa.NativeFile, Callable[[], None]]:
        """A file whose reads cost nothing until their bytes are used, and a call that evicts the pages used so far."""
        with open(self._location, "rb", buffering=0) as file:
            try:
                pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            except OSError:
                return self.open(), lambda: None
        return pa.BufferReader(pa.py_buffer(pages)), lambda: pages.madvise(mmap.MADV_DONTNEED)


class Pipe:
    """Bytes that pass once, as a file for pyarrow. It has no lock, so a thread left waiting on it holds nothing up."""

    closed = False

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self.name = name
        self._file = file
        self._peeked = b""
        self._position = 0
        widen_pipe(file.fileno())

    def peek(self, size: int) -> bytes:
        while len(self._peeked) < size and (more := self._file.read(size - len(self._peeked))):
            self._peeked += more
        return self._peeked[:size]

    def read_buffer(self, size: int) -> pa.Buffer:
        if size <= TRUSTED_BYTES:
            return self._filled(pa.allocate_buffer(size))
        # A damaged stream may declare any size, so room is made only as the bytes come.
        data = bytearray()
        while len(data) < size and (part := self.read_buffer(min(COPY_BYTES, size - len(data)))):
            data += memoryview(part)
        return pa.py_buffer(data)

    def _filled(self, buffer: pa.Buffer) -> pa.Buffer:
        view, size = memoryview(buffer).cast("B"), buffer.size
        filled = min(size, len(self._peeked))
        view[:filled], self._peeked = self._peeked[:filled], self._peeked[filled:]
        while filled < size and (count := os.readv(self._file.fileno(), [view[filled:]])):
            filled += count
        self._position += filled
        return buffer.slice(0, filled)

    def read(self, size: int) -> bytes:
        return bytes(self.read_buffer(size))

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        """The descriptor goes with the last reference, since a thread may still be reading it."""


def open_source(path: str) -> Source | Pipe:
    if path == "-":
        return _standard_input()
    if is_remote(path):
        from seqtool.formats.s3.download import ObjectSource

        return ObjectSource(path)
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError("this file does not exist", path=path) from None
    if stat.S_ISREG(status.st_mode):
        return Source(path, path, status.st_size)
    return Pipe(path, open(path, "rb", buffering=0))


def _standard_input() -> Source | Pipe:
    if os.isatty(0):
        raise UsageError("there is no input", hint="Name a file, or pipe data in.")
    status = os.fstat(0)
    if stat.S_ISREG(status.st_mode) and os.lseek(0, 0, os.SEEK_CUR) == 0 and os.access("/dev/fd/0", os.R_OK):
        return Source(STANDARD_INPUT, "/dev/fd/0", status.st_size)
    return Pipe(STANDARD_INPUT, open(os.dup(0), "rb", buffering=0))


class _Spool(Source):
    """An unnamed file, which lasts as long as this object."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        super().__init__(name, f"/dev/fd/{file.fileno()}", file.tell())
        self._file = file

    def __del__(self) -> None:
        self._file.close()


def spool(name: str, stream: Readable) -> Source:
    """Copies the rest of a stream to disk."""
    file = scratch_file()
    while block := stream.read(COPY_BYTES):
        try:
            file.write(block)
            file.flush()
        except OSError as error:
            hint = "Set TMPDIR to a folder with more room."
            raise RunError(f"cannot keep a temporary copy: {error.strerror}", hint=hint, path=name) from None
    return _Spool(name, file)


@contextlib.contextmanager
def reading(name: str, column: str | None = None) -> Iterator[None]:
    """Names the file in any error, and tells a failing system from damaged bytes."""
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


def cut_short(detail: str, path: str | None = None) -> DataError:
    hint = "Its download, copy or writer did not finish. Fetch or write it again."
    return DataError(f"the data is cut short: {detail}", hint=hint, path=path)
