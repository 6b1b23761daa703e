"""Sparse matrices from scipy.sparse.save_npz. Only CSR stores a matrix row by row."""

from collections.abc import Callable

from seqtool.errors import DataError, UsageError
from seqtool.formats.arrays.row_cuts import RowCuts
from seqtool.formats.arrays.stored import StoredArray

# The keys that describe the whole matrix.
DESCRIPTIONS = ("format", "shape", "_is_array")
STORED_BY = {"csc": "columns", "bsr": "blocks", "dia": "diagonals", "coo": "single entries"}
TO_CSR = "Save it by rows: scipy.sparse.save_npz(PATH, matrix.tocsr())."

Arrays = dict[str, StoredArray | DataError]


def with_matrix_rows(
    path: str, arrays: Arrays, cuts: RowCuts | None, single_text: Callable[[str], str | None]
) -> RowCuts | None:
    """Return the cuts that give a sparse matrix's rows, and make faults of its descriptions.

    Any other archive keeps its `cuts`.
    """
    layout = single_text("format") if {"format", "shape", "data"} <= arrays.keys() else None
    if layout is None and cuts is not None and cuts.where == "indptr" and _points_at_columns(arrays):
        layout = "csc"
    if layout == "csr":
        if cuts is not None and (cuts.where, cuts.are_offsets) != ("indptr", True):
            raise UsageError("a CSR matrix has its own rows", hint=f"Leave out {cuts.option}.")
        cuts, hint = RowCuts("indptr", are_offsets=True, must_be_key=True), "Add --keep indices,data."
    elif layout == "coo" and cuts is None and "row" in arrays:
        hint = f"{TO_CSR} Or read a row for each entry, with --keep row,col,data."
    elif layout in STORED_BY:
        raise DataError(f"this is a scipy {layout.upper()} matrix, which is stored by {STORED_BY[layout]}", hint=TO_CSR)
    else:
        return cuts
    for key in arrays.keys() & DESCRIPTIONS:
        cause = f"it describes a whole scipy {layout.upper()} matrix, and is no column"
        arrays[key] = DataError(cause, hint=hint, path=path, column=key)
    return cuts


def _points_at_columns(arrays: Arrays) -> bool:
    """Return whether a matrix that was saved part by part has an offset for each column, and not each row."""
    shape, offsets = arrays.get("shape"), arrays.get("indptr")
    if not (isinstance(shape, StoredArray) and isinstance(offsets, StoredArray) and shape.shape == (2,)):
        return False
    rows, columns = shape.read(0, 2).tolist()
    return bool(rows != columns == offsets.rows - 1)
