"""Batches of rows of like length, under a budget of cells.

The rows are grouped once into bands of lengths, from the longest down. An epoch shuffles each band, cuts the bands into
batches, and shuffles those. The cuts depend on the bands' sizes alone, so every epoch has the same number of steps.
"""

import functools
import heapq
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqtool.api.loader.buffers import Buffer
from seqtool.api.loader.cache import Cache, Scratch
from seqtool.api.loader.columns import BufferWriter
from seqtool.api.loader.rows import StoredRows
from seqtool.api.loader.schedule import Draw, Sampling, spans
from seqtool.data.column import HostArray, offsets_of
from seqtool.data.types import MAX_ROW_CELLS
from seqtool.errors import DataError, UsageError

# A band's lengths differ by at most one part in so many, which makes about 3% of a batch padding.
BAND_PARTS = 16
BLOCK_ROWS = 1 << 20
ORDER = "order"  # the buffer with the rows' numbers, band after band


class Run(NamedTuple):
    """Consecutive batches of one size."""

    start: int
    rows: int
    batches: int


class ByLength:
    numbers_globally = False

    def __init__(self, rows: StoredRows, cells: int, sampling: Sampling, cache: Cache | Scratch) -> None:
        self._sampling = sampling
        self._order: Buffer | None = None
        if rows.ragged:
            facts, buffers = cache.entry("lengths", functools.partial(_index, rows))
            self._order = buffers[ORDER]
        else:
            facts = _one_band(rows)
        bands, (row, column) = facts["bands"], facts["longest"]
        if bands and bands[0][1] > cells:
            cause = f"the row has {bands[0][1]} cells, more than cells={cells}"
            hint = f"No row is longer, so give cells={bands[0][1]}, or load a copy that slice or window has cut."
            raise DataError(cause, hint=hint, column=column, **rows.place(row))
        self._band_starts = offsets_of(np.array([count for count, _ in bands], np.int64))
        runs = list(_runs(bands, cells))
        if not sampling.drop_last:
            runs = _with_more_batches(runs, -sum(run.batches for run in runs) % sampling.world_size)
        self._runs = np.array(runs, np.int64).reshape(-1, 3)
        self._first_batches = offsets_of(self._runs[:, 2])
        self.batches = int(self._first_batches[-1])
        self.steps = self.batches // sampling.world_size
        if rows.count and not self.steps:
            cause = f"drop_last=True leaves no batch: the rows do not fill one for each of {sampling.world_size} ranks"
            raise DataError(cause, hint="Give fewer cells, or drop_last=False.")

    def draw(self, epoch: int, steps: Sequence[int]) -> Draw:
        sampling, band_starts = self._sampling, self._band_starts
        turns = np.array(steps, np.int64) * sampling.world_size + sampling.rank
        batches = sampling.permuted(turns, self.batches, epoch, "batches")
        runs = np.searchsorted(self._first_batches, batches, side="right") - 1
        starts, sizes, _ = self._runs[runs].T
        places, bounds = spans(starts + (batches - self._first_batches[runs]) * sizes, sizes)
        bands = np.searchsorted(band_starts, places, side="right") - 1
        for band in np.flatnonzero(np.bincount(bands)).tolist():
            (first, stop), own = band_starts[band : band + 2].tolist(), bands == band
            places[own] = first + sampling.permuted(places[own] - first, stop - first, epoch, "band", band)
        return Draw(places if self._order is None else self._order.numbers(places), bounds, [0] * len(steps))


def _runs(bands: Sequence[tuple[int, int]], cells: int) -> Iterator[Run]:
    """Cut the bands, each a count of rows and their greatest length. A batch may run on into shorter bands."""
    total, start, band_end = sum(count for count, _ in bands), 0, 0
    for count, longest in bands:
        band_end += count
        if start < band_end:
            rows = cells // max(longest, 1)
            full = min(-(-(band_end - start) // rows), (total - start) // rows)
            if full:
                yield Run(start, rows, full)
            start += full * rows
            if start < band_end:
                yield Run(start, total - start, 1)
                return


def _with_more_batches(runs: list[Run], more: int) -> list[Run]:
    """Halve the batches with the most rows, until there are so many more."""
    heap = [(-run.rows, run) for run in runs]
    heapq.heapify(heap)
    for _ in range(more):
        start, rows, batches = heapq.heappop(heap)[1]
        if rows == 1:
            cause = "the rows are too few to give every rank the same number of batches"
            raise DataError(cause, hint="Give more cells, fewer ranks, or drop_last=True.")
        half = rows // 2
        for run in (Run(start, half, 1), Run(start + half, rows - half, 1), Run(start + rows, rows, batches - 1)):
            if run.batches:
                heapq.heappush(heap, (-run.rows, run))
    return sorted(run for _, run in heap)


def _one_band(rows: StoredRows) -> dict[str, Any]:
    lengths = {name: kind.length or 0 for name, kind in rows.schema.types.items() if kind.is_sequence}
    if not lengths:
        raise UsageError("cells= needs a sequence column to measure", hint="Give rows=, or tokenize the source first.")
    name = max(lengths, key=lengths.__getitem__)
    return {"bands": [(rows.count, lengths[name])] if rows.count else [], "longest": (0, name)}


def _index(rows: StoredRows, writer: BufferWriter) -> dict[str, Any]:
    """Write the order, by a counting sort in two passes. Return the bands, and the longest row with its column."""
    edges = [0]
    while edges[-1] <= MAX_ROW_CELLS:
        edges.append(edges[-1] + max(1, edges[-1] // BAND_PARTS))

    def blocks() -> Iterator[tuple[int, HostArray, HostArray]]:
        """Yield the first row, each ragged column's lengths, and the rows' bands."""
        for first in range(0, rows.count, BLOCK_ROWS):
            count = min(BLOCK_ROWS, rows.count - first)
            each = np.array([np.diff(it.numbers(np.array([first]), count + 1)) for it in rows.ragged.values()])
            yield first, each, (len(edges) - np.searchsorted(edges, each.max(axis=0), side="right")).astype(np.uint16)

    counts, tops, longest = np.zeros(len(edges), np.int64), np.full(len(edges), -1, np.int64), (0, "")
    for first, lengths, bands in blocks():
        if lengths.max() > tops.max():
            row, column = divmod(int(lengths.T.argmax()), len(lengths))
            longest = first + row, list(rows.ragged)[column]
        counts += np.bincount(bands, minlength=len(edges))
        np.maximum.at(tops, bands, lengths.max(axis=0))
    writer.append(ORDER, np.empty(0, np.int64))
    file, ends = writer.files[ORDER], offsets_of(counts)[:-1]
    for first, _, bands in blocks():
        order, sizes = first + np.argsort(bands, kind="stable"), np.bincount(bands, minlength=len(edges))
        for end, (start, stop) in zip(ends.tolist(), itertools.pairwise(offsets_of(sizes).tolist()), strict=True):
            if start < stop:
                file.seek(8 * end, os.SEEK_SET)
                file.write(order[start:stop].data)
        ends += sizes
    return {"bands": np.stack([counts, tops], axis=1)[counts > 0].tolist(), "longest": longest}
