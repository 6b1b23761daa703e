"""Sorts a stream's rows by their `split`, so that a stage never moves cells between two splits."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from seqtool.data import arrow_buffers
from seqtool.data.chunk import Chunk
from seqtool.data.column import ArrowColumn
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.devices.cpu import HOST
from seqtool.options.run import SPLIT
from seqtool.stages.base import Run
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.spill import OriginColumns, Partition, SpillStore, compact, fetch


def split_by_split(
    stream: Callable[[Iterator[Chunk], Run], Iterator[Chunk]], chunks: Iterator[Chunk], run: Run, kind: ColumnType
) -> Iterator[Chunk]:
    """Yield what `stream` makes of each split alone, with the column `split`, of the type `kind`, put back."""
    for name, own in _each_split(chunks, run):
        for chunk in stream(own, run):
            yield chunk.with_columns({SPLIT: ArrowColumn(kind, pa.repeat(name, chunk.rows))})


def _each_split(chunks: Iterator[Chunk], run: Run) -> Iterator[tuple[pa.Scalar, Iterator[Chunk]]]:
    """Yield each split's name and chunks, which must be consumed before the next split.

    Splits come as they first appear, whatever the chunk size. The first streams through while the others are stored.
    """
    parts = (part for chunk in chunks for part in _by_split(chunk, run))
    first_name, first_chunk = next(parts, (None, None))
    if first_chunk is None:
        return
    origins = OriginColumns()
    waiting: dict[pa.Scalar, Partition] = {}
    with SpillStore(run) as store:

        def first_split(chunk: Chunk) -> Iterator[Chunk]:
            yield chunk
            for name, chunk in parts:
                if name.equals(first_name):
                    yield chunk
                    continue
                if name not in waiting:
                    waiting[name] = Partition(store)
                waiting[name].add(compact(origins.attach(chunk), run))

        yield first_name, first_split(first_chunk)
        for name, partition in waiting.items():
            yield name, map(origins.detach, partition.drain())


def _by_split(chunk: Chunk, run: Run) -> Iterator[tuple[pa.Scalar, Chunk]]:
    """Yield the name and the rows, without the column of names, of each split in a chunk."""
    names = as_arrow(fetch(chunk.only([SPLIT]), run).columns[SPLIT]).dictionary_encode(null_encoding="encode")
    chunk = chunk.only([name for name in chunk.columns if name != SPLIT])
    if len(names.dictionary) == 1:
        yield names.dictionary[0], chunk
        return
    chunk = fetch(chunk, run)
    numbers = arrow_buffers.flat_values(names.indices, np.int32)
    groups = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    for name, rows in zip(names.dictionary, groups, strict=True):
        context = ChunkContext(chunk, HOST)
        context.take_rows(rows, chunk.columns)
        yield name, context.finish(chunk.columns)
