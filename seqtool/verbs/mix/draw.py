"""Works out how often a mixture uses each row.

A source's rows stand in a random order. The mixture takes all of them some whole number of times, its epochs, and
then once more those before a cut-off in that order.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.compute.permutation import Permutation
from seqtool.compute.ranks import GroupCounter, members
from seqtool.data.chunk import Chunk, split
from seqtool.data.column import Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.types import ColumnType
from seqtool.errors import DataError
from seqtool.stages.base import Run
from seqtool.stages.counters import Step
from seqtool.stages.marking import MarkingStage
from seqtool.stages.spill import Partition, SpillStore
from seqtool.verbs.mix.weights import Source

INT64 = ColumnType(pa.int64())
# The counters of one pass of the search for cut-offs, for all sources together.
BINS = 1 << 18
# Working on a row takes about this many times the bytes of its keys.
_WORKING_FACTOR = 8
_RANK = "rank"


class Mixture(NamedTuple):
    column: str
    sources: Sequence[Source]
    total: int | None
    seed: int


class DrawRows(MarkingStage):
    """Its keys are each row's source and, where shares are of cells, its size. Its marks are the rows' uses."""

    def __init__(self, step: Step, mixture: Mixture, source: str, size: str | None, uses: str) -> None:
        super().__init__(step, filter(None, [source, size]), {uses: INT64})
        self._mixture = mixture
        self._source, self._size, self._uses = source, size, uses

    def describe(self) -> str:
        shares = ", ".join(f"{float(source.share):.3g} {source.name!r}" for source in self._mixture.sources)
        return f"draw rows with seed {self._mixture.seed} for shares of the {self._unit}: {shares}"

    @property
    def _unit(self) -> str:
        return "rows" if self._size is None else "cells"

    def marks(self, keys: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        count = len(self._mixture.sources)
        with SpillStore(run) as store:
            ranked, counter = Partition(store), GroupCounter(np.zeros(count, np.int64))
            rows, cells = np.zeros(count, np.int64), np.zeros(count, np.int64)
            for chunk in (part for whole in keys for part in split(whole, run.resources.chunk_bytes // 4 + 1)):
                sources = _values(chunk, self._source)
                rows += np.bincount(sources, minlength=count)
                if self._size is not None:
                    np.add.at(cells, sources, _values(chunk, self._size))
                ranked.add(chunk.with_columns({_RANK: Column(INT64, counter.number(sources))}))
            units = rows if self._size is None else cells
            targets = self._targets(units.tolist())
            epochs, rest = np.divmod(np.array(targets, np.int64), np.maximum(units, 1))
            orders = [
                Permutation.seeded(size, "mix", self._mixture.seed, number, run.salt)
                for number, size in enumerate(rows.tolist())
            ]

            def place(chunk: Chunk) -> Chunk:
                ranks, positions = _values(chunk, _RANK), np.empty(chunk.rows, np.int64)
                for number, own in members(_values(chunk, self._source), count):
                    # A source with nothing beyond whole epochs needs no order.
                    positions[own] = orders[number].positions_of(ranks[own]) if rest[number] else 0
                return chunk.with_columns({_RANK: Column(INT64, positions)})

            placed = run.resources.map(place, ranked.drain(), lambda chunk: _WORKING_FACTOR * chunk.nbytes)
            cutoffs = rest
            if self._size is not None:
                kept = Partition(store)
                for chunk in run.in_pass("drawing", placed, ranked.rows):
                    kept.add(chunk)
                cutoffs, placed = self._cutoffs(kept, self._size, rows, rest), (chunk for chunk in kept.drain())
            for chunk in placed:
                sources = _values(chunk, self._source)
                uses = epochs[sources] + (_values(chunk, _RANK) < cutoffs[sources])
                yield Chunk({self._uses: Column(INT64, uses)}, chunk.rows)

    def _targets(self, units: list[int]) -> list[int]:
        """Return how many cells or rows each source is to give, from how many it has."""
        column, sources, total, _ = self._mixture
        weighted = [(source, size) for source, size in zip(sources, units, strict=True) if source.share]
        missing = [source.name for source, size in weighted if not size]
        if missing:
            cause = f"--weights gives a share to {', '.join(map(repr, missing))}, of which there are no {self._unit}"
            hint = "Check the spelling and the steps before, or give such a value the weight 0."
            raise DataError(cause, hint=hint, column=column, step=str(self.step))
        if total is None:
            largest = min(size / source.share for source, size in weighted)
            return [math.floor(largest * source.share + Fraction(1, 2)) for source in sources]
        # The largest remainders are rounded up, so that the sum is exact.
        exact = [total * source.share for source in sources]
        targets = [math.floor(target) for target in exact]
        by_remainder = sorted(range(len(sources)), key=lambda number: targets[number] - exact[number])
        for number in by_remainder[: total - sum(targets)]:
            targets[number] += 1
        return targets

    def _cutoffs(self, placed: Partition, size: str, rows: HostArray, wanted: HostArray) -> HostArray:
        """Return how many rows of each source's order come closest to the wanted cells.

        Each pass counts the cells in equal ranges of positions, and goes on with the range in which they run out.
        """
        count = len(rows)
        bins, each = max(16, BINS // count), np.arange(count)
        lows, widths, left = np.zeros(count, np.int64), np.where(wanted > 0, rows, 1), wanted.copy()
        while True:
            widths = -(-widths // bins)
            cells = np.zeros((count, bins), np.int64)
            row = 0
            while row < placed.rows:
                chunk = placed.chunk_at(row)
                sources = _values(chunk, self._source)
                own_bins = (_values(chunk, _RANK) - lows[sources]) // widths[sources]
                inside = np.flatnonzero((own_bins >= 0) & (own_bins < bins))
                np.add.at(cells.reshape(-1), sources[inside] * bins + own_bins[inside], _values(chunk, size)[inside])
                row += chunk.rows
            ends = np.cumsum(cells, axis=1)
            last = (ends >= left[:, None]).argmax(axis=1)
            lows += last * widths
            left -= ends[each, last] - cells[each, last]
            if (widths == 1).all():
                # The row in which they run out is taken if more than half of it is wanted.
                cutoffs: HostArray = lows + (2 * left > cells[each, last])
                return cutoffs


def _values(chunk: Chunk, name: str) -> HostArray:
    values: HostArray = as_column(chunk.columns[name]).values
    return values
