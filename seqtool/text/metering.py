"""Rewrites a template's tree, so that its loops and the values that it makes pass through the sandbox's checks."""

from typing import cast

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

# What these write is gathered in a list, and only then joined.
_BUFFERED = (nodes.Macro, nodes.CallBlock, nodes.AssignBlock, nodes.FilterBlock, nodes.Block)
_COLLECTIONS = (nodes.List, nodes.Tuple, nodes.Dict)


class Metering(NodeTransformer):
    """Adds the filters `counted`, `bounded`, `made`, `added` and `spelled`. The sandbox itself makes the calls."""

    def generic_visit(self, node: nodes.Node, is_buffered: bool = False) -> nodes.Node:
        is_recursive = isinstance(node, nodes.For) and node.recursive
        super().generic_visit(node, is_buffered or is_recursive or isinstance(node, _BUFFERED))
        if isinstance(node, nodes.For):
            node.iter = _filtered(node.iter, "counted")
        elif isinstance(node, nodes.Assign):
            node.node = _filtered(node.node, "bounded")
        elif isinstance(node, nodes.Concat) or (is_buffered and isinstance(node, nodes.Output)):
            node.nodes = [_filtered(part, "spelled") for part in node.nodes]
        elif isinstance(node, nodes.Add):
            # A chain of additions becomes one call.
            is_chain = isinstance(node.left, nodes.Filter) and node.left.name == "added"
            chain = cast(nodes.Filter, node.left) if is_chain else _filtered(node.left, "added")
            chain.args.append(node.right)
            return chain
        elif _may_repeat_values(node):
            return _filtered(_filtered(node, "bounded"), "made")
        elif isinstance(node, nodes.Filter | nodes.Mul | nodes.Mod) or _is_slice(node):
            return _filtered(node, "made")
        return node


def _may_repeat_values(node: nodes.Node) -> bool:
    """Return whether it may give a list that holds one large value many times."""
    if getattr(node, "ctx", "load") != "load":
        return False
    if isinstance(node, nodes.Name):
        return node.name in ("varargs", "kwargs")
    return isinstance(node, _COLLECTIONS) and not all(isinstance(item, nodes.Const) for item in node.items)


def _is_slice(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice)


def _filtered(value: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(value, name, [], [], None, None, lineno=value.lineno)
