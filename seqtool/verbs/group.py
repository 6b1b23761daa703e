import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from seqtool.compute.join import stack_cells
from seqtool.compute.row_order import RowKeys, SortKey
from seqtool.data import arrow_buffers
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, ArrowColumn, Column, HostArray
from seqtool.data.from_arrow import as_column, column_type
from seqtool.data.rows import joined_chunks, taken_rows
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import MAX_ROW_CELLS, ColumnType
from seqtool.devices.cpu import HOST
from seqtool.errors import RunError, SeqtoolError, UsageError
from seqtool.options.kinds import COLUMNS, option
from seqtool.options.run import SPLIT
from seqtool.plan.planner import Planner
from seqtool.runtime.parallel import in_groups, until_error
from seqtool.stages.base import Run, StreamStage
from seqtool.stages.counters import Step, cells_of
from seqtool.stages.ordering import SortRowsStage
from seqtool.stages.spill import OriginColumns, fetch, held_bytes
from seqtool.verbs.base import Example, Verb
from seqtool.verbs.row_keys import row_key
from seqtool.verbs.spelled_times import without_spelled_times


class Group(Verb):
    """Make one row of the rows that have the same key.

    The rows come in the order of their keys, with NaN and then null last. Each other column becomes a sequence, in the
    order of --order-by and then of the input. What does not fit in --memory is spilled, but each new row must fit.
    """

    name = "group"
    examples = (
        Example(
            "group --by user --order-by time",
            {"user": [2, 1, 2], "time": [9, 8, 7], "item": [10, 20, 30]},
            {"user": [1, 2], "time": [[8], [7, 9]], "item": [[20], [30, 10]]},
        ),
    )

    by: Sequence[str] = option(COLUMNS, "The key's columns.", default=())
    order_by: Sequence[str] = option(COLUMNS, "The columns that order each group's cells.", default=())

    def check(self) -> None:
        if not self.by:
            raise UsageError("--by is required")

    def plan(self, planner: Planner) -> None:
        by, order_by = planner.names(self.by), planner.names(self.order_by)
        for field in (name for name in by if name not in planner.visible):
            hint = f"Make it a column first, with: set 'key={field}' then group --by key"
            raise UsageError("--by takes whole columns", hint=hint, column=field)
        by += [] if planner.split_type(by) is None else [SPLIT]
        keys = [row_key(planner, name, "--by") for name in by]
        keys += [
            without_spelled_times(planner, row_key(planner, name, "--order-by")) for name in order_by if name not in by
        ]
        planner.add(SortRowsStage(planner.step, [SortKey(key) for key in keys], ", ".join([*by, *order_by])))
        types = {name: _sequence_of(planner.types[name]) for name in planner.visible if name not in by}
        planner.add(GroupStage(planner.step, by, types), drops=False)


class GroupStage(StreamStage):
    """Joins neighbouring rows with equal keys. Only small chunks, and groups that span chunks, are copied."""

    changes_rows = True
    works_on_device = takes_device_scalars = True

    def __init__(self, step: Step, by: Sequence[str], types: Mapping[str, ColumnType]) -> None:
        super().__init__(step, [*by, *types], types)
        self._by = list(by)

    def push_projection(self, needed: list[str]) -> list[str] | None:
        self.writes = {name: kind for name, kind in self.writes.items() if name in needed}
        self.reads = [*self._by, *self.writes]
        return super().push_projection(needed)

    def describe(self) -> str:
        return f"join the rows with equal {', '.join(map(repr, self._by))}"

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        resources = run.resources
        return _coalesced(self._groups(chunks, run), 0 if resources.chunk_rows else resources.chunk_bytes // 4)

    def _groups(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        parts: list[Chunk] = []  # of the last group, which the next chunk may continue
        with run.resources.budget.reservation() as held:
            for first, *others in run.resources.map(partial(self._grouped, run), chunks, lambda chunk: chunk.nbytes):
                if parts and len(self._runs(joined_chunks([parts[0].only(self._by), first]))) == 2:
                    # Joining the parts takes as much again.
                    held.grow(2 * first.nbytes)
                    parts += [first] if self.writes else []
                    self._require_room(parts, held.nbytes, run.resources.memory)
                else:
                    others.insert(0, first)
                if others:
                    if parts:
                        yield self._joined(parts)
                    parts = [others.pop()]
                    held.close()
                    yield from (groups.only(self.needed_after) for groups in others)
            if parts:
                yield self._joined(parts)

    def _runs(self, chunk: Chunk) -> HostArray:
        return RowKeys(chunk, [SortKey(name) for name in self._by]).run_offsets()

    def _grouped(self, run: Run, chunk: Chunk) -> list[Chunk]:
        """Return the chunk's groups: the first and the last alone and on the host, since they may span chunks."""
        scalars = {
            name: as_column(it) for name, it in chunk.columns.items() if it.type.is_scalar and name in self.writes
        }
        # Null flags are on the host, and cells must be where theirs are.
        chunk = fetch(chunk, run, [name for name, column in scalars.items() if column.null_rows is None])
        offsets = self._runs(chunk)
        keys = taken_rows(chunk.only(self._by), offsets[:-1])
        lists = {name: _as_cells(chunk.columns[name], kind, offsets) for name, kind in self.writes.items()}
        groups = Chunk({**keys.columns, **lists}, keys.rows, chunk.origin.take(offsets[:-1]))
        edges = sorted({0, 1, groups.rows - 1, groups.rows})
        parts = [groups.slice(start, stop) for start, stop in itertools.pairwise(edges)]
        return [fetch(part, run) if part.rows == 1 else part for part in parts]

    def _joined(self, parts: list[Chunk]) -> Chunk:
        """Consume the parts of one group, and return its row."""
        row = parts[0]
        for name in self.writes if len(parts) > 1 else ():
            cells = stack_cells(HOST, [as_column(part.columns[name]) for part in parts])
            row = row.with_columns({name: cells._replace(offsets=np.array([0, len(cells.values)], np.int64))})
        parts.clear()
        return row.only(self.needed_after)

    def _require_room(self, parts: Sequence[Chunk], nbytes: int, memory: int) -> None:
        cells = sum(cells_of(part.columns[name]) for name in list(self.writes)[:1] for part in parts)
        if (nbytes <= memory or not self.writes) and cells <= MAX_ROW_CELLS:
            return
        key = ", ".join(f"{name} = {as_arrow(parts[0].columns[name])[0].as_py()!r:.80}" for name in self._by)
        way_out = "filter that key out first, or add a column to --by"
        if cells > MAX_ROW_CELLS:
            cause, hint = f"has more than {MAX_ROW_CELLS:,} rows", f"To go on, {way_out}."
        else:
            cause, hint = (
                f"is one row, and does not fit in the memory budget of {memory:,}",
                f"Raise --memory, {way_out}.",
            )
        raise RunError(f"the group of {key} {cause}", hint=hint, step=str(self.step), **parts[0].origin.place(0))


def _coalesced(chunks: Iterator[Chunk], most_bytes: int) -> Iterator[Chunk]:
    """Join small neighbours on the host, since Python's work for each in the later steps costs more than the copy."""
    origins = OriginColumns()
    errors: list[SeqtoolError] = []

    def weigh(chunk: Chunk) -> int:
        return most_bytes + 1 if chunk.is_on_device else held_bytes(chunk)

    for group in in_groups(until_error(chunks, SeqtoolError, errors), weigh, most_bytes):
        yield origins.detach(joined_chunks(list(map(origins.attach, group)))) if group[1:] else group.pop()
    if errors:
        raise errors.pop()


def _sequence_of(kind: ColumnType) -> ColumnType:
    return ColumnType(kind.element, True) if kind.is_scalar else column_type(pa.list_(kind.arrow))


def _as_cells(column: AnyColumn, kind: ColumnType, offsets: HostArray) -> AnyColumn:
    """Return the column whose cells are this one's rows."""
    if not column.type.is_scalar:
        return ArrowColumn(kind, arrow_buffers.list_array(kind.arrow, offsets, as_arrow(column)))
    _, values, _, null_rows, *_ = as_column(column)
    return Column(kind, values, offsets, nulls=None if null_rows is None else null_rows.view(np.uint8))
