"""Refuses Parquet files that were joined end to end: the last footer would be applied to the first file's pages."""

import contextlib

from seqtool.errors import DataError
from seqtool.formats.parquet.footer import MAGIC, TRAILER_BYTES, Footer, chunk_starts
from seqtool.storage.source import Source

SEAM = MAGIC + MAGIC
BLOCK_BYTES = 1 << 20


def check_single(source: Source, footer: Footer) -> None:
    """Raise DataError if another Parquet file ends inside this one.

    Earlier files widen the gap between the pages' declared end and the footer, so the last file begins within that
    many bytes of the start. In a single file the gap holds only page indexes and Bloom filters, and often nothing.
    """
    pages_end = int((chunk_starts(footer.chunks) + footer.chunks["stored"]).max(initial=len(MAGIC)))
    gap = source.size - TRAILER_BYTES - len(footer.data) - pages_end
    for stop in range(gap, 0, -BLOCK_BYTES):
        start = max(0, stop - BLOCK_BYTES)
        block = source.read_at(start, stop - start + len(SEAM))
        found = len(block)
        while (found := block.rfind(SEAM, 0, found + len(MAGIC))) >= 0:
            if _ends_footer(source, start + found):
                hint = "Name the files as inputs instead of joining them with `cat`."
                raise DataError("several Parquet files follow each other here, and only one can be read", hint=hint)


def _ends_footer(source: Source, magic_at: int) -> bool:
    size = int.from_bytes(source.read_at(max(0, magic_at - 4), 4), "little")
    start = magic_at - 4 - size
    if start >= len(MAGIC):
        with contextlib.suppress(DataError):
            Footer(source.read_at(start, size))
            return True
    return False
