"""--max-file-size: gathers rows into blocks, and measures each by a trial before it joins a part.

A block's rows follow from their values alone, and the trial encodes it just as the part will, on the CPU. So the cuts
are the same for any chunks, threads and device, and no row is needed again once it has been written.
"""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.data.chunk import Chunk
from seqtool.data.column import ArrowColumn, HostArray, offsets_of
from seqtool.data.origin import RowIds
from seqtool.data.sizes import value_bytes
from seqtool.data.to_arrow import as_arrow
from seqtool.formats.writer import NothingToWrite, Target, Writer
from seqtool.runtime.resources import Resources
from seqtool.storage.commit import Commit
from seqtool.storage.output_file import OutputFile

BLOCK_BYTES = 8 << 20
SMALLEST_BLOCK, LARGEST_BLOCK = 128 << 10, 256 << 20
LEAST_ROW_BYTES = 8
# Blocks in one file can take a little more than they do apart: offsets get longer, and zip compresses across them.
FULLNESS = 0.95
# A block that does not fit is halved, if it is more than this share of a part.
LARGEST_GAP = 0.1
# Of an empty file's bytes, the share that a part is sure to pay only once.
SHARED_OVERHEAD = 0.75


def _block_bytes(limit: int, row_group_size: int | None, earlier_outputs: int) -> int:
    """Return a block's size. Every split gathers one, so those that appear later get smaller ones."""
    usual = min(row_group_size or BLOCK_BYTES, LARGEST_BLOCK)
    return min(limit // 4, usual, max(usual >> earlier_outputs // 4, SMALLEST_BLOCK))


class Block(NamedTuple):
    """Rows that have been through their trial."""

    chunk: Chunk
    sizes: HostArray  # of the files that would hold them alone
    encoded: list[Any]  # for each target, if any part can take it as it is


class Blocks:
    """Regroup rows into the longest runs of at most `nbytes`, or of one row."""

    def __init__(self, nbytes: int) -> None:
        self._nbytes = nbytes
        self._held: list[Chunk] = []
        self._held_bytes = 0

    def add(self, chunk: Chunk) -> Iterator[Chunk]:
        columns = {name: ArrowColumn(column.type, as_arrow(column)) for name, column in chunk.columns.items()}
        chunk = chunk.with_columns(columns)
        sizes: HostArray = sum(
            (value_bytes(column.array) for column in columns.values()), np.zeros(chunk.rows, np.int64)
        )
        ends = offsets_of(np.maximum(sizes, LEAST_ROW_BYTES))
        start = 0
        while start < chunk.rows:
            stop = int(np.searchsorted(ends, ends[start] + self._nbytes - self._held_bytes, side="right")) - 1
            stop = max(stop, start if self._held else start + 1)
            if stop > start:
                self._held.append(chunk.slice(start, stop))
                self._held_bytes += int(ends[stop] - ends[start])
            if stop < chunk.rows:
                yield from self.flush()
            start = stop

    def flush(self) -> Iterator[Chunk]:
        held, self._held, self._held_bytes = self._held, [], 0
        if not held:
            return
        columns = {
            name: ArrowColumn(column.type, pa.concat_arrays([as_arrow(chunk.columns[name]) for chunk in held]))
            for name, column in held[0].columns.items()
        }
        ids = RowIds()
        rows = np.concatenate([ids.of(chunk.origin, chunk.rows) for chunk in held])
        yield Chunk(columns, len(rows), ids.origin(rows))


class BySize:
    """End a part before the block that would take one of its files past the limit."""

    def __init__(
        self,
        limit: int,
        earlier_outputs: int,
        writer: type[Writer[Any]],
        targets: Sequence[Target],
        resources: Resources,
    ) -> None:
        self.blocks = Blocks(_block_bytes(limit, targets[0].row_group_size, earlier_outputs))
        self._limit = FULLNESS * limit
        self._writer = writer
        self._resources = resources
        # Under a name where nothing can be, a writer finds no old files to look at.
        self._targets = [target._replace(path=os.path.join(os.devnull, target.path)) for target in targets]
        self._sizes: HostArray | None = None  # of the open part's files

    def measure(self, chunk: Chunk) -> Block:
        """Put the rows through their trial. Any thread may call it."""
        sizes, encoded = self._trial(chunk)
        return Block(chunk, sizes, encoded if self._writer.has_portable_pieces else [])

    def cut(self, block: Block) -> Iterator[Block | None]:
        """Divide the next block among the parts. None stands where the next part begins."""
        chunk, sizes = block.chunk, block.sizes
        together = sizes if self._sizes is None else self._sizes + sizes - self._overhead
        if together.max() > self._limit:
            is_large = (sizes - self._overhead).max() > LARGEST_GAP * self._limit
            if chunk.rows > 1 and (is_large or sizes.max() > self._limit):
                for half in (chunk.slice(0, chunk.rows // 2), chunk.slice(chunk.rows // 2, chunk.rows)):
                    yield from self.cut(self.measure(half))
                return
            if self._sizes is not None:
                yield None
            together = sizes
        self._sizes = together
        yield block

    @functools.cached_property
    def _overhead(self) -> HostArray:
        return self._trial(None)[0] * SHARED_OVERHEAD

    def _trial(self, chunk: Chunk | None) -> tuple[HostArray, list[Any]]:
        encoded = []
        with _Trial() as trial:
            for target in self._targets:
                writer = self._writer(target, trial, self._resources)
                if chunk is not None:
                    encoded.append(writer.encode(chunk.only(list(target.schema.types)))())
                    writer.append(encoded[-1])
                with contextlib.suppress(NothingToWrite):
                    writer.finish()
            return np.array([file.size for file in trial.files]), encoded


class _Trial(Commit):
    """A commit whose files are all scratch files."""

    def create(self, path: str, seekable: bool = False) -> OutputFile:
        self.files.append(file := self.scratch(path))
        return file
