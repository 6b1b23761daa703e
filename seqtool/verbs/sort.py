from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from seqtool.compute.row_order import SortKey
from seqtool.compute.sort import SCRATCH_BYTES, sorted_buffers
from seqtool.data import arrow_buffers
from seqtool.data.column import Array, Column
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.errors import UsageError, shell_word
from seqtool.options.kinds import EXPRESSIONS, FLAG, SEED, option
from seqtool.plan.planner import Planner
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.stages.formula import Compute
from seqtool.stages.ordering import SortRowsStage
from seqtool.verbs.base import Example, ResultVerb
from seqtool.verbs.expression_verb import expression_of, over_cells
from seqtool.verbs.row_keys import row_key
from seqtool.verbs.spelled_times import without_spelled_times


class Sort(ResultVerb):
    """Sort all rows, or the cells within each row.

    The key is a column or an expression. If it has a value for each row, the rows are sorted. If it has a value for
    each cell, the cells are sorted within each row, and aligned columns move with them.

    The sort is stable. NaN and then null go last, even with --desc. Text is compared by its bytes, and rows of ordered
    categories by their order. To reverse just one numeric key, negate it.
    """

    name = "sort"
    examples = (
        Example(
            "sort --by pt --desc",
            {"pt": [[5, 9, 7], [1, 2]], "id": [[1, 2, 3], [4, 5]]},
            {"pt": [[9, 7, 5], [2, 1]], "id": [[2, 3, 1], [5, 4]]},
        ),
        Example("sort --by 'len(x)'", {"x": [[5, 6], [7], [8, 9]]}, {"x": [[7], [5, 6], [8, 9]]}),
    )

    by: Sequence[str] = option(EXPRESSIONS, "The key. Repeat it for keys that decide ties.", default=())
    desc: bool = option(FLAG, "Put the largest first.", default=False)
    seed: int = option(SEED, "For random and randint.", default=0)

    def check(self) -> None:
        if not self.by:
            raise UsageError("--by is required")

    def plan(self, planner: Planner) -> None:
        words = [word for given in self.by for word in _key_words(planner, given)]
        keys, guides = zip(*(self._key(planner, word, index) for index, word in enumerate(words)), strict=True)
        if all(guides):
            for key in keys:
                without_spelled_times(planner, key)
            self._plan_cells(planner, keys, [name for own in guides for name in own], ", ".join(words))
        elif any(guides):
            raise UsageError("one key has a value for each row, and one for each cell", hint="Sort in two steps.")
        else:
            self.only_with(False, "a key with a value for each cell", "columns", "all_columns", "as_")
            sort_keys = [
                SortKey(without_spelled_times(planner, row_key(planner, key, "--by")), self.desc) for key in keys
            ]
            planner.add(SortRowsStage(planner.step, sort_keys, f"{', '.join(words)}, {_direction(self.desc)}"))

    def _key(self, planner: Planner, word: str, index: int) -> tuple[str, Sequence[str]]:
        """Return the column that holds a key, and the sequences for whose cells it has its values."""
        if planner.has(word):
            return word, [word] if planner.types[word].is_sequence else []
        expression = expression_of(planner, word, self.seed, f"sort key {index}")
        expression.column = next(iter(expression.tree.columns), None)
        if expression.tree.extent.shape and not expression.tree.extent.guides:
            expression = over_cells(expression)
        name, tree = planner.hidden(f"key {index + 1}"), expression.tree
        if tree.extent.shape:
            raise UsageError(f"--by needs one value for each cell or row, and {word!r} has {list(tree.extent.shape)}")
        planner.add(Compute(expression, name, tree.column_type(planner.types), word), hidden=True, drops=False)
        return name, tree.extent.guides

    def _plan_cells(self, planner: Planner, keys: Sequence[str], guides: Sequence[str], text: str) -> None:
        for key in keys:
            by = planner.types[key]
            if by.cell_shape or pa.types.is_nested(by.element) or pa.types.is_interval(by.element):
                fields = getattr(by.element, "names", None)
                hint = f"Name a field, as in --by {shell_word(f'{key}.{fields[0]}')}" if fields else None
                raise UsageError(f"--by needs one number or text in each cell, and this is {by}", hint=hint, column=key)
        names = self.select(planner, all_by_default=True) if self.columns or planner.sequences() else []
        own = list(dict.fromkeys(_owner(planner, guide) for guide in guides))
        sources = {target: source for source, target in self.targets(planner, names or own).items()}
        sources = {name: name for name in own if name not in sources.values()} | sources
        types = {target: planner.types[source] for target, source in sources.items()}
        stage = SortStage(planner.step, keys, text, self.desc, sources, types, not self.given("columns", "all_columns"))
        planner.add(stage, {target: [source] for target, source in sources.items()})


def _key_words(planner: Planner, given: str) -> list[str]:
    """Split a list of columns such as `a,b`. The commas of an expression stand in brackets."""
    return [given] if planner.has(given) or "(" in given else [word.strip() for word in given.split(",")]


def _owner(planner: Planner, name: str) -> str:
    """Return the column that moves for a key: a field of a list of structs moves with its structs."""
    owners = [owner for owner in planner.sequences() if name.startswith(owner + ".")]
    return name if name in planner.visible or not owners else max(owners, key=len)


def _direction(descending: bool) -> str:
    return "falling" if descending else "rising"


class SortStage(ChunkStage):
    def __init__(
        self,
        step: Step,
        keys: Sequence[str],
        text: str,
        descending: bool,
        sources: Mapping[str, str],
        types: Mapping[str, ColumnType],
        by_default: bool,
    ) -> None:
        """`sources` has each written column's. With `by_default`, those that nothing needs are not even read."""
        super().__init__(step, [*keys, *sources.values()], types)
        self.keys, self.descending, self.sources = keys, descending, sources
        self._text, self._by_default = text, by_default

    def push_projection(self, needed: list[str]) -> list[str] | None:
        self.writes = {name: kind for name, kind in self.writes.items() if name in needed}
        if self._by_default:
            self.reads = list(dict.fromkeys([*self.keys, *(self.sources[name] for name in self.writes)]))
        return super().push_projection(needed) if self.writes or len(self.reads) > 1 else None

    def describe(self) -> str:
        columns = ", ".join(map(repr, self.writes or self.reads))
        return f"sort each row of {columns} by {self._text}, {_direction(self.descending)}"

    def estimate_bytes(self, rows: int, cells: dict[str, int]) -> int:
        return SCRATCH_BYTES * cells[self.keys[0]] + super().estimate_bytes(rows, cells)

    def run(self, context: ChunkContext) -> None:
        with context.aligned(self.step, self.reads):
            columns = self._sorted(context)
        # With one array of offsets, nothing has to compare their lengths again.
        offsets = context[self.keys[0]].offsets
        for name, column in zip(self.writes, columns, strict=True):
            context[name] = column._replace(offsets=offsets)

    def _sorted(self, context: ChunkContext) -> list[Column]:
        device, keys = context.device, [context[name] for name in self.keys]
        columns = [context[self.sources[name]] for name in self.writes]
        # From the last key to the first, which is stable. The keys that are still to come move too.
        while keys:
            by = keys.pop()
            values = _ranks(device, by) if by.type.is_dictionary else by.values
            buffers = [part for each in (*keys, *columns) for part in (each.values, each.nulls) if part is not None]
            moved = iter(sorted_buffers(device, by.offsets, values, by.nulls, self.descending, buffers))
            for group in (keys, columns):
                group[:] = [
                    each._replace(values=next(moved), nulls=None if each.nulls is None else next(moved))
                    for each in group
                ]
        return columns


def _ranks(device: Device, column: Column) -> Array:
    """Return each cell's rank among the chunk's, for text and decimals, which are compared on the host."""
    if column.dictionary is None or column.dictionary.null_count == len(column.dictionary):
        return device.zeros(len(column.values), np.uint64)
    import pyarrow.compute

    ranks = arrow_buffers.flat_values(pyarrow.compute.rank(column.dictionary, tiebreaker="dense"), np.uint64)
    return device.put(ranks.take(device.get(column.values), mode="clip"))
