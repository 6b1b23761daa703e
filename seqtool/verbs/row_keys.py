"""Finds the column by which rows are put in the order of a key."""

import pyarrow as pa

from seqtool.data.arrow_metadata import CATEGORIES_KEY
from seqtool.data.categories import noted_in
from seqtool.data.column import ArrowColumn
from seqtool.data.sortable import is_sortable
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError
from seqtool.plan.planner import Planner
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step


def row_key(planner: Planner, name: str, flag: str) -> str:
    """Return the column itself, or a hidden one that is added where its values are not in their own order."""
    kind = planner.types[name]
    if not is_sortable(kind.arrow):
        raise UsageError(f"{flag} needs values that have an order, and this is {kind}", column=name)
    field = planner.untouched.get(name)
    categories = noted_in(field).get("") if field is not None and CATEGORIES_KEY in (field.metadata or {}) else None
    if categories is None or not categories.is_ordered or kind.is_sequence:
        return name
    ranks = planner.hidden(f"ranks of {name}")
    planner.add(CategoryRanks(planner.step, name, ranks, categories.values), hidden=True, drops=False)
    return ranks


class CategoryRanks(ChunkStage):
    works_on_device = False

    def __init__(self, step: Step, source: str, target: str, categories: pa.Array) -> None:
        super().__init__(step, [source], {target: ColumnType(pa.int32())})
        self._source, self._target, self._categories = source, target, categories

    def describe(self) -> str:
        return f"find the places of {self._source!r} among its ordered categories"

    def run(self, context: ChunkContext) -> None:
        import pyarrow.compute as pc

        values = as_arrow(context.columns[self._source])
        ranks = pc.index_in(values, self._categories, skip_nulls=True)
        if ranks.null_count > values.null_count:
            row = pc.index(pc.and_(ranks.is_null(), values.is_valid()), True).as_py()
            cause = f"{values[row].as_py()!r} has no place in the order of the categories"
            raise context.error(self.step, row, self._source, cause, "Give all parts of the input the same categories.")
        context[self._target] = ArrowColumn(self.writes[self._target], ranks)
