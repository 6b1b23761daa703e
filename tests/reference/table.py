"""Tables as plain lists, and random ones."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]


class Refused(Exception):
    """The data is bad for the step."""


class Col(NamedTuple):
    rows: list
    element: str  # a NumPy dtype's name, or "string"
    cell_shape: tuple | None = None  # None where the column is no sequence
    length: int | None = None  # only the input's columns say that theirs is fixed

    def with_rows(self, rows):
        return Col(list(rows), self.element, self.cell_shape)

    def full(self, value):
        """The cell that a value stands for."""
        for size in reversed(self.cell_shape if value is not None and not isinstance(value, list) else ()):
            value = [value] * size
        return value

    def fill(self, value):
        """The cell for an option's value, where None means that it was not given."""
        if value is None:
            return None if self.element == "string" else self.full(np.zeros((), self.element).item())
        return None if value == "null" else self.full(value)

    def arrow(self):
        kind = pa.string() if self.element == "string" else pa.from_numpy_dtype(np.dtype(self.element))
        for size in reversed(self.cell_shape or ()):
            kind = pa.list_(kind, size)
        if self.cell_shape is not None:
            kind = pa.list_(kind) if self.length is None else pa.list_(kind, self.length)
        return pa.array(self.rows, kind)


def row_count(table):
    return len(next(iter(table.values())).rows)


def each_row(table, columns, as_, change):
    """Applies `change(name, row_number, row)` to the rows that are not null."""
    result = dict(table)
    for name in columns:
        rows = (None if row is None else change(name, number, row) for number, row in enumerate(table[name].rows))
        result[as_ or name] = table[name].with_rows(rows)
    return result


def number_at(table, number, row):
    """The value of an N|COL."""
    if not isinstance(number, str):
        return number
    if table[number].rows[row] is None:
        raise Refused
    return table[number].rows[row]


def value_for(value, name):
    return value.get(name) if isinstance(value, dict) else value


def require_aligned(table, names):
    for rows in zip(*(table[name].rows for name in names), strict=True):
        if len({len(row or ()) for row in rows}) > 1:
            raise Refused


def same(got, want):
    """Equal, where NaN equals NaN and -0.0 differs from 0.0."""
    if isinstance(got, list) and isinstance(want, list):
        return len(got) == len(want) and all(map(same, got, want))
    if isinstance(got, float) and isinstance(want, int | float):
        return (math.isnan(got) and math.isnan(want)) or (
            got == want and math.copysign(1, got) == math.copysign(1, want)
        )
    return got == want


def edge_values(element):
    if element == "string":
        return ["", "a", "né", "x=y", "a[1]"]
    if element == "bool":
        return [False, True]
    if element in FLOATS:
        limits = np.finfo(element)
        return [
            0.0,
            -0.0,
            1.0,
            -2.5,
            math.nan,
            math.inf,
            -math.inf,
            float(limits.max),
            float(limits.smallest_subnormal),
        ]
    return [0, 1, 2, 7, int(np.iinfo(element).min), int(np.iinfo(element).max)]


def random_cell(random, element, shape, null_rate=0.0):
    if random.random() < null_rate:
        return None
    if shape:
        return [random_cell(random, element, shape[1:], null_rate / 2) for _ in range(shape[0])]
    if element in ("string", "bool") or random.random() < 0.3:
        return random.choice(edge_values(element))
    return float(random.randrange(-200, 200)) / 4 if element in FLOATS else random.randrange(100)


def random_lengths(random, rows):
    shapes = {
        "short": lambda: random.randrange(7),
        "long enough": lambda: random.randrange(4, 12),
        "mostly empty": lambda: random.randrange(30) * (random.random() < 0.1),
        "giants": lambda: random.randrange(3000) if random.random() < 1 / (rows + 2) else random.randrange(4, 12),
    }
    length = shapes[random.choice(list(shapes))]
    return [length() for _ in range(rows)]


def random_table(random):
    """x and y are aligned sequences, y of small integers. n is a small integer, and tag passes through."""
    rows = random.choice([0, 1, 2, 3, 5, 5, 5, 9, 9, 9, 20, 20, 20, 120])
    element = random.choice([*INTEGERS, *FLOATS, "bool", "string"])
    shape = random.choice([(), (), (), (1,), (3,), (4,), (2, 3), (20,)])
    length = random.choice([None, None, None, 1, 6])
    lengths = random_lengths(random, rows) if length is None else [length] * rows
    lengths = [min(n, max(6, 3000 // math.prod(shape) ** 2)) for n in lengths]
    null_cells, null_rows = (random.choice([0, 0, 0, 0.15]) for _ in range(2))
    lengths = [None if random.random() < null_rows else n for n in lengths]
    y_type, n_type = random.choice(INTEGERS), random.choice(INTEGERS)
    low = -2 * (n_type[0] == "i" and random.random() < 0.3)
    x = [None if n is None else [random_cell(random, element, shape, null_cells) for _ in range(n)] for n in lengths]
    return {
        "x": Col(x, element, shape, length),
        "y": Col([None if n is None else [random.randrange(4) for _ in range(n)] for n in lengths], y_type, ()),
        "n": Col([random.randrange(low, 5) for _ in lengths], n_type),
        "tag": Col([f"row {row}" for row in range(rows)], "string"),
    }


def some_columns(random, table, at_most=2):
    sequences = [name for name, column in table.items() if column.cell_shape is not None]
    return random.sample(sequences, random.randint(1, min(at_most, len(sequences))))


def some_value(random, table, names):
    """An option's value for each column."""

    def value(column):
        if random.random() < 0.1:
            return "null"
        return random_cell(random, column.element, column.cell_shape if random.random() < 0.5 else ())

    return {name: value(table[name]) for name in names}


def some_number(random, table, low=0, high=6):
    return "n" if "n" in table and random.random() < 0.4 else random.randint(low, high)


def fresh_name(table, stem):
    return next(name for number in range(99) if (name := f"{stem}{number}") not in table)


def selection(random, table):
    """-c, and sometimes --as."""
    names = some_columns(random, table)
    return {"columns": names, "as_": fresh_name(table, "z") if len(names) == 1 and random.random() < 0.2 else None}
