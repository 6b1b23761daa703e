"""A named tensor for each row, such as a mean of frames, seen as the sequence that it is stored as.

Such a column spreads over a row's cells, as the expression that made it would. Only where nothing else has cells to
offer, as in sum(m) or pos(m), do its first axis' entries count as cells.
"""

from seqtool.errors import UsageError
from seqtool.expression.tree import Extent, Node


def has_row_tensor(tree: Node) -> bool:
    return any(node.op == "row tensor" for node in tree.walk(into_reductions=False))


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
        if node.is_reduction and node.extent.shape:
            cause = f"{node.op}() gives a tensor for each row, which has no cells to pair with a column's"
            raise UsageError(cause, hint=f"Name it first, as in: set 'm={node.op}(x)' then ...")
        if node.is_reduction or not node.args:
            return node
        return Node(node.op, node.dtype, *map(rebuild, node.args), value=node.value, time=node.time)

    return rebuild(tree) if has_row_tensor(tree) else tree
