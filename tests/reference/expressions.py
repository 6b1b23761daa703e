"""Expressions, one value at a time with Python's own numbers.

A random expression comes with its meaning: its type, its extent, and a function of the row, the cell and the place.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tests.reference.nested import each_element, element_at
from tests.reference.registry import defines
from tests.reference.table import FLOATS, INTEGERS, Col, Refused, each_row, fresh_name, require_aligned, selection

ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod}
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
}
EXACT_OF_ONE = ("sqrt", "floor", "ceil", "round", "sign")
MEANINGS = {}  # of the expressions that were made, by their text


class Term(NamedTuple):
    text: str
    element: str
    at: Callable  # of the table, the row, the cell and the place inside it
    guides: tuple = ()
    shape: tuple = ()


def fitted(value, element):
    if value is None:
        return None
    if element in FLOATS:
        with np.errstate(over="ignore"):
            result = float(np.array(value).astype(element))
        if math.isinf(result) and not math.isinf(value):
            raise Refused
        return result
    low, high = (0, 1) if element == "bool" else (int(np.iinfo(element).min), int(np.iinfo(element).max))
    if not low <= value <= high or value != int(value):
        raise Refused
    return bool(value) if element == "bool" else int(value)


def combined(text, element, at, *terms):
    shapes = sorted((term.shape for term in terms), key=len)
    if any(shapes[-1][: len(shape)] != shape for shape in shapes):
        return None
    return Term(text, element, at, tuple(dict.fromkeys(name for term in terms for name in term.guides)), shapes[-1])


def strict(text, element, function, *terms):
    def at(*where):
        values = [term.at(*where) for term in terms]
        return None if any(value is None for value in values) else function(*values)

    return combined(text, element, at, *terms)


def column(name, col):
    if col.cell_shape is None:
        return Term(name, col.element, lambda table, row, *_: table[name].rows[row])
    at = lambda table, row, cell, place: element_at(table[name].rows[row][cell], place[: len(col.cell_shape)])  # noqa: E731
    return Term(name, col.element, at, (name,), col.cell_shape)


def arithmetic(op, left, right):
    element = np.promote_types(left.element, right.element).name.replace("bool", "int64")
    if op == "/" and not {left.element, right.element} & set(FLOATS):
        element = "float64"
    elif element in FLOATS and not {left.element, right.element} & set(FLOATS):
        return None

    def compute(a, b):
        if b == 0 and op in ("/", "//", "%") and not {left.element, right.element} & set(FLOATS):
            raise Refused
        if element not in FLOATS:
            return fitted(ARITHMETIC[op](a, b), element)
        with np.errstate(all="ignore"):
            wide = ARITHMETIC.get(op, operator.truediv)(np.float64(fitted(a, element)), np.float64(fitted(b, element)))
            return float(wide.astype(element))

    return strict(f"({left.text} {op} {right.text})", element, compute, left, right)


def exact_function(name, left, right):
    if name in EXACT_OF_ONE:
        element = left.element.replace("bool", "int64") if name == "sign" else left.element
        element = "float64" if name == "sqrt" and element not in FLOATS else element

        def of_one(value):
            with np.errstate(all="ignore"):
                is_whole = element not in FLOATS and name != "sign"
                return value if is_whole else getattr(np, name)(np.array(value, element)).item()

        return strict(f"{name}({left.text})", element, of_one, left)
    element = np.promote_types(left.element, right.element).name
    if element in FLOATS and not {left.element, right.element} & set(FLOATS):
        return None

    def of_two(*values):
        values = [fitted(value, element) for value in values]
        choose = max if name == "maximum" else min
        is_nan = any(value != value for value in values)
        return math.nan if is_nan else choose(values, key=lambda value: (value, math.copysign(1, value)))

    return strict(f"{name}({left.text}, {'None, ' * (name == 'clip')}{right.text})", element, of_two, left, right)


def along_row(name, term):
    """diff, cumsum or ffill. The sums of floats are left to tests/expression/test_along_rows.py."""
    element = term.element
    if name == "cumsum" or (name == "diff" and element == "bool"):
        element = "int64"
    elif name == "diff" and element.startswith("u"):
        element = f"int{min(16 * np.dtype(element).itemsize, 64)}"

    def at(table, row, cell, place):
        own = term.at(table, row, cell, place)
        earlier = (term.at(table, row, other, place) for other in range(cell, -1, -1))
        if name == "ffill":
            return next((value for value in earlier if value is not None and value == value), own)
        if name == "cumsum":
            return None if own is None else fitted(sum(filter(None, earlier)), element)
        last = term.at(table, row, max(cell - 1, 0), place)
        if own is None or last is None:
            return None
        with np.errstate(all="ignore"):
            change = float(np.subtract(own, last, dtype=element)) if element in FLOATS else own - last
        return fitted(change if cell else 0, element)

    return Term(f"{name}({term.text})", element, at, term.guides, term.shape)


def logic(op, left, right):
    def at(*where):
        if (first := left.at(*where)) == (op == "or") or (second := right.at(*where)) == (op == "or"):
            return op == "or"
        return None if first is None or second is None else op == "and"

    return combined(f"({left.text} {op} {right.text})", "bool", at, left, right)


def reduction(name, term):
    is_float = term.element in FLOATS
    element = term.element if is_float else {"sum": "int64", "mean": "float64"}.get(name, term.element)
    element = "int64" if name.startswith("arg") else element

    def at(table, row, _, place):
        if any(table[guide].rows[row] is None for guide in term.guides):
            return None
        cells = range(len(table[term.guides[0]].rows[row]))
        present = {cell: value for cell in cells if (value := term.at(table, row, cell, place)) is not None}
        values = list(present.values())
        if name.startswith("arg"):
            nans = [cell for cell, value in present.items() if value != value]
            return nans[0] if nans else {"argmin": min, "argmax": max}[name](present, key=present.get, default=None)
        if name in ("any", "all"):
            return {"any": any, "all": all}[name](values)
        if name == "sum":
            return fitted(sum(values), element)
        if not values or any(value != value for value in values):
            return math.nan if values else None
        if name == "mean":
            return float(Fraction(sum(values))) / len(values)
        return {"min": min, "max": max}[name](values, key=lambda value: (value, math.copysign(1, value)))

    return Term(f"{name}({term.text})", element, at, (), term.shape)


def random_term(random, table, depth, wants_bool=False):
    """None where what was drawn has no type."""
    usable = [name for name, col in table.items() if col.element != "string"]
    guides = [name for name, col in table.items() if col.cell_shape is not None]
    if wants_bool:
        form = random.choice(
            ["compare", "compare", "logic", "not", "null", "in", "class"] if depth > 1 else ["compare"]
        )
    else:
        form = random.choice(
            ["column", "column", "number", "place"]
            if depth < 1
            else ["arithmetic", "arithmetic", "cast", "sign", "where", "column", "maths"]
        )
    left, right = (
        random_term(random, table, depth - 1, form in ("logic", "not")) if depth > 0 else None for _ in range(2)
    )
    if form == "column":
        return column(name := random.choice(usable), table[name]) if usable else None
    if form == "number":
        element, number = random.choice([*INTEGERS, *FLOATS]), random.choice([0, 1, 2, 3, 100])
        return Term(f"{element}({number})", element, lambda *_: fitted(number, element))
    if form == "place":
        name = random.choice(guides)
        length = lambda table, row, *_: None if table[name].rows[row] is None else len(table[name].rows[row])  # noqa: E731
        pos = Term(f"pos({name})", "int64", lambda _, __, cell, ___: cell, (name,))
        return random.choice(
            [pos, Term(f"len({name})", "int64", length), Term("row()", "int64", lambda _, row, *__: row)]
        )
    if left is None or right is None:
        return None
    if form == "compare":
        op = random.choice(list(COMPARISONS))
        return strict(f"({left.text} {op} {right.text})", "bool", COMPARISONS[op], left, right)
    if form == "in":
        return strict(f"({left.text} not in (1, -2, 300))", "bool", lambda value: value not in (1, -2, 300), left)
    if form == "class":
        test = random.choice([math.isnan, math.isfinite])
        return strict(f"{test.__name__}({left.text})", "bool", test, left)
    if form == "maths":
        return exact_function(random.choice([*EXACT_OF_ONE, "minimum", "maximum", "clip"]), left, right)
    if form == "null":
        return combined(f"({left.text} is null)", "bool", lambda *where: left.at(*where) is None, left)
    if form in ("logic", "not"):
        return (
            logic(random.choice(["and", "or"]), left, right)
            if form == "logic"
            else strict(f"(not {left.text})", "bool", operator.not_, left)
        )
    if form == "arithmetic":
        return arithmetic(random.choice([*ARITHMETIC, "/"]), left, right)
    if form == "cast":
        name = random.choice([*INTEGERS, *FLOATS, "float", "int", "bool"])
        element = np.dtype(name).name
        return strict(f"{name}({left.text})", element, lambda value: fitted(value, element), left)
    if form == "sign":
        element, (text, function) = (
            left.element.replace("bool", "int64"),
            random.choice([("-", operator.neg), ("abs", abs)]),
        )
        return strict(f"{text}({left.text})", element, lambda value: fitted(function(value), element), left)
    test, element = random_term(random, table, depth, True), np.promote_types(left.element, right.element).name
    if test is None or (element in FLOATS and not {left.element, right.element} & set(FLOATS)):
        return None
    at = lambda *where: fitted((left if test.at(*where) else right).at(*where), element)  # noqa: E731
    return combined(f"where({test.text}, {left.text}, {right.text})", element, at, test, left, right)


def random_expression(random, table, wants_bool=False):
    """A reduction is worked out for every row beforehand, so here it stands where nothing could guard it."""
    term = next(filter(None, (random_term(random, table, random.randint(1, 2), wants_bool) for _ in range(99))))
    is_aligned = len({tuple(len(row or ()) for row in table[name].rows) for name in term.guides}) == 1
    if (
        is_aligned
        and len({tuple(row is None for row in table[name].rows) for name in term.guides}) == 1
        and random.random() < 0.4
    ):
        # Sums of floats, and of huge integers as floats, may round differently.
        exact = ["sum"] * (term.element not in FLOATS) + ["mean"] * (term.element not in (*FLOATS, "int64", "uint64"))
        inner, term = (
            term,
            reduction(
                random.choice(["any", "all"] if wants_bool else ["min", "max", "argmin", "argmax", *exact]), term
            ),
        )
        if not wants_bool and random.random() < 0.3:
            term = along_row(random.choice(["diff", "ffill", *["cumsum"] * (inner.element not in FLOATS)]), inner)
        elif random.random() < 0.3 and not any(None in table[name].rows for name in inner.guides):
            term = strict(f"({inner.text} >= {term.text})", "bool", operator.ge, inner, remembered(term))
    MEANINGS[term.text] = term
    return term


def remembered(term):
    """A row's reduction is not worked out again for each of its cells."""
    known = {}

    def at(table, row, cell, place):
        if (key := (id(table[next(iter(table))].rows), row, place)) not in known:
            known[key] = term.at(table, row, cell, place), table
        return known[key][0]

    return term._replace(at=at)


def evaluate(term, table):
    """A value for each row, or a list of them."""
    require_aligned(table, term.guides)

    def value(row, cell):
        return each_element(None, term.shape, lambda place, _: term.at(table, row, cell, place))

    rows = range(len(next(iter(table.values())).rows))
    if not term.guides:
        return [value(row, None) for row in rows]
    guides = [[table[name].rows[row] for name in term.guides] for row in rows]
    return [
        None if None in cells else [value(row, cell) for cell in range(len(cells[0]))]
        for row, cells in enumerate(guides)
    ]


def random_set(random, table):
    term = random_expression(random, table, random.random() < 0.2)
    # A later step would tell a null row from one whose tensor has only nulls, which this definition does not.
    return None if term.shape and not term.guides else {"assignment": f"{fresh_name(table, 'e')}={term.text}"}


@defines("set", random_set)
def set_(table, it):
    name, _, text = it.assignment.partition("=")
    term = MEANINGS[text]
    return table | {name: Col(evaluate(term, table), term.element, term.shape if term.guides else None)}


def random_cast(random, table):
    options = selection(random, table) | {"to": random.choice([*INTEGERS, *FLOATS, "float64", "bool"])}
    return None if any(table[name].element == "string" for name in options["columns"]) else options


@defines("cast", random_cast)
def cast(table, it):
    def converted(name, _, row):
        return [each_element(cell, table[name].cell_shape, lambda _, value: fitted(value, it.to)) for cell in row]

    result = each_row(table, it.columns, it.as_, converted)
    return result | {it.as_ or name: result[it.as_ or name]._replace(element=it.to) for name in it.columns}


def random_filter(random, table):
    if (term := random_expression(random, table, wants_bool=True)).shape:
        return None
    columns = selection(random, table) if term.guides else {}
    return {"where": term.text, "indices_as": fresh_name(table, "at") if random.random() < 0.4 else None, **columns}


@defines("filter", random_filter)
def filter_(table, it):
    term = MEANINGS[it.where]
    truths = evaluate(term, table)
    if not term.guides:
        kept = [row for row, holds in enumerate(truths) if holds]
        result = {name: col._replace(rows=[col.rows[row] for row in kept]) for name, col in table.items()}
        return result | ({it.indices_as: Col(kept, "int64")} if it.indices_as else {})
    require_aligned(table, [*term.guides, *it.columns])
    kept = [[cell for cell, holds in enumerate(row or ()) if holds] for row in truths]
    result = each_row(table, it.columns, it.as_, lambda _, number, row: [row[cell] for cell in kept[number]])
    positions = [None if row is None else cells for row, cells in zip(table[term.guides[0]].rows, kept, strict=True)]
    return result | ({it.indices_as: Col(positions, "int64", ())} if it.indices_as else {})
