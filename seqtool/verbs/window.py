import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from seqtool.compute.columns import either_null
from seqtool.compute.pieces import Cutting, Lineup, Rule
from seqtool.compute.steps import Move
from seqtool.data.chunk import Chunk
from seqtool.data.column import AnyColumn, Array, HostArray, offsets_of
from seqtool.data.from_arrow import as_column, row_offsets
from seqtool.data.sizes import mean_cell_bytes, row_bytes
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST
from seqtool.options.kinds import POSITIVE, choice, option
from seqtool.plan.planner import Planner
from seqtool.stages.base import Run
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Cells, Counters, Step
from seqtool.stages.nulls import null_rows_of
from seqtool.stages.program import MAX_OPS, Op, Program, fixed_length_after
from seqtool.stages.regroup import Regroup, RegroupTask, output_ranges
from seqtool.verbs.base import ColumnVerb, Example


class Window(ColumnVerb):
    """Make a row of each sliding window.

    Windows start at 0, and end with the first that reaches the row's end. An empty row has none, and a null row stays.
    By default every sequence column that is needed later is cut alike. The other columns repeat.
    """

    name = "window"
    examples = (
        Example(
            "window --size 3 --step 2",
            {"x": [[1, 2, 3, 4], [5]], "id": [7, 8]},
            {"x": [[1, 2, 3], [3, 4], [5]], "id": [7, 7, 8]},
        ),
    )

    size: int = option(POSITIVE, "The cells in a window.")
    step: int | None = option(POSITIVE._replace(metavar="S"), "From one window's start to the next. By default --size.")
    remainder: str = option(
        choice("keep", "drop"), "What to do with a short last window. drop gives a fixed size.", default="keep"
    )

    def check(self) -> None:
        self.require("size")

    def plan(self, planner: Planner) -> None:
        keeps_short = self.remainder == "keep"
        length = None if keeps_short else self.size
        types = {name: planner.types[name].with_length(length) for name in self.select(planner, all_by_default=True)}
        by_default = not self.given("columns", "all_columns")
        planner.add(WindowStage(planner.step, types, by_default, self.size, self.step or self.size, keeps_short))


# A window's start, end, offset and source row, and the same for a column that repeats.
_INDEX_BYTES = 48
_SLICES = ("First", "Last", "Range")


class WindowStage(Regroup):
    scope = "row"
    size_flag = "--size"

    def __init__(
        self, step: Step, writes: Mapping[str, ColumnType], by_default: bool, size: int, stride: int, keeps_short: bool
    ) -> None:
        super().__init__(step, list(writes), writes, by_default)
        self.size, self.stride = size, stride
        self._cutting = Cutting(Rule.ALL_WINDOWS if keeps_short else Rule.WHOLE_WINDOWS, size, stride)
        # By the column that it writes. One has operators where later steps slice the windows.
        self.programs = {name: Program(name, kind) for name, kind in writes.items()}

    def absorb(self, step: Step, targets: Mapping[str, str], ops: Mapping[str, Sequence[Op]]) -> bool:
        """Take on fixed slices of whole windows, so that only the slices are copied."""
        added = {}
        for source, target in targets.items():
            old, own = self.programs.get(source), tuple(op._replace(step=step, column=target) for op in ops[source])
            if old is None or len(old.ops) + len(own) > MAX_OPS or any(op.name not in _SLICES for op in own):
                return False
            length = fixed_length_after(old.type.length, own)
            if not length:
                return False
            added[target] = Program(old.source, old.type.with_length(length), old.ops + own)
        self.programs |= added
        self.writes |= {name: program.type for name, program in added.items()}
        self.fused_steps.append(step)
        return True

    def sources_of(self, needed: list[str]) -> list[str]:
        sources = {program.source for name, program in self.programs.items() if name in needed}
        return [name for name in self.reads if name in sources]

    def describe(self) -> str:
        lines = [
            f"a row for each window of {self.size} cells, every {self.stride}, of {', '.join(map(repr, self.reads))}"
        ]
        for name, program in self._needed.items():
            if program.ops:
                lines.append(f"{name!r} = {' > '.join([repr(program.source), *map(str, program.ops)])}")
        return "\n".join(lines)

    @property
    def _needed(self) -> dict[str, Program]:
        return {name: program for name, program in self.programs.items() if name in self.needed_after}

    @property
    def _repeated(self) -> list[str]:
        return [name for name in self.needed_after if name not in self.writes]

    def whole(self, context: ChunkContext) -> Chunk:
        offsets = context[self.reads[0]].offsets
        counts = None if self._null_rows(context) is None else self._counts(context, offsets)
        return self._windows(context, offsets, counts, is_whole=True)

    def tasks(self, chunks: Iterator[Chunk], run: Run) -> Iterator[RegroupTask | Counters]:
        for chunk in chunks:
            chunk = chunk.with_columns({name: self._opened(name, column) for name, column in chunk.columns.items()})
            offsets = row_offsets(chunk.columns[self.reads[0]])
            lengths, counts = np.diff(offsets), self._counts(ChunkContext(chunk, HOST), offsets)
            cuts = (
                np.minimum(lengths, program.type.length or self.size)
                * mean_cell_bytes(as_column(chunk.columns[program.source]))
                for program in self._needed.values()
            )
            others = (row_bytes(chunk.columns[name]) for name in self._repeated)
            each = sum((*cuts, *others), np.full(len(lengths), _INDEX_BYTES))
            yield self._counters(chunk, lengths, counts)
            before = offsets_of(counts)
            for first, stop, size in output_ranges(before, each, run.resources.chunk_bytes, run.resources.chunk_rows):
                make = functools.partial(self._some_windows, chunk, before)
                yield RegroupTask(make, first, stop, self.require_room(size, "a window", run))

    def _opened(self, name: str, column: AnyColumn) -> AnyColumn:
        """Return the column as buffers where that saves importing Arrow's `take`, which is slow."""
        return column if column.type.is_dictionary and name not in self.moved else as_column(column)

    def _counts(self, context: ChunkContext, offsets: Array) -> Array:
        null_rows = self._null_rows(context)
        return self._cutting.counts(
            context.device, offsets, None if null_rows is None else context.device.put(null_rows)
        )

    def _null_rows(self, context: ChunkContext) -> HostArray | None:
        return either_null(*(null_rows_of(context.columns[name]) for name in self.reads))

    def _counters(self, chunk: Chunk, lengths: HostArray, counts: HostArray) -> Counters:
        """Count the chunk's cells. One that is in no window is dropped."""
        whole = np.maximum(counts - 1, 0)
        last = int(np.minimum(lengths - whole * self.stride, self.size)[counts > 0].sum())
        cells, before_last = int(lengths.sum()), int(whole.sum())
        covered = before_last * min(self.size, self.stride) + last
        counters = dict.fromkeys(self.moved, Cells(cells, before_last * self.size + last, cells - covered))
        for name in self._repeated:
            if chunk.columns[name].type.is_sequence:
                own = np.diff(row_offsets(chunk.columns[name]))
                lost = own[(counts == 0) & (lengths > 0)]
                counters[name] = Cells(int(own.sum()), int(own @ counts), int(lost.sum()))
        own_counts = {(self.step.number, name): cells for name, cells in counters.items()}
        return own_counts | self._slices_counters(int(counts[lengths > 0].sum()))

    def _slices_counters(self, windows: int) -> Counters:
        counters: Counters = {}
        for program in self._needed.values():
            after = windows * self.size
            for count, op in enumerate(program.ops, 1):
                before, after = after, windows * (fixed_length_after(self.size, program.ops[:count]) or 0)
                counters[op.step.number, op.column] = Cells(before, after, before - after)
        return counters

    def _some_windows(self, chunk: Chunk, before: HostArray, device: Device, first: int, stop: int) -> Chunk:
        """Make the chunk's windows [first, stop) from the cells that they cover. `before` has each row's first."""
        low, high = int(np.searchsorted(before, first, "right")) - 1, int(np.searchsorted(before, stop, "left"))
        chunk, counts = chunk.slice(low, high), np.diff(np.clip(before[low : high + 1], first, stop))
        offsets = row_offsets(chunk.columns[self.reads[0]])
        begin = (first - int(before[low])) * self.stride
        end = min(int(offsets[-1]), int(offsets[-2]) + (stop - 1 - int(before[high - 1])) * self.stride + self.size)
        columns = {name: as_column(chunk.columns[name]) for name in self.moved}
        covered = {
            name: column.cells_between(begin, end)._replace(null_rows=column.null_rows)
            for name, column in columns.items()
        }
        context = ChunkContext(chunk.with_columns(covered), device)
        return self._windows(context, device.put(np.clip(offsets, begin, end) - begin), device.put(counts))

    def _windows(self, context: ChunkContext, offsets: Array, counts: Array | None, is_whole: bool = False) -> Chunk:
        device, null_rows = context.device, self._null_rows(context)
        # A call on whole arrays needs no rows for errors: that of a later step is looked for again, in chunks.
        needs_rows = not is_whole or null_rows is not None or bool(self._repeated)
        pieces = self._cutting.cut(device, offsets, counts, needs_rows)
        lineup = functools.cache(lambda slices: Lineup(device, pieces, [Move(*operands) for operands in slices]))
        windows = {
            name: lineup(tuple(op[:3] for op in program.ops)).of(context[program.source])
            for name, program in self._needed.items()
        }
        if pieces.rows is None:
            columns = {name: column._replace(type=self.writes[name]) for name, column in windows.items()}
            return Chunk(columns, len(pieces.starts))
        rows = device.get(pieces.rows)
        context.take_rows(rows, self._repeated)
        for name, column in windows.items():
            context[name] = column._replace(
                type=self.writes[name], null_rows=None if null_rows is None else null_rows[rows]
            )
        return context.finish(self.needed_after)
