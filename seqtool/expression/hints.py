"""What to write in place of Python, NumPy or SQL that an expression does not have."""

import ast
import copy
from collections.abc import Callable

from seqtool.errors import did_you_mean
from seqtool.expression.functions import FUNCTIONS

_MODULES = ("np", "numpy", "math", "torch", "cp", "cupy", "jnp", "pl", "pd", "ak")
# Other libraries' names for our functions.
_SYNONYMS = {
    **{"ln": "log", "atan2": "arctan2", "fabs": "abs", "absolute": "abs", "rint": "round", "ceiling": "ceil"},
    **{"clamp": "clip", "least": "minimum", "greatest": "maximum", "amin": "min", "amax": "max", "length": "len"},
    **{"avg": "mean", "average": "mean", "stddev": "std", "variance": "var", "cum_sum": "cumsum", "rand": "random"},
    **{"is_nan": "isnan", "is_finite": "isfinite", "forward_fill": "ffill", "arg_min": "argmin", "arg_max": "argmax"},
}
# Their functions that are short formulas here.
_FORMULAS = {
    **dict.fromkeys(["pow", "power"], "a ** b"),
    "square": "a ** 2",
    "sigmoid": "1 / (1 + exp(-a))",
    "relu": "maximum(a, 0)",
    "isinf": "abs(a) == inf",
    **dict.fromkeys(["isnull", "isna", "is_null"], "a is null"),
    **dict.fromkeys(["fillna", "fill_null", "coalesce"], "where(a is null, b, a)"),
}
_CONSTANTS = {"pi": "3.141592653589793", "e": "exp(1)", "inf": "inf", "nan": "nan"}
_GENERAL = "There are numbers, columns, + - * / // % **, comparisons, and, or, not, in, x[i] and functions."


def for_function(name: str, args: list[ast.expr]) -> str:
    """Return the hint for a call of a function that does not exist."""
    names, call = ["col", *FUNCTIONS], _call(name, args)
    return _write(call) if call else f"{did_you_mean(name, names)}There are: {', '.join(names)}."


def for_syntax(node: ast.expr) -> str:
    """Return the hint for a node that cannot stand in an expression."""
    match node:
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr()) | ast.UnaryOp(ast.Invert()):
            return f"For & | ~ there are `and`, `or` and `not`, which take bools. {_write(_respelled(node))}"
        case ast.BinOp(left, ast.BitXor(), right):
            power, differs = ast.BinOp(left, ast.Pow(), right), ast.Compare(left, [ast.NotEq()], [right])
            return f"For a power, write `{ast.unparse(power)}`. For the xor of bools, write `{ast.unparse(differs)}`."
        case ast.BinOp(left, ast.LShift() | ast.RShift() as op, right):
            return _write(_filled("a * 2 ** b" if isinstance(op, ast.LShift) else "a // 2 ** b", [left, right]))
        case ast.Subscript(_, ast.Slice()):
            return "x[i] takes one cell. For a range of cells, use the step `slice --start 1 --stop -1`."
        case ast.Subscript():
            return "x[i] takes one whole cell. To pick inside each cell, use the step `gather --axis 2 --at 0`."
        case ast.Call(keywords=[_, *_]):
            positional = ast.Call(node.func, node.args, [])
            if all(keyword.arg in ("axis", "dim", "keepdims", "keepdim") for keyword in node.keywords):
                return f"A reduction runs along each row. {_write(_respelled(positional) or positional)}"
            return "Arguments have no names, as in `clip(x, 0, 1)`. std() and var() divide by the count."
        case ast.Call(ast.Attribute(_, name), args) if _respelled_top(node) is None:
            return for_function(name, args)
    respelled = _respelled(node)
    return _GENERAL if respelled is None else _write(respelled)


def for_attribute(node: ast.expr) -> str | None:
    """Return the hint for a module's constant, such as np.pi, which looks like a struct's field."""
    respelled = _respelled(node)
    return None if respelled is None else _write(respelled)


def _write(node: ast.expr | None) -> str:
    return "" if node is None else f"Write `{ast.unparse(node)}`."


def _respelled(node: ast.expr) -> ast.expr | None:
    """Return the node with all that has another spelling here in that spelling, or None if nothing has."""
    result = _rewritten(node, _respelled_top)
    return None if ast.dump(result) == ast.dump(node) else result


def _respelled_top(node: ast.expr) -> ast.expr | None:
    match node:
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as op, right):
            return ast.BoolOp(ast.And() if isinstance(op, ast.BitAnd) else ast.Or(), [left, right])
        case ast.UnaryOp(ast.Invert(), operand):
            return ast.UnaryOp(ast.Not(), operand)
        case ast.IfExp(test, chosen, other):
            return _call("where", [test, chosen, other])
        case ast.Attribute(ast.Name(module), name) if module in _MODULES and name in _CONSTANTS:
            return _filled(_CONSTANTS[name], [])
        case ast.Call(ast.Attribute(ast.Name(module), name), args, []) if module in _MODULES:
            return _call(name, args)
        case ast.Call(ast.Attribute(owner, "astype"), [ast.Attribute(attr=name) | ast.Name(name) | ast.Constant(name)]):
            return _call(str(name), [owner])
        case ast.Call(ast.Attribute(owner, name), args, []):
            return _call(name, [owner, *args])
        case ast.Call(ast.Name(name), args, []):
            return _call(name, args)
    return None


def _call(name: str, args: list[ast.expr]) -> ast.expr | None:
    name = _SYNONYMS.get(name, name)
    if name in FUNCTIONS:
        return ast.Call(ast.Name(name), args, [])
    return _filled(_FORMULAS[name], args) if name in _FORMULAS else None


def _filled(formula: str, args: list[ast.expr]) -> ast.expr:
    """Return a formula with the arguments in the places of a and b."""
    given = dict(zip("ab", args, strict=False))
    return _rewritten(ast.parse(formula, mode="eval").body, lambda node: given.get(getattr(node, "id", "")))


def _rewritten(tree: ast.expr, change: Callable[[ast.expr], ast.expr | None]) -> ast.expr:
    """Return a copy of the tree, in which `change` has replaced nodes from the leaves up."""

    class Rewriter(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            node = self.generic_visit(node)
            return (change(node) if isinstance(node, ast.expr) else None) or node

    result = Rewriter().visit(copy.deepcopy(tree))
    assert isinstance(result, ast.expr)
    return result
