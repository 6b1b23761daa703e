"""Cuts a chunk into parts of a wanted size."""

from collections.abc import Iterator

from seqtool.data.chunk import Chunk

# A part may be this much larger than asked, so that a chunk cut by an estimate is not cut again.
TOLERANCE = 1.25


def split(chunk: Chunk, nbytes: int) -> Iterator[Chunk]:
    """Yield parts of about `nbytes`, or of one row. Rows differ in size, so a part that is too large is cut again."""
    size = chunk.nbytes
    if size <= nbytes * TOLERANCE or chunk.rows <= 1:
        yield chunk
        return
    parts = min(chunk.rows, -(-size // nbytes))
    for index in range(parts):
        part = chunk.slice(chunk.rows * index // parts, chunk.rows * (index + 1) // parts)
        # What all rows share, such as a dictionary, does not shrink.
        yield from split(part, nbytes) if part.nbytes < size else [part]
