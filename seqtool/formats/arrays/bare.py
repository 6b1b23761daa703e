"""A file of nothing but little-endian values, as NumPy's `tofile` and `--format bin` write it."""

import numpy as np

from seqtool.data.types import DTYPES, MAX_ROW_CELLS
from seqtool.errors import DataError
from seqtool.formats.arrays.npy import lengths_in_file
from seqtool.formats.arrays.reader import ONLY_COLUMN, ArrayReader
from seqtool.formats.arrays.stored import StoredArray
from seqtool.formats.dtypes import BARE, parse_dtypes
from seqtool.formats.reader import Opening, Sniffed


def open_bare(file: Sniffed, opening: Opening) -> ArrayReader:
    """Read the values as one row, unless lengths cut them. An empty file has no row."""
    source, cuts = file.source, opening.cuts
    dtype = np.dtype(DTYPES[parse_dtypes(opening.dtypes).bare]).newbyteorder("<")
    count, left_over = divmod(source.size, dtype.itemsize)
    if left_over:
        cause = f"it has {source.size:,} bytes, which is no whole number of {dtype.name} values"
        raise DataError(cause, hint="Either --dtype is wrong, or the file is cut short.")
    if cuts is None and count > MAX_ROW_CELLS:
        cause = f"its {count:,} values would be one row, and a row may have at most {MAX_ROW_CELLS:,} cells"
        raise DataError(cause, hint="Cut it into rows with --lengths-from, an .npy file of lengths that sum to that.")
    values = StoredArray(source, 0, dtype, (count,) if cuts else (min(count, 1), count))
    return ArrayReader(BARE, source, {ONLY_COLUMN: values}, cuts and lengths_in_file(cuts, {}))
