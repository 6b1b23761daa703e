"""Reads the tables of --against into a set of runs: in memory if it fits, and else with its table in a file."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.compute.digest_table import DigestTable
from seqtool.compute.digests import DIGEST_BYTES, HashableRows, scratch_bytes
from seqtool.compute.ngram_set import NgramSet
from seqtool.data.arrow_buffers import TEXTS
from seqtool.data.arrow_layouts import common_type
from seqtool.data.chunk import Chunk, split
from seqtool.data.column import HostArray
from seqtool.data.from_arrow import row_offsets
from seqtool.data.types import ColumnType, Schema
from seqtool.devices.cpu import HOST
from seqtool.errors import UsageError
from seqtool.runtime.budget import Reservation
from seqtool.stages.base import Run
from seqtool.stages.counters import cells_of
from seqtool.stages.hashing import chunk_of, runs_of_digests, values_of
from seqtool.stages.spill import Partition, SpillStore, compact, fetch

# For each run. About one place in 300 then passes the filter in vain.
FILTER_BYTES = 3


class Against(NamedTuple):
    """The tables, and the input's column that they are compared with."""

    paths: Sequence[str]
    name: str
    type: ColumnType
    ngram: int


class Loaded(NamedTuple):
    runs: NgramSet
    reservation: Reservation  # lasts as long as the set does


def load(against: Against, run: Run) -> Loaded:
    resources, held = run.resources, run.resources.budget.reservation()
    # The jobs of a run share the set.
    room = resources.window_bytes * resources.jobs
    with SpillStore(run) as store:
        tables = [Partition(store) for _ in against.paths]
        ngrams, short_rows, short_lengths = 0, 0, set[int]()
        for path, table in zip(against.paths, tables, strict=True):
            for chunk in _read(path, against, run):
                lengths = np.diff(row_offsets(chunk.columns["cells"]))
                short = lengths[(lengths > 0) & (lengths < against.ngram)]
                ngrams += int(np.maximum(lengths - against.ngram + 1, 0).sum())
                short_rows += len(short)
                short_lengths.update(np.unique(short).tolist())
                table.add(compact(chunk, run))
        count = ngrams + short_rows
        run_bytes = min(FILTER_BYTES, room / max(1, count))
        runs = NgramSet(against.ngram, short_lengths, (int(run_bytes * ngrams), int(run_bytes * short_rows)))
        held.grow(runs.nbytes)
        parts, in_memory = _digests(runs, tables, run), DigestTable(room * 3 // 2)
        if in_memory.make_room(count):
            runs.table = in_memory.slots
            held.grow(runs.table.nbytes)
            for digests in parts:
                in_memory.insert(digests)
        else:
            _write_table(runs, parts, store)
    return Loaded(runs, held)


def _read(path: str, against: Against, run: Run) -> Iterator[Chunk]:
    """Yield a table's column as `cells`, on the host."""
    assert run.open_table is not None
    with run.open_table(path) as table:
        name = _column_of(table.schema, against, path)
        for chunk in run.in_pass(f"reading {path}", table.chunks([name], run.resources)):
            yield fetch(Chunk({"cells": chunk.columns[name]}, chunk.rows), run)


def _column_of(schema: Schema, against: Against, path: str) -> str:
    types = schema.types
    names = [against.name] if against.name in types else [name for name, kind in types.items() if kind.is_sequence]
    if len(names) > 1:
        cause = f"--against has no column {against.name!r}, and several sequence columns: {', '.join(map(repr, names))}"
        raise UsageError(cause, hint="Write each to a file of its own with --keep, and repeat --against.", path=path)
    if not names or not types[names[0]].is_sequence:
        listing = ", ".join(f"{name!r} ({types[name]})" for name in names or types) or "no columns"
        has_text = any(types[name].element in TEXTS for name in names or types)
        hint = "Run tokenize on it first, with the input's tokenizer." if has_text else None
        raise UsageError(f"--against needs a sequence column, and this has {listing}", hint=hint, path=path)
    if not _are_comparable(types[names[0]], against.type):
        cause = f"--against has {types[names[0]]}, whose cells can never equal those of {against.type} in the input"
        raise UsageError(cause, hint="Prepare both in the same way.", path=path, column=names[0])
    return names[0]


def _are_comparable(one: ColumnType, other: ColumnType) -> bool:
    # JSON that has only empty lists gives cells of the null type.
    if pa.types.is_null(one.element) or pa.types.is_null(other.element):
        return True
    are_alike = (one.is_numeric and other.is_numeric) or (one.is_temporal and other.is_temporal)
    return one.cell_shape == other.cell_shape and (are_alike or common_type(one.element, other.element) is not None)


def _digests(runs: NgramSet, tables: Sequence[Partition], run: Run) -> Iterator[HostArray]:
    """Add the tables' runs to the filter, and yield their digests in parts of a chunk's size."""
    step = max(1024, run.resources.chunk_bytes // DIGEST_BYTES)

    def ranges() -> Iterator[tuple[HashableRows, int, int]]:
        for whole in (chunk for table in tables for chunk in table.drain()):
            column = whole.columns["cells"]
            growth = 1 + scratch_bytes(column.type, cells_of(column)) // max(1, whole.nbytes)
            for chunk in split(whole, max(1, run.resources.chunk_bytes // growth)):
                rows = HashableRows.of(HOST, chunk.columns["cells"])
                cells = len(rows.cells)
                yield from ((rows, first, min(first + step, cells)) for first in range(0, cells, step))

    return run.resources.map(lambda it: runs.add_runs(*it), ranges(), lambda it: DIGEST_BYTES * (it[2] - it[1]))


def _write_table(runs: NgramSet, parts: Iterator[HostArray], store: SpillStore) -> None:
    distinct = Partition(store)
    for chunk, is_first in runs_of_digests(store, (chunk_of(low=part[:, 0], high=part[:, 1]) for part in parts)):
        distinct.add(chunk_of(digest=np.stack([values_of(chunk, name)[is_first] for name in ("low", "high")], axis=1)))
    runs.write_table((values_of(chunk, "digest") for chunk in distinct.drain()), distinct.rows, store.run.spill_dir)
