"""A named tensor for each row, such as a mean of frames, seen as the sequence that it is stored as.

Such a column spreads over a row's cells, as the expression that made it would. Only where nothing else has cells to
offer, as in sum(m) or pos(m), do its first axis' entries count as cells.
"""

from collections.abc import Callable

from seqtool.data.annotations import spreads_over
from seqtool.errors import UsageError, shell_word
from seqtool.expression.tree import Extent, Node

# Tells whether a ragged column may stand for one of this fixed length.
MayHaveLength = Callable[[str, int], bool]


def has_row_tensor(tree: Node) -> bool:
    return any(node.op == "row tensor" for node in tree.walk(into_reductions=False))


def require_one_meaning(tree: Node, cell_shape: tuple[int, ...], may_have_length: MayHaveLength) -> None:
    """Refuse a column that may be a sequence or a row tensor, if as the latter it would also go with these cells."""
    nodes = list(tree.walk(into_reductions=False))
    with_positions = {node.reads[0] for node in nodes if node.op == "pos"}
    for node in nodes if cell_shape else ():
        kind = node.open_type
        if kind is None or node.value in with_positions:
            continue
        row_shape = kind.row_shape or (cell_shape[0], *kind.cell_shape)
        if spreads_over(row_shape, cell_shape) and (kind.row_shape or may_have_length(node.value, row_shape[0])):
            name = node.value if all(map(str.isidentifier, node.value.split("."))) else f'col("{node.value}")'
            cause = (
                f"its rows of the shape {list(row_shape)} meet cells of the shape {list(cell_shape)}, "
                "and the input does not say which axes go together"
            )
            padded = "" if kind.row_shape else f", after {fixing_step(node.value, row_shape[0])}"
            hint = (
                f"If it is one tensor for each row, such as a mean of frames, write {name}[None]{padded}. "
                f"If it has an entry for each cell, write {name}[:, None]."
            )
            raise UsageError(cause, hint=hint, column=node.value)


def fixing_step(name: str, length: int | str) -> str:
    """Return the step that gives a fixed length to a ragged column whose rows are all that long."""
    return f"`pad -c {shell_word(name)} --to {length}`"


def as_sequences(tree: Node) -> Node:
    """Rebuild the tree with a value for each entry along its row tensors' first axis."""
    rebuilt: dict[Node, Node] = {}

    def rebuild(node: Node) -> Node:
        if node not in rebuilt:
            rebuilt[node] = changed(node)
        return rebuilt[node]

    def changed(node: Node) -> Node:
        if node.op == "row tensor":
            extent = Extent((node.value,), node.extent.shape[1:])
            return Node("column", node.dtype, value=node.value, extent=extent, time=node.time)
        if node.op == "diff" or (node.is_reduction and node.extent.guides):
            return node
        if (node.is_reduction or node.op == "load") and node.extent.shape:
            call = {"cells": "x[i]", "load": 'load("F.npy")'}.get(node.op, f"{node.op}(x)")
            cause = f"{call} gives a tensor for each row, which has no cells to pair with a column's"
            raise UsageError(cause, hint=f"Name it first, as in: set 'm={call}' then ...")
        if node.is_reduction or not node.args:
            return node
        return Node(node.op, node.dtype, *map(rebuild, node.args), value=node.value, time=node.time)

    return rebuild(tree) if has_row_tensor(tree) else tree
