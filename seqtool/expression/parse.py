"""From text to a typed tree. Python's parser reads it, and only what is listed here is accepted. Nothing is run."""

import ast
import functools
import math
import re
import warnings
from collections.abc import Callable
from types import ModuleType

import pyarrow as pa

from seqtool.data.annotations import Annotations
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError
from seqtool.expression import cells, constants, maths, times
from seqtool.expression import typing as rules
from seqtool.expression.functions import CELLS, DRAWS, FILE, FUNCTIONS, INTEGER, SEQUENCE, Parameter
from seqtool.expression.row_tensors import MayHaveLength, as_sequences, fixing_step, require_one_meaning
from seqtool.expression.tree import BOOL, Node, column_node, extent_of, position, row_tensor_node
from seqtool.options.kinds import LOADED_FILE

MAX_CHARACTERS = 10_000
MAX_DEPTH = 100

_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_LISTS = (ast.Tuple, ast.List, ast.Set)
# As in NumPy, m[None] spreads over a row's cells, and m[:, None] has an entry for each.
_IS_ROW_TENSOR = {"None": True, "(:, None)": False}
_WORDS = {"true": True, "false": False, "null": None, "nan": math.nan, "inf": math.inf}


def parse(
    text: str,
    find: Callable[[str], ColumnType],
    may_have_length: MayHaveLength,
    annotations: Annotations,
    target: str,
    replaces: bool = False,
) -> Node:
    """Return the typed tree, and count its random calls in `annotations`.

    `find` gives a column's type, or raises a UsageError. `target` names what the step sets, and selects its streams of
    random numbers. `replaces` says that the result takes the place of a column of that name.
    """
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"an expression may have at most {MAX_CHARACTERS} characters, and this has {len(text)}")
    try:
        with warnings.catch_warnings(action="ignore"):
            # The brackets let it run over several lines.
            body = ast.parse(text.strip() if "\n" not in text.strip() else f"({text}\n)", mode="eval").body
    except (SyntaxError, ValueError) as error:
        hint = 'A name with odd characters is written col("a b"), and equality is ==.'
        hint = _hints().for_logic(text) or _hints().for_assignments(text) or hint
        raise UsageError(f"cannot read the expression {text!r}: {getattr(error, 'msg', error)}", hint=hint) from None
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    _require_plain_paths(body, text)
    discards_target = replaces and target not in map(_column_name, ast.walk(body))
    try:
        return _Reader(text, find, may_have_length, annotations, target, discards_target).whole(body)
    except RecursionError:
        raise _too_deep() from None


def draws_numbers(text: str) -> bool:
    """Return whether an expression calls for random numbers, which is known before its columns are."""
    return re.search(rf"\b({'|'.join(DRAWS)})[\s)]*\(", text) is not None


def _too_deep() -> UsageError:
    return UsageError(f"an expression may be nested at most {MAX_DEPTH} deep")


def _hints() -> ModuleType:
    from seqtool.expression import hints

    return hints


def _require_plain_paths(body: ast.expr, text: str) -> None:
    """Refuse a load() whose file a run would not find in the text, and so could neither protect nor fingerprint."""
    for node in ast.walk(body):
        match node:
            case ast.Call(ast.Name("load"), [path]) if _text(path) not in re.findall(LOADED_FILE, text):
                raise UsageError("load() takes the path of a .npy file, in quotes", hint='Write load("mean.npy").')


def _parameters(name: str, args: list[ast.expr]) -> tuple[Parameter, ...]:
    """Return the parameters of a call with these arguments, or raise a UsageError."""
    if name == "col":
        raise UsageError("col() takes a name in quotes")
    if name not in FUNCTIONS:
        raise UsageError(f"there is no function {name!r}", hint=_hints().for_function(name, args))
    function = FUNCTIONS[name]
    wanted, given = len(function.parameters), len(args)
    if given == wanted:
        return function.parameters
    if function.optional is not None and given == wanted + 1:
        return (*function.parameters, function.optional)
    takes = "1 argument" if wanted == 1 else f"{wanted} arguments"
    if function.optional is not None:
        takes += ", and one more for each cell" if function.draws else f" or {wanted + 1}"
    raise UsageError(f"{name}() takes {takes}, not {given}", hint=function.hint if given > wanted else None)


class _Reader:
    def __init__(
        self,
        text: str,
        find: Callable[[str], ColumnType],
        may_have_length: MayHaveLength,
        annotations: Annotations,
        target: str,
        discards_target: bool,
    ) -> None:
        self._text = text
        self._find = find
        self._may_have_length = may_have_length
        self._annotations = annotations
        self._target = target
        self._discards_target = discards_target
        self._along_cells: set[str] = set()  # the columns that were written as x[:, None]
        self._as_tensors: set[str] = set()  # and as x[None]
        self._depth = 0
        self._reduced: dict[str, Node] = {}  # the arguments of reductions, by their text

    def whole(self, node: ast.expr, needs_cells: bool = False) -> Node:
        """Read all of an expression, or of a reduction's argument, and settle how its row tensors are seen."""
        tree = self.read(node)
        guides = tree.extent.guides
        self._require_no_scan_beside_cells(tree)
        if (needs_cells and not guides) or self._annotations.row_tensors.intersection(guides) - self._along_cells:
            return as_sequences(tree)
        constants.require_cell_shape(tree)
        require_one_meaning(tree, tree.extent.shape, self._may_have_length)
        return tree

    def _require_no_scan_beside_cells(self, tree: Node) -> None:
        """Refuse x - cumsum(m) for a row tensor m, which would pair entries with cells where a name would spread."""
        tensors = (self._annotations.row_tensors | self._as_tensors) - self._along_cells
        for node in tree.walk(into_reductions=False) if not tensors.issuperset(tree.extent.guides) else ():
            if (node.op == "diff" or node.is_reduction) and tensors.intersection(node.extent.guides):
                cause = f"{node.op}() runs along a tensor for each row here, and meets another column's cells"
                raise UsageError(cause, hint=f"Name it first, as in: set 'c={node.op}(m)' then ...")

    def read(self, node: ast.expr) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _too_deep()
        result = self._read(node)
        self._depth -= 1
        return result

    def _read(self, node: ast.expr) -> Node:
        name = _column_name(node)
        if name is not None:
            try:
                return self._name(name, may_be_word=isinstance(node, ast.Name))
            except UsageError as error:
                error.hint = _hints().for_spelling(node) or error.hint
                raise
        match node:
            case ast.Constant(value=bool() | int() | float() | None as value):
                return rules.literal(value)
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return times.arithmetic(_ARITHMETIC[type(op)], self.read(left), self.read(right))
            case ast.BinOp(left, ast.Pow(), right):
                return maths.power(self.read(left), self.read(right))
            case ast.UnaryOp(ast.USub(), operand):
                return times.sign_operation("negate", self.read(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.read(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return rules.logic("not", self.read(operand))
            case ast.BoolOp(op, values):
                return _joined("and" if isinstance(op, ast.And) else "or", [self.read(value) for value in values])
            case ast.Compare(left, ops, comparators):
                # A middle operand is read once, so that its randint is one number.
                read = functools.cache(self.read)
                pairs = zip([left, *comparators], ops, comparators, strict=False)
                return _joined("and", [self._comparison(first, op, second, read) for first, op, second in pairs])
            case ast.Subscript(column, axes) if ast.unparse(axes) in _IS_ROW_TENSOR:
                name = _column_name(column)
                if name is not None:
                    return self._name(name, is_row_tensor=_IS_ROW_TENSOR[ast.unparse(axes)])
            case ast.Subscript(sequence, index) if not isinstance(index, ast.Slice | ast.Tuple):
                of_cells, position = self.whole(sequence, needs_cells=True), self.read(index)
                if position.dtype == BOOL:
                    raise UsageError("x[i] needs an integer i, and this is a bool", hint=_hints().for_mask(index))
                return cells.cell_at(of_cells, position)
            case ast.Call(ast.Name(function), args, []):
                return self._call(function, args)
        raise UsageError(
            f"{ast.unparse(node)!r} cannot stand in an expression", hint=_hints().for_syntax(node, self._text)
        )

    def _name(self, name: str, may_be_word: bool = False, is_row_tensor: bool | None = None) -> Node:
        try:
            kind = self._find(name)
        except UsageError:
            if may_be_word and name in _WORDS:
                return rules.literal(_WORDS[name])
            raise
        if not kind.is_computable:
            hint = "Text can be compared with == and in, and len() and pos() take any list."
            raise UsageError(f"an expression computes with numbers, and this is {kind}", hint=hint, column=name)
        node = self._column(name, kind, is_row_tensor)
        number = self._annotations.literals.get(name)
        if number is not None and kind == rules.literal(number).column_type({}):
            node.number = number
        return times.as_before_parquet(node) if name in self._annotations.recast_times else node

    def _column(self, name: str, kind: ColumnType, is_row_tensor: bool | None) -> Node:
        """Read a column as a row tensor or not: as the expression says, or else as the annotations do."""
        if is_row_tensor and not kind.row_shape:
            hint = f"If they are all equally long, put {fixing_step(name, 'longest')} before this step."
            cause = f"[None] needs rows of a fixed length, and this is {kind}"
            raise UsageError(cause, hint=hint if kind.is_sequence else None, column=name)
        if is_row_tensor is False:
            self._along_cells.add(name)
            return column_node(name, kind)
        if is_row_tensor or (kind.row_shape and name in self._annotations.row_tensors):
            self._as_tensors.add(name)
            return row_tensor_node(name, kind)
        node = column_node(name, kind)
        if kind.is_sequence and name not in self._annotations.sequences:
            node.open_type = kind
        return node

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr, read: Callable[[ast.expr], Node]) -> Node:
        is_equality = isinstance(op, ast.Eq | ast.NotEq)
        if isinstance(op, ast.Is | ast.IsNot):
            result = self._is_null(left, right, read)
        elif isinstance(op, ast.In | ast.NotIn):
            result = self._is_among(left, right.elts if isinstance(right, _LISTS) else [right], read)
        elif is_equality and _text(right) is not None:
            result = self._is_among(left, [right], read)
        elif is_equality and _text(left) is not None:
            result = self._is_among(right, [left], read)
        else:
            return times.comparison(_COMPARISONS[type(op)], read(left), read(right))
        return rules.logic("not", result) if isinstance(op, ast.NotIn | ast.NotEq | ast.IsNot) else result

    def _is_null(self, left: ast.expr, right: ast.expr, read: Callable[[ast.expr], Node]) -> Node:
        if ast.unparse(right) not in ("null", "None"):
            raise UsageError("`is` goes only with null", hint="Compare values with ==.")
        name = _column_name(left)
        if name and self._find(name).is_dictionary:
            return self._matches(name, None)
        return Node("is null", BOOL, read(left))

    def _is_among(self, left: ast.expr, choices: list[ast.expr], read: Callable[[ast.expr], Node]) -> Node:
        texts = [text for text in map(_text, choices) if text is not None]
        if texts and len(texts) == len(choices):
            return self._matches(_column_name(left) or ast.unparse(left), tuple(texts))
        if any(read(choice).extent.guides for choice in choices):
            hint = "To search a row, write any(x == 1)."
            raise UsageError("`in` needs a list of values, such as x in (1, 2)", hint=hint)
        equal = [times.comparison("==", read(left), read(choice)) for choice in choices]
        # With no choices it is never true, but it still has the extent and the nulls of its left side.
        return _joined("or", equal or [rules.comparison("<", read(left), read(left))])

    def _matches(self, name: str, texts: tuple[str, ...] | None) -> Node:
        """Test whether a column's text is among these, or with None, whether it is null."""
        kind = self._find(name)
        if texts is not None and not (pa.types.is_string(kind.element) or pa.types.is_large_string(kind.element)):
            raise UsageError(f"only text can be compared with text, and this is {kind}", column=name)
        return Node("matches", BOOL, value=(name, texts), extent=extent_of(name, kind))

    def _call(self, name: str, args: list[ast.expr]) -> Node:
        parameters = _parameters(name, args)
        rule = FUNCTIONS[name].rule
        if FUNCTIONS[name].draws:
            # The stream leaves out the arguments and all that is around the call, so that they change no number.
            stream = f"{name}/{len(args)}:{self._target}"
            rule = functools.partial(rule, self._annotations.next_draw(stream, self._discards_target))
        return rule(*(self._argument(name, parameter, arg) for parameter, arg in zip(parameters, args, strict=True)))

    def _argument(self, function: str, parameter: Parameter, arg: ast.expr) -> Node | int | str | None:
        if parameter is FILE:
            return _text(arg)
        if parameter is INTEGER:
            number = self.read(arg)
            if number.op != "literal" or not isinstance(number.number, int):
                raise UsageError(f"the last argument of {function}() is an integer that is written out, such as 2")
            return number.number
        if parameter is CELLS:
            # In mean(log(x)) / std(log(x)) both get one node, so that it is worked out once.
            text = ast.unparse(arg)
            if text not in self._reduced or draws_numbers(text):
                self._reduced[text] = self.whole(arg, needs_cells=True)
            return self._reduced[text]
        if parameter is not SEQUENCE:
            return self.read(arg)
        name = _column_name(arg)
        extent = extent_of(name, self._find(name)) if name else self.whole(arg, needs_cells=True).extent
        if not extent.guides:
            raise UsageError(f"{function}() needs a sequence, and {ast.unparse(arg)} has one value a row")
        return position(extent.guides[0], extent.shape)


def _joined(op: str, nodes: list[Node]) -> Node:
    """Join the nodes by `and` or `or` in a balanced tree, so that a long list is not a deep one."""
    half = len(nodes) // 2
    return rules.logic(op, _joined(op, nodes[:half]), _joined(op, nodes[half:])) if half else nodes[0]


def _text(node: ast.expr) -> str | None:
    if not isinstance(node, ast.Constant) or not isinstance(node.value, str):
        return None
    try:
        node.value.encode()
    except UnicodeEncodeError:
        raise UsageError(f"{node.value!r} is not valid Unicode, so no text can equal it") from None
    return node.value


def _column_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Call(ast.Name("col"), [ast.Constant(str(name))], []):
            return name
        case ast.Attribute():
            path = []
            while isinstance(node, ast.Attribute):
                path.append(node.attr)
                node = node.value
            root = _column_name(node)
            return None if root is None else ".".join([root, *reversed(path)])
    return None
