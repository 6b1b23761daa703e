"""Bytes in files, read in any order. A file that changes or is cut gives an error, and never its new bytes."""

import contextlib
import functools
import mmap
import os
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqtool._native import ENDS_EARLY
from seqtool.api.loader.checksums import crc_of_range
from seqtool.data.column import HostArray, offsets_of
from seqtool.devices.cpu import HOST
from seqtool.errors import RunError
from seqtool.runtime import machine
from seqtool.runtime.buffers import BufferPool
from seqtool.storage.source import changed, is_same_version, reading

# So many files stay open, and so many more are opened for one read.
OPEN_FILES = 128


class File:
    """One version of a file. One that is held open can still be read after it has been replaced or removed."""

    def __init__(self, path: str, is_held: bool = True, name: str | None = None) -> None:
        self.name = name or path
        self._path = os.path.abspath(path)
        self._held: int | None = None
        with reading(self.name):
            descriptor = os.open(path, os.O_RDONLY)
            self._status = os.fstat(descriptor)
        self.size = self._status.st_size
        self._pages: HostArray | None = None
        if is_held:
            self._held = descriptor
            weakref.finalize(self, os.close, descriptor).atexit = False
            # Other processes get there by our descriptor, since the name may be gone.
            self._path = f"/proc/{os.getpid()}/fd/{descriptor}" if self._status.st_nlink == 0 else self._path
        else:
            os.close(descriptor)

    def address(self) -> int | None:
        """Map the file, and return where. Only CopyMapped may touch that: to others a missing page is a signal."""
        if self._pages is None and self._held is not None:
            # It may have been cut, or be of a kind that cannot be mapped.
            with contextlib.suppress(OSError, ValueError):
                self._pages = np.frombuffer(mmap.mmap(self._held, self.size, access=mmap.ACCESS_READ), np.uint8)
        return None if self._pages is None else HOST.address(self._pages)

    @contextlib.contextmanager
    def opened(self) -> Iterator[int]:
        """Give a descriptor, and raise afterwards unless the file is as it was."""
        try:
            descriptor = os.open(self._path, os.O_RDONLY) if self._held is None else self._held
        except FileNotFoundError:
            raise changed(self.name, "removed") from None
        try:
            yield descriptor
            self.require_unchanged(descriptor)
        finally:
            if self._held is None:
                os.close(descriptor)

    def require_unchanged(self, descriptor: int | None = None) -> None:
        descriptor = self._held if descriptor is None else descriptor
        assert descriptor is not None, "the file is open"
        if not is_same_version(self._status, os.fstat(descriptor)):
            raise changed(self.name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": None, "_pages": None}


@functools.cache
def _mapped_bytes() -> int:
    """Return the size of the largest buffer to map. A larger one stays mostly on disk, where faults come one by one."""
    return machine.usable_memory() // 2


class Extent(NamedTuple):
    file: File
    offset: int
    size: int


class Buffer:
    """Extents of files, one after another. No range that is read may span two."""

    def __init__(self, extents: Sequence[Extent], checksum: int | None = None) -> None:
        self._extents = [extent for extent in extents if extent.size]
        self.checksum = checksum  # if it is known
        self._firsts = offsets_of(np.array([extent.size for extent in self._extents], np.int64))
        self._shifts = np.array([extent.offset for extent in self._extents], np.int64) - self._firsts[:-1]
        self.size = int(self._firsts[-1])

    def read(self, starts: HostArray, sizes: HostArray, pool: BufferPool | None = None) -> HostArray:
        """Return the bytes of these int64 ranges, joined. A `pool` is for the bulk of a batch."""
        if len(starts) and not (starts.min() >= 0 and sizes.min() >= 0 and (starts + sizes).max() <= self.size):
            raise RunError("the loader's cache is damaged: a row lies outside it", hint="Delete the cache.")
        out = (np if pool is None else pool).empty(int(sizes.sum()), np.uint8)
        if not len(out):
            return out
        owners = np.searchsorted(self._firsts[1:-1], starts, side="right")
        positions = starts + self._shifts[owners]
        touched = np.flatnonzero(np.bincount(owners)).tolist()
        if pool is not None and self.size <= _mapped_bytes() and self._copy(touched, owners, positions, sizes, out):
            return out
        for first in range(0, len(touched), OPEN_FILES):
            descriptors, fault = np.full(len(self._extents), -1, np.int64), np.zeros(2, np.int64)
            with contextlib.ExitStack() as files:
                for number in touched[first : first + OPEN_FILES]:
                    descriptors[number] = files.enter_context(self._extents[number].file.opened())
                HOST.call("ReadRanges", len(starts), descriptors[owners], positions, sizes, out, fault)
            if fault[0]:
                with reading(name := self._extents[owners[fault[1]]].file.name):
                    raise changed(name) if fault[0] == ENDS_EARLY else OSError(int(fault[0]), "")
        return out

    def _copy(
        self, touched: list[int], owners: HostArray, positions: HostArray, sizes: HostArray, out: HostArray
    ) -> bool:
        """Copy from mappings, in half the time of reading. Return False where that fails: a read then tells why."""
        addresses, failed = np.zeros(len(self._extents), np.int64), np.zeros(1, np.int64)
        for number in touched:
            if (address := self._extents[number].file.address()) is None:
                return False
            addresses[number] = address
        HOST.call("CopyMapped", len(sizes), addresses[owners] + positions, sizes, out, failed)
        for number in touched:
            self._extents[number].file.require_unchanged()
        return not failed[0]

    def numbers(self, places: HostArray, each: int = 1) -> HostArray:
        """Return `each` int64 from every place on."""
        return self.read(places * 8, np.full(len(places), 8 * each, np.int64)).view(np.int64)

    def read_checksum(self) -> int:
        """Work out the CRC-32 of all the bytes, however they are cut into files."""
        crc = 0
        for file, offset, size in self._extents:
            with reading(file.name), file.opened() as descriptor:
                crc = crc_of_range(descriptor, offset, offset + size, crc)
        return crc
