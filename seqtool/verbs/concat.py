from collections.abc import Mapping, Sequence

import numpy as np

from seqtool.compute.columns import either_null, with_null_rows
from seqtool.compute.join import join_rows
from seqtool.compute.layout import Rows
from seqtool.compute.move import measure
from seqtool.compute.steps import COPY
from seqtool.data.types import MAX_ROW_CELLS, ColumnType
from seqtool.errors import UsageError, shell_word
from seqtool.plan.planner import Planner
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.verbs.base import Example, ResultVerb


class Concat(ResultVerb):
    """Join the cells of several columns within each row.

    The columns come in the order of -c, which may name one twice. A row that is null in any of them is null.
    """

    name = "concat"
    examples = (
        Example(
            "concat -c a,b --as ab",
            {"a": [[1, 2], []], "b": [[3], [4]]},
            {"a": [[1, 2], []], "b": [[3], [4]], "ab": [[1, 2, 3], [4]]},
        ),
    )

    def check(self) -> None:
        self.require("as_")

    @property
    def takes_several(self) -> bool:
        return True

    def plan(self, planner: Planner) -> None:
        names = self.select(planner)
        # Unlike `select`, this keeps a name that repeats.
        parts = planner.spelled_out(self.columns) or names
        kinds = [planner.types[name] for name in parts]
        for name, kind in zip(parts, kinds, strict=True):
            if (kind.element, kind.cell_shape) != (kinds[0].element, kinds[0].cell_shape):
                castable = kind.is_numeric and kinds[0].is_numeric and kind.cell_shape == kinds[0].cell_shape
                hint = _cast_hint(parts, kinds) if castable else None
                raise UsageError(f"this is {kind}, but {parts[0]!r} is {kinds[0]}", hint=hint, column=name)
        lengths = [kind.length for kind in kinds if kind.length is not None]
        if sum(lengths) > MAX_ROW_CELLS:
            raise UsageError(f"a row can have at most {MAX_ROW_CELLS} cells, and these would have {sum(lengths)}")
        length = sum(lengths) if len(lengths) == len(kinds) else None
        joined = kinds[0]._replace(length=length, large=any(kind.large for kind in kinds))
        target = planner.new_name(self.as_ or "", self.replace)
        planner.add(ConcatStage(planner.step, parts, target, joined), {target: parts})


def _cast_hint(names: Sequence[str], kinds: Sequence[ColumnType]) -> str:
    common = np.result_type(*(kind.dtype for kind in kinds if kind.is_numeric))
    others = dict.fromkeys(name for name, kind in zip(names, kinds, strict=True) if kind.dtype != common)
    return f"Put this first: cast -c {shell_word(','.join(others))} --to {common} then ..."


class ConcatStage(ChunkStage):
    def __init__(self, step: Step, parts: Sequence[str], target: str, kind: ColumnType) -> None:
        super().__init__(step, parts, {target: kind})
        self.parts, self.target, self.kind = parts, target, kind

    def push_projection(self, needed: list[str]) -> list[str] | None:
        return super().push_projection(needed) if self.target in needed else None

    def describe(self) -> str:
        return f"{self.target!r} = {' + '.join(map(repr, self.parts))}, in each row"

    def most_cells(self, name: str, rows: int, cells: Mapping[str, int]) -> int:
        return sum(cells[part] for part in self.parts)

    def estimate_bytes(self, rows: int, cells: dict[str, int]) -> int:
        # Each part has a start, an end and an offset in every row.
        return super().estimate_bytes(rows, cells) + 24 * rows * len(self.parts)

    def run(self, context: ChunkContext) -> None:
        device, columns = context.device, [context[name] for name in self.parts]
        null_rows = either_null(*(column.null_rows for column in columns))
        joined = join_rows(device, [with_null_rows(device, column, null_rows) for column in columns])
        cells_in, cells_out = sum(len(column.values) for column in columns), len(joined.values)
        if cells_out > MAX_ROW_CELLS:
            refusal = measure(device, Rows.between(joined.offsets), None, [COPY]).refusal
            if refusal:
                raise context.error(
                    self.step, refusal.row, self.target, f"a row can have at most {MAX_ROW_CELLS} cells"
                )
        for name, column in zip(self.parts, columns, strict=True):
            context.count(self.step, name, len(column.values), len(column.values))
        context[self.target] = joined._replace(type=self.kind, null_rows=null_rows)
        context.count(self.step, self.target, cells_in, cells_out)
