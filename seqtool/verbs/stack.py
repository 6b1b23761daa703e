from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from seqtool.compute.columns import either_null
from seqtool.compute.rows import even_offsets
from seqtool.compute.stack import stack_nulls, stack_values
from seqtool.data.column import Column
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError, shell_word
from seqtool.expression.tree import Node, column_node
from seqtool.expression.typing import comparison
from seqtool.plan.planner import Planner
from seqtool.stages.base import ChunkStage
from seqtool.stages.chunk_context import ChunkContext
from seqtool.stages.counters import Step
from seqtool.stages.evaluation import Expression
from seqtool.stages.formula import Compute
from seqtool.verbs.base import Example, ResultVerb


class Stack(ResultVerb):
    """Stack aligned columns into one, along a new last axis.

    The columns come in the order of -c. Numbers take their common type, as in NumPy, but no integer is rounded.
    Columns with one value in each row give a vector for each row.
    """

    name = "stack"
    examples = (
        Example(
            "stack -c a,b --as ab",
            {"a": [[1, 2], []], "b": [[3, 4], []]},
            {"a": [[1, 2], []], "b": [[3, 4], []], "ab": [[[1, 3], [2, 4]], []]},
        ),
    )

    def check(self) -> None:
        self.require("as_")

    @property
    def takes_several(self) -> bool:
        return True

    def plan(self, planner: Planner) -> None:
        names = self.select(planner, any_kind=True)
        names = planner.spelled_out(self.columns) or names
        kinds = {name: planner.types[name] for name in names}
        element, first = _common_element(kinds), kinds[names[0]]
        lengths = [kind.length for kind in kinds.values() if kind.length is not None]
        if first.is_sequence:
            shape, large = (*first.cell_shape, len(names)), any(kind.large for kind in kinds.values())
            stacked = ColumnType(element, True, shape, next(iter(lengths), None), large)
        else:
            stacked = ColumnType.of_rows(element, (len(names),))
        target = planner.new_name(self.as_ or "", self.replace)
        parts = {name: _in_element(planner, name, element) for name in kinds}
        stage = StackStage(planner.step, names, parts, target, stacked)
        planner.add(stage, {target: list(kinds) if first.is_sequence else []}, drops=False)
        if not first.is_sequence:
            planner.annotations.note_row_tensor(target)


def _common_element(kinds: Mapping[str, ColumnType]) -> pa.DataType:
    """Check that the columns go together, and return the type of the stack's elements."""
    first_name, first = next(iter(kinds.items()))
    for name, kind in kinds.items():
        if kind.is_dictionary:
            hint = f"For the fields of a struct, write -c '{name}.*'" if pa.types.is_struct(kind.element) else None
            raise UsageError(f"only numbers, bools and times are stacked, and this is {kind}", hint=hint, column=name)
    for name, kind in kinds.items():
        are_alike = kind.element == first.element or (kind.is_numeric and first.is_numeric)
        if not are_alike or (kind.is_sequence, kind.cell_shape) != (first.is_sequence, first.cell_shape):
            raise UsageError(f"this is {kind}, but {first_name!r} is {first}", column=name)
    if not first.is_numeric:
        return first.element
    dtype = np.result_type(*(kind.dtype for kind in kinds.values()))
    if dtype.kind == "f" and all(kind.dtype.kind != "f" for kind in kinds.values()):
        name = next(name for name, kind in kinds.items() if kind.dtype == np.uint64)
        hint = f"Put this first: cast -c {shell_word(name)} --to int64 then ..."
        raise UsageError("no integer type holds both uint64 and negative numbers", hint=hint, column=name)
    return pa.from_numpy_dtype(dtype)


def _in_element(planner: Planner, name: str, element: pa.DataType) -> str:
    """Return the column, or a hidden one that has its values in this type."""
    kind = planner.types[name]
    if kind.element == element:
        return name
    wider, hidden = kind._replace(element=element), planner.hidden(f"{name} as {element}")
    own = column_node(name, kind)
    tree = Node("cast", wider.dtype, own)
    if kind.is_integer and kind.dtype.itemsize == 8 and wider.dtype.kind == "f":
        hint = f"To accept that, put this first: cast -c {shell_word(name)} --to float64 then ..."
        refusal = "{} would be rounded to float64, the type of the stack", hint
        tree = Node("cast", wider.dtype, Node("checked", own.dtype, own, comparison("==", own, tree), value=refusal))
    cast = Expression(tree, planner.step, name)
    planner.add(Compute(cast, hidden, wider, f"{wider.dtype}({name!r})"), hidden=True, drops=False)
    return hidden


class StackStage(ChunkStage):
    def __init__(
        self, step: Step, names: Sequence[str], parts: Mapping[str, str], target: str, kind: ColumnType
    ) -> None:
        """`parts` has, for each of the `names`, the column with its values in the stack's type."""
        super().__init__(step, [*names, *parts.values()], {target: kind})
        self.names, self.parts, self.target, self.kind = names, parts, target, kind

    def push_projection(self, needed: list[str]) -> list[str] | None:
        return super().push_projection(needed) if self.target in needed else None

    def describe(self) -> str:
        return f"{self.target!r} = {', '.join(map(repr, self.names))}, along a new last axis"

    def run(self, context: ChunkContext) -> None:
        device, columns = context.device, [context[self.parts[name]] for name in self.names]
        if columns[0].offsets is None:
            masks = [None if each.null_rows is None else device.put(each.null_rows) for each in columns]
            values, nulls = stack_values(device, [each.values for each in columns]), stack_nulls(device, masks, 1)
            offsets = even_offsets(device, context.rows, len(columns))
            stacked = Column(self.kind, values.reshape(-1), offsets, None, None if nulls is None else nulls.reshape(-1))
        else:
            context.require_aligned(self.step, self.parts, "Bring them to one length first, with pad or slice.")
            values = stack_values(device, [each.values for each in columns])
            nulls = stack_nulls(device, [each.nulls for each in columns], depth=values.ndim)
            null_rows = either_null(*(each.null_rows for each in columns))
            stacked = Column(self.kind, values, columns[0].offsets, null_rows, nulls)
        context[self.target] = stacked
        context.count(self.step, self.target, len(columns[0].values), len(stacked.values))
