"""NumPy's .npz: a zip archive of .npy files."""

import contextlib
import io
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa

from seqtool.data.column import HostArray
from seqtool.errors import DataError
from seqtool.formats.arrays.npy import lengths_in_file, read_header, stored_npy
from seqtool.formats.arrays.one_row import OneRowReader
from seqtool.formats.arrays.reader import ArrayReader
from seqtool.formats.arrays.row_cuts import Lengths
from seqtool.formats.arrays.sparse import with_matrix_rows
from seqtool.formats.arrays.stored import StoredArray
from seqtool.formats.reader import Opening, Reader, Sniffed
from seqtool.runtime.buffers import BufferPool
from seqtool.runtime.descriptors import COPY_BYTES
from seqtool.storage.source import Source, cut_short, joined, read_into, spool

# A zip archive ends with a record of this size and signature, and then its comment.
END_BYTES, END_SIGNATURE = 22, b"PK\x05\x06"
# A member begins with this, which ends in the sizes of the name and the extra field that follow it.
LOCAL_HEADER = struct.Struct("<26xHH")


def open_npz(sniffed: Sniffed, opening: Opening) -> Reader:
    source, cuts = sniffed.source, opening.cuts
    arrays: dict[str, StoredArray | DataError] = {}
    with _unzipping(), source.open() as file:
        try:
            archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, pa.ArrowInvalid):
            raise cut_short("the zip archive's directory is missing") from None
        _check_is_one(source, archive)
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if not members:
            is_torch = any(name.endswith("data.pkl") for name in archive.namelist())
            cause = "this is a PyTorch pickle, which is never loaded" if is_torch else "this zip archive has no arrays"
            raise DataError(cause, hint="Save the arrays with numpy.savez." if is_torch else "Unpack it first.")
        for member in members:
            key = member.filename.removesuffix(".npy")
            try:
                arrays[key] = _stored(source, archive, member, opening.file_is_row)
            except DataError as error:
                error.path, error.column = source.name, key
                arrays[key] = error
        cuts = with_matrix_rows(source.name, arrays, cuts, partial(_single_text, archive))
    if opening.file_is_row and cuts is None:
        return OneRowReader(".npz", source, arrays)
    if cuts is None or cuts.where not in arrays:
        return ArrayReader(".npz", source, arrays, cuts and lengths_in_file(cuts, arrays))
    stored = arrays.pop(cuts.where)
    if isinstance(stored, DataError):
        raise stored
    return ArrayReader(".npz", source, arrays, Lengths(stored, cuts.are_offsets))


def _check_is_one(source: Source, archive: zipfile.ZipFile) -> None:
    """Refuse bytes before or after the archive, which zipfile would pass over."""
    first = min((member.header_offset for member in archive.infolist()), default=0)
    last = source.size - END_BYTES - len(archive.comment)
    if first != 0 or source.read_at(last, len(END_SIGNATURE)) != END_SIGNATURE:
        raise joined(".npz")


def _single_text(archive: zipfile.ZipFile, key: str) -> str | None:
    """Return the start of an array that is one string."""
    with archive.open(f"{key}.npy") as file:
        header = read_header(file)
        if header.shape or header.dtype.kind not in "SU":
            return None
        return file.read(64).replace(b"\0", b"").decode("ascii", "replace")


def _stored(source: Source, archive: zipfile.ZipFile, member: zipfile.ZipInfo, file_is_row: bool) -> StoredArray:
    with _unzipping(), archive.open(member) as file:
        header = read_header(file)
        is_single = file_is_row and not header.shape
        array = _Member(source, *(header._replace(shape=(1,)) if is_single else header))
        array.is_single = is_single
        array.member = member
        array.is_seekable = member.compress_type == zipfile.ZIP_STORED
        array.check_size(member.file_size - header.size)
        if not header.fortran:
            return array
        file.seek(0)
        return stored_npy(spool(source.name, file))


class _Member(StoredArray):
    """An array in the archive. A read from start to end verifies its checksum."""

    member: zipfile.ZipInfo
    _file: IO[bytes] | None = None

    def defer(self, start: int, stop: int, pool: BufferPool) -> Callable[[], HostArray]:
        rows = self.read(start, stop, pool)
        return lambda: rows

    def _open(self) -> IO[bytes]:
        return zipfile.ZipFile(self._source.open()).open(self.member.filename)

    def _fill(self, target: HostArray, position: int) -> None:
        with _unzipping():
            # Taken while in use, so that a pass which starts meanwhile opens its own.
            file = vars(self).pop("_file", None)
            is_in_order = position == 0 or (file is not None and file.tell() == self._offset + position)
            if self.is_seekable and not is_in_order:
                self._fill_in_place(target, position)
                return
            file = file or self._open()
            if file.tell() > self._offset + position:
                file.seek(0)
            # Seeking forward would turn the checksum off.
            while (gap := self._offset + position - file.tell()) and file.read(min(gap, COPY_BYTES)):
                pass
            for start in range(0, len(target), COPY_BYTES):
                part = target[start : start + COPY_BYTES]
                block = file.read(len(part))
                if len(block) < len(part):
                    raise EOFError(f"{self.member.filename} ends early")
                part[:] = np.frombuffer(block, np.uint8)
            if position + len(target) < self.rows * self.row_bytes:
                self._file = file

    def _fill_in_place(self, target: HostArray, position: int) -> None:
        """Read from the middle of an uncompressed member, which zipfile would read up to."""
        start = self.member.header_offset
        with self._source.open() as file:
            start += LOCAL_HEADER.size + sum(LOCAL_HEADER.unpack(file.read_at(LOCAL_HEADER.size, start)))
            read_into(file, start + self._offset + position, target)


@contextlib.contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, io.UnsupportedOperation) as error:
        raise DataError(f"the archive is damaged, or encrypted: {error}") from None
