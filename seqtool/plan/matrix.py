"""Plans an output that is a sparse matrix."""

from seqtool.data.types import Schema
from seqtool.errors import UsageError, in_expression, shell_word
from seqtool.options.run import MATRIX, SPLIT, RunOptions
from seqtool.plan.planner import Planner

INDEX_NAMES = ("indices", "index")


def with_matrix(schema: Schema, planner: Planner, options: RunOptions) -> Schema:
    """Return the schema with what a matrix's writer needs to know: its width, and which column has the positions."""
    names = [name for name in schema.types if not (name == SPLIT and options.names_splits)]
    indices = _indices(planner, names)
    others = [name for name in names if name != indices]
    lists = [name for name in others if planner.types[name].is_sequence]
    if len(others) != 1 or not lists:
        # The values that sparsify has made with these positions come first.
        step = next((written for written in reversed(planner.lineage.values()) if indices in written), {})
        lists.sort(key=lambda name: name not in step)
        hint = f"Choose them, as in --keep {shell_word(f'{indices},{lists[0]}')}" if lists else None
        cause = f"a sparse matrix is one list of positions and one of values, not {', '.join(map(repr, names))}"
        raise UsageError(cause, hint=hint or f"For a matrix of ones, add: then set {shell_word(_ones(indices))}")
    width = options.matrix_width or planner.matrix_widths.get(indices)
    if width is None:
        raise UsageError("the positions do not tell how many columns the matrix has", hint="Add --matrix-width N.")
    return schema._replace(metadata=schema.metadata | {MATRIX: f"{width} {indices}".encode()})


def _ones(indices: str) -> str:
    return f"data=float32({in_expression(indices)} >= 0)"


def _indices(planner: Planner, names: list[str]) -> str:
    kinds = {name: planner.types[name] for name in names}
    lists = [name for name, kind in kinds.items() if kind.is_sequence and kind.is_integer and not kind.cell_shape]
    for likely in (planner.matrix_widths, INDEX_NAMES, lists):
        found = [name for name in lists if name in likely]
        if len(found) == 1:
            return found[0]
    if not lists:
        hint = "For dense rows, add: then sparsify --indices-as indices"
        raise UsageError("a sparse matrix needs a list of integer positions, and none is written", hint=hint)
    hint = f"Name them `indices`, as in: then set {shell_word(f'indices={lists[0]}')} --drop {shell_word(lists[0])}"
    raise UsageError(f"any of {', '.join(map(repr, lists))} could be the matrix's positions", hint=hint)
