"""--max-file-size: cuts a stream of chunks into files, by the size that their rows are likely to take.

The likely size comes from a sample, then from the part before. If a part turns out too large after all, the shard
starts again and expects the worse ratio throughout, so the limit holds whatever the data.
"""

import bisect
from collections.abc import Callable, Iterable, Iterator

from seqtool.data.chunk import Chunk
from seqtool.datasets.outputs import Output
from seqtool.runtime.descriptors import allow_many_files
from seqtool.runtime.resources import Resources
from seqtool.storage.commit import Commit
from seqtool.storage.output_file import OutputFile

FULLNESS = 0.9  # what a part aims at
SAMPLE_BYTES = 4 << 20


class PartTooLarge(Exception):
    def __init__(self, ratio: float) -> None:
        self.ratio = ratio  # of the bytes in the file to those in memory


class _Trial(Commit):
    """Publishes nothing."""

    def create(self, path: str, seekable: bool = False) -> OutputFile:
        self.files.append(file := self.scratch(path))
        return file


def fill_parts(
    output_of: Callable[[int], Output],
    commit: Commit,
    chunks: Iterable[Chunk],
    resources: Resources,
    limit: int,
    least_ratio: float,
) -> int:
    """Returns the number of parts, which is at least one. Only a part of one row can be over the limit."""
    # All of a shard's parts stay open until they appear together.
    allow_many_files()
    rows = _PendingRows(chunks)
    ratio = 1.0
    if rows.waiting is not None:
        sample = _first(rows.waiting, min(limit, SAMPLE_BYTES), at_least=1)
        with _Trial() as trial:
            output_of(0).fill(trial, [sample], resources)
        ratio = _largest(trial.files) / max(1, sample.nbytes)
    count = 0
    while count == 0 or rows.waiting is not None:
        before = len(commit.files)
        output_of(count).fill(commit, rows.take(FULLNESS * limit / max(ratio, least_ratio)), resources)
        size = _largest(commit.files[before:])
        ratio = size / max(1, rows.taken_bytes)
        if size > limit and rows.taken_rows > 1:
            raise PartTooLarge(max(ratio, least_ratio / FULLNESS))
        count += 1
    return count


class _PendingRows:
    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._chunks = (chunk for chunk in chunks if chunk.rows)
        self.waiting = next(self._chunks, None)
        self.taken_rows = self.taken_bytes = 0

    def take(self, nbytes: float) -> Iterator[Chunk]:
        self.taken_rows = self.taken_bytes = 0
        while (chunk := self.waiting) is not None:
            part = _first(chunk, nbytes - self.taken_bytes, at_least=0 if self.taken_rows else 1)
            self.taken_rows += part.rows
            self.taken_bytes += part.nbytes
            yield part
            if part.rows < chunk.rows:
                self.waiting = chunk.slice(part.rows, chunk.rows)
                return
            self.waiting = next(self._chunks, None)


def _first(chunk: Chunk, nbytes: float, at_least: int) -> Chunk:
    """As many rows as fit. Each counts for a byte or more, so that rows without any still come to an end."""
    if max(chunk.nbytes, chunk.rows) <= nbytes:
        return chunk
    fitting = bisect.bisect_right(range(1, chunk.rows + 1), nbytes, key=lambda n: max(n, chunk.slice(0, n).nbytes))
    return chunk.slice(0, max(fitting, at_least))


def _largest(files: list[OutputFile]) -> int:
    return max(1, *(file.size for file in files))
