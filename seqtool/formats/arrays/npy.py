"""NumPy's .npy: a header that is a Python literal, then the values."""

import ast
import os
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from seqtool.errors import DataError, UsageError, did_you_mean
from seqtool.formats.arrays.one_row import OneRowReader
from seqtool.formats.arrays.reader import ONLY_COLUMN, ArrayReader
from seqtool.formats.arrays.row_cuts import Lengths, RowCuts
from seqtool.formats.arrays.stored import StoredArray
from seqtool.formats.reader import Opening, Reader, Sniffed
from seqtool.storage import filesystem
from seqtool.storage.addresses import resolved
from seqtool.storage.filesystem import open_source
from seqtool.storage.source import Pipe, Readable, Source, cut_short, reading, spool

MAGIC = b"\x93NUMPY"
MAX_HEADER_BYTES = 1 << 16
ALIGNMENT = 64


class Header(NamedTuple):
    size: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran: bool


def open_npy(file: Sniffed, opening: Opening) -> Reader:
    source, cuts = file.source, opening.cuts
    if opening.file_is_row and cuts is None:
        return OneRowReader(".npy", source, {ONLY_COLUMN: stored_npy(source)})
    return ArrayReader(".npy", source, {ONLY_COLUMN: stored_npy(source)}, cuts and lengths_in_file(cuts, {}))


def npy_at(path: str) -> StoredArray:
    """Return the array of an .npy file that an option names."""
    path = resolved(path)
    with reading(path):
        source = open_source(path)
        return stored_npy(spool(source.name, source) if isinstance(source, Pipe) else source)


def lengths_in_file(cuts: RowCuts, keys: Mapping[str, object]) -> Lengths:
    """Read the lengths from the file that `cuts` names, which is none of the input's `keys`."""
    if keys and not (os.path.exists(cuts.where) or filesystem.is_file(resolved(cuts.where))):
        hint = f"{did_you_mean(cuts.where, keys)}The keys are: {', '.join(map(repr, keys))}."
        raise UsageError(f"{cuts.option} {cuts.where!r} is neither a key of this input nor a file", hint=hint)
    if cuts.must_be_key:
        hint = "Run once for each input, or keep each one's lengths beside its values in an .npz file."
        raise UsageError(f"{cuts.option} names one file, but there are several inputs", hint=hint)
    return Lengths(npy_at(cuts.where), cuts.are_offsets)


def stored_npy(source: Source) -> StoredArray:
    with source.open() as file:
        header = read_header(file)
    array = StoredArray(source, *header)
    array.check_size(source.size - header.size)
    end = header.size + array.rows * array.row_bytes
    if source.read_at(end, len(MAGIC)) == MAGIC:
        hint = "Save each array to a file of its own, or all of them with numpy.savez."
        raise DataError("several arrays were saved into this file, one after the other", hint=hint)
    if end < source.size:
        hint = "Values were appended, or files joined. numpy.save(NEW, numpy.load(OLD)) keeps only the declared array."
        raise DataError(f"{source.size - end:,} bytes follow the array that the header declares", hint=hint)
    return array


def read_header(file: Readable) -> Header:
    start = file.read(8)
    if not start.startswith(MAGIC):
        raise DataError("this is not an .npy file" if start else "the file is empty")
    if len(start) == 8 and start[6] not in (1, 2, 3):
        raise DataError(f"version {start[6]} of the .npy format is not known")
    width = 2 if start[6:7] == b"\x01" else 4
    size = int.from_bytes(file.read(width), "little")
    if size > MAX_HEADER_BYTES:
        raise DataError(f"the header declares {size} bytes for itself, and the limit is {MAX_HEADER_BYTES}")
    text = file.read(size)
    if len(text) < size or not size:
        raise cut_short("it ends inside the header")
    try:
        # Python 2 wrote a shape as (3L, 4L).
        literal = text.decode("utf-8" if start[6] == 3 else "latin-1").replace("L,", ",").replace("L)", ")")
        fields = ast.literal_eval(literal)
        shape, dtype = tuple(fields["shape"]), np.lib.format.descr_to_dtype(fields["descr"])
        if not all(type(extent) is int and 0 <= extent < 2**63 for extent in shape):
            raise ValueError(shape)
        return Header(8 + width + size, dtype, shape, bool(fields["fortran_order"]))
    except (ValueError, SyntaxError, TypeError, LookupError, RecursionError):
        raise DataError(f"the header is damaged: {text[:80].strip()!r}") from None


def header_bytes(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """Return a header whose size does not depend on the first two extents, which are known only at the end."""

    def literal(extents: tuple[int, ...]) -> bytes:
        return f"{{'descr': {dtype.str!r}, 'fortran_order': False, 'shape': {extents}, }}".encode()

    prefix = len(MAGIC) + 4
    largest = (2**63, 2**63, *shape[2:])
    size = -(-(prefix + len(literal(largest)) + 1) // ALIGNMENT) * ALIGNMENT - prefix
    return MAGIC + struct.pack("<BBH", 1, 0, size) + literal(shape).ljust(size - 1) + b"\n"
