"""Makes a vocabulary from any number of distinct values, and gives each value its id.

Batches of values are numbered in a hash table each. A batch's distinct values, with their counts, are its *entries*.
Sorting all entries by value adds up the counts. How many values have each count then tells where each count's ids
begin, so one more pass in that order gives them out, with ties by value.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.compute.key_table import BYTES_PER_KEY, Keys, KeyTable
from seqtool.compute.ranks import GroupCounter
from seqtool.compute.row_order import SortKey
from seqtool.data.chunk import Chunk, split
from seqtool.data.column import ArrowColumn, Column, HostArray
from seqtool.data.from_arrow import as_column
from seqtool.data.rows import taken_rows
from seqtool.data.types import ColumnType
from seqtool.devices.cpu import HOST
from seqtool.errors import DataError
from seqtool.runtime.parallel import in_groups
from seqtool.stages.base import Run, SideOutput
from seqtool.stages.counters import Step, cells_of
from seqtool.stages.marking import MarkingStage
from seqtool.stages.ordering import sort_rows
from seqtool.stages.partitioning import batch_bytes
from seqtool.stages.spill import Partition, SpillStore, Stored
from seqtool.verbs.categorify.vocabulary import COUNT, FIRST_ID, ID, INT32, INT64, MAX_ID, UNKNOWN, VALUE, like

# A larger batch would have fewer entries to sort, but leave threads idle.
MOST_BATCH_BYTES = 512 << 20
# Adding up a chunk of entries takes several times its size.
TALLY_BYTES = 1 << 20
_CODES, _ENTRY, _IS_FIRST = "codes", "entry", "is first"


class _Batch(NamedTuple):
    codes: list[Stored]  # for each of its chunks, from 1, and 0 for a null
    entries: int


class CountValues(MarkingStage):
    def __init__(
        self, step: Step, source: str, target: str, kind: ColumnType, min_count: int, tables: list[SideOutput]
    ) -> None:
        super().__init__(step, [source], {target: kind})
        self._source, self._target, self._min_count = source, target, min_count
        self.side_outputs = tables

    def push_projection(self, needed: list[str]) -> list[str] | None:
        return super().push_projection(needed) if self._target in needed or self.side_outputs else None

    def describe(self) -> str:
        saving = "".join(f", and write the vocabulary to {table.path}" for table in self.side_outputs)
        return f"number the values of {self._source!r} by falling frequency{saving}"

    def marks(self, keys: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        with SpillStore(run) as store:
            batches: list[_Batch] = []
            tally = _Tally(store, sort_rows(store, self._entries(keys, store, batches), [SortKey(VALUE)]))
            if tally.distinct(self._min_count) > MAX_ID - FIRST_ID + 1:
                cause = "there are more distinct values than int32 has ids"
                raise DataError(cause, hint="Raise --min-count.", column=self._source, step=str(self.step))
            words = Partition(store) if self.side_outputs and run.write_side_output else None
            ids = sort_rows(store, run.in_pass("numbering", tally.ids(self._min_count, words)), [SortKey(_ENTRY)])
            if words is not None and run.write_side_output is not None:
                run.write_side_output(
                    self.side_outputs[0], sort_rows(store, words.drain(), [SortKey(ID)]), run.resources
                )
            yield from self._renumbered(store, batches, ids)

    def _entries(self, keys: Iterator[Chunk], store: SpillStore, batches: list[_Batch]) -> Iterator[Chunk]:
        """Yield each batch's entries, numbered through. Its codes go to the store, and it is added to `batches`."""
        resources = store.run.resources

        def encode(chunks: list[Chunk]) -> tuple[_Batch, Chunk]:
            columns = [chunk.columns[self._source] for chunk in chunks]
            codes, values, counts = _numbered([Keys.of(column) for column in columns])
            stored = [
                store.keep(Chunk({_CODES: like(column, own)}, column.rows))
                for column, own in zip(columns, codes, strict=True)
            ]
            distinct = ArrowColumn(ColumnType(values.type), values)
            return _Batch(stored, len(counts)), Chunk({VALUE: distinct, COUNT: Column(INT64, counts)}, len(counts))

        first = 0
        limit = min(MOST_BATCH_BYTES, batch_bytes(resources) // 2)
        for batch, entries in resources.map(encode, _batched(keys, limit), lambda chunks: sum(map(_cost, chunks))):
            batches.append(batch)
            if entries.rows:
                numbers = Column(INT64, np.arange(first, first + entries.rows))
                yield from split(entries.with_columns({_ENTRY: numbers}), resources.chunk_bytes)
            first += entries.rows

    def _renumbered(self, store: SpillStore, batches: list[_Batch], ids: Iterator[Chunk]) -> Iterator[Chunk]:
        """Yield each chunk's ids, given those of all entries in their order."""

        def with_tables() -> Iterator[tuple[Stored, HostArray]]:
            ahead = np.empty(0, np.int32)
            for batch in batches:
                parts = [ahead]
                while sum(map(len, parts)) < batch.entries:
                    parts.append(_values(next(ids), ID))
                table, ahead = np.split(np.concatenate([np.full(1, UNKNOWN, np.int32), *parts]), [1 + batch.entries])
                yield from zip(batch.codes, itertools.repeat(table))

        def renumber(item: tuple[Stored, HostArray]) -> Chunk:
            stored, table = item
            codes = as_column(store.load(stored, last_use=True).columns[_CODES])
            return Chunk({self._target: codes._replace(values=table.take(codes.values))}, stored.rows)

        return store.run.resources.map(renumber, with_tables(), lambda item: 4 * item[0].nbytes)


class _Tally:
    """The entries in the order of their values, with each value's count over all batches."""

    def __init__(self, store: SpillStore, entries: Iterator[Chunk]) -> None:
        self._chunks = Partition(store)
        # For each chunk that begins a value: the count of the last such value, whose entries may go on in later ones.
        self._last_counts: list[int] = []
        self._values_by_count: Counter[int] = Counter()
        previous = None
        for chunk in (part for whole in entries for part in split(whole, TALLY_BYTES)):
            keys = Keys.of(chunk.columns[VALUE])
            table = KeyTable(keys)
            is_first = np.zeros(chunk.rows, np.bool_)
            is_first[table.firsts] = True
            is_first[0] = previous is None or not table.find(previous)[0]
            previous = Keys(keys.take(np.array([chunk.rows - 1])))
            carried, counts = _sums(_values(chunk, COUNT), is_first)
            if carried:
                self._last_counts[-1] += carried
            if len(counts):
                self._last_counts.append(int(counts[-1]))
                levels, sizes = np.unique(counts[:-1], return_counts=True)
                self._values_by_count.update(dict(zip(levels.tolist(), sizes.tolist(), strict=True)))
            self._chunks.add(chunk.with_columns({_IS_FIRST: Column.of_array(is_first)}))
        self._values_by_count.update(self._last_counts)

    def distinct(self, min_count: int) -> int:
        return sum(size for count, size in self._values_by_count.items() if count >= min_count)

    def ids(self, min_count: int, words: Partition | None) -> Iterator[Chunk]:
        """Yield each entry's number and id, and add the vocabulary's rows to `words`. It can be called once."""
        # N cells have fewer than sqrt(2N) different counts.
        levels, sizes = np.array(sorted(self._values_by_count.items()), np.int64).reshape(-1, 2).T
        counter = GroupCounter(FIRST_ID + sizes.sum() - np.cumsum(sizes))
        last_counts, last_id = iter(self._last_counts), UNKNOWN
        for chunk in self._chunks.drain():
            is_first = _values(chunk, _IS_FIRST)
            _, counts = _sums(_values(chunk, COUNT), is_first)
            if len(counts):
                counts[-1] = next(last_counts)
            ids = np.where(counts < min_count, UNKNOWN, counter.number(np.searchsorted(levels, counts)))
            ids = ids.astype(np.int32)
            if words is not None:
                kept = np.flatnonzero(ids != UNKNOWN)
                values = taken_rows(chunk.only([VALUE]), np.flatnonzero(is_first)[kept])
                words.add(values.with_columns({ID: Column(INT32, ids[kept]), COUNT: Column(INT64, counts[kept])}))
            of_entries = np.append(np.int32(last_id), ids)[np.cumsum(is_first)]
            last_id = int(of_entries[-1])
            yield chunk.only([_ENTRY]).with_columns({ID: Column(INT32, of_entries)})


def _numbered(parts: list[Keys]) -> tuple[list[HostArray], pa.Array, HostArray]:
    """Return each part's codes, the distinct values in the order of their codes, and how often each comes."""
    if parts[0].are_words:
        table = KeyTable(parts[0])
        codes, firsts = zip((table.codes, table.firsts), *map(table.enter, parts[1:]), strict=True)
        values = pa.concat_arrays(list(map(Keys.take, parts, firsts)))
    else:
        whole = Keys.joined(parts)
        table = KeyTable(whole)
        ends = np.cumsum([len(part.values) for part in parts[:-1]], dtype=np.int64)
        codes, values = tuple(own.copy() for own in np.split(table.codes, ends)), whole.take(table.firsts)
    counts = np.zeros(1 + table.distinct, np.int64)
    for own in codes:
        HOST.call("CountBuckets<u32>", len(own), own, counts)
    return list(codes), values, counts[1:]


def _sums(counts: HostArray, is_first: HostArray) -> tuple[int, HostArray]:
    """Return the sum of the counts before the first value that begins here, and each such value's sum."""
    starts = np.flatnonzero(is_first)
    if not len(starts):
        return int(counts.sum()), counts[:0]
    return int(counts[: starts[0]].sum()), np.add.reduceat(counts, starts)


def _batched(chunks: Iterator[Chunk], limit: int) -> Iterator[list[Chunk]]:
    """Return lists of consecutive chunks that cost about this much, or that hold one row."""
    parts = (part for whole in chunks for part in split(whole, max(1, whole.nbytes * limit // max(1, _cost(whole)))))
    return in_groups(parts, _cost, limit)


def _cost(chunk: Chunk) -> int:
    """Return a bound on the bytes that numbering a chunk's values takes."""
    (column,) = chunk.columns.values()
    return 3 * chunk.nbytes + BYTES_PER_KEY * cells_of(column) * column.type.cell_elements


def _values(chunk: Chunk, name: str) -> HostArray:
    values: HostArray = as_column(chunk.columns[name]).values
    return values
