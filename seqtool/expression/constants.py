"""load("F.npy"): an array that is the same for every cell."""

from seqtool.data.values import load_array
from seqtool.errors import UsageError
from seqtool.expression.lowering import Lowering, Value
from seqtool.expression.tree import Extent, Node


def loaded(path: str) -> Node:
    """Type a call of load(). The node's value is the path and the array."""
    array = load_array(path)
    if array.size == 0:
        raise UsageError(f"load() needs values, and this array has the shape {list(array.shape)}", path=path)
    return Node("load", array.dtype, value=(path, array.reshape(-1)), extent=Extent((), array.shape))


def lower_loaded(lowering: Lowering, node: Node, _: int) -> Value:
    return lowering.never_null(lowering.code.load(("values", node), lowering.inside(node.extent.shape), node.dtype))


def require_cell_shape(tree: Node) -> None:
    """Refuse an array of another shape than the cells', whose axes NumPy would pair differently."""
    nodes = list(tree.walk(into_reductions=False))
    shapes = [node.extent.shape for node in nodes if node.op != "load" and (node.is_reduction or not node.args)]
    widest = max(shapes, key=len, default=())
    for node in nodes:
        if node.op == "load" and node.extent.shape not in ((), widest) and (widest or tree.extent.guides):
            cause = f"the array has the shape {list(node.extent.shape)}, and the cells {list(widest)}"
            hint = "Save it in the cells' shape. If it has the shape of a whole row of x, write x[None] for x."
            raise UsageError(cause, hint=hint, path=node.value[0])
