import math
from fractions import Fraction

import numpy as np

from tests.reference.registry import defines
from tests.reference.table import (
    FLOATS,
    Col,
    Refused,
    each_row,
    fresh_name,
    number_at,
    require_aligned,
    same,
    selection,
    some_columns,
    some_number,
    some_value,
    value_for,
)


def random_pad(random, table):
    options = selection(random, table)
    names = options["columns"]
    options["fill"] = some_value(random, table, names) if len(names) > 1 or random.random() < 0.7 else None
    options |= {end: random.choice([0, 0, 1, 3]) for end in ("before", "after")}
    options |= {end: some_value(random, table, names) for end in ("bos", "eos") if random.random() < 0.3}
    if options["after"] and random.random() < 0.5:
        options["after_fill"] = some_value(random, table, names)
    options |= {"side": random.choice(["left", "right"]), "multiple_of": random.choice([1, 1, 1, 4])}
    if to := random.choice([None, None, 8, 9, 33, "longest"]):
        longest = max((len(row or ()) for name in names for row in table[name].rows), default=0)
        options |= {"to": 17 if to == "longest" and longest > 100 else to}
        options["overflow"] = random.choice(["error", "keep", "truncate", "truncate"])
        options["truncate_side"] = random.choice(["right", "left"]) if options["overflow"] == "truncate" else "right"
    return options | {f"{extra}_as": fresh_name(table, extra) for extra in ("mask", "lengths") if random.random() < 0.3}


@defines("pad", random_pad)
def pad(table, it):
    def framed(name, _, row):
        column = table[name]
        fill, after_fill = column.fill(value_for(it.fill, name)), column.fill(value_for(it.after_fill or it.fill, name))
        bos, eos = ([] if end is None else [column.fill(value_for(end, name))] for end in (it.bos, it.eos))
        start, end = [fill] * it.before + bos, eos + [after_fill] * it.after
        if isinstance(it.to, int) and len(row) > (room := it.to - len(start + end)) and it.overflow != "keep":
            if it.overflow == "error":
                raise Refused
            row = row[:room] if it.truncate_side == "right" else row[len(row) - room :]
        return start + row + end

    def filled(name, row, fill):
        least = max((len(row or ()) for row in rows[name].rows), default=0) if it.to == "longest" else it.to or 0
        filling = [fill] * (math.ceil(max(len(row), least) / it.multiple_of) * it.multiple_of - len(row))
        return row + filling if it.side == "right" else filling + row

    if it.mask_as or it.lengths_as:
        require_aligned(table, it.columns)
    if it.to is not None and any(None in table[name].rows for name in it.columns):
        raise Refused
    rows = each_row(table, it.columns, None, framed)
    padded = each_row(
        rows, it.columns, None, lambda name, _, row: filled(name, row, table[name].fill(value_for(it.fill, name)))
    )
    result = table | {it.as_ or name: padded[name] for name in it.columns}
    first = it.columns[0]
    if it.mask_as:
        result[it.mask_as] = Col(
            [row if row is None else filled(first, [1] * len(row), 0) for row in rows[first].rows], "int8", ()
        )
    if it.lengths_as:
        result[it.lengths_as] = Col([row if row is None else len(row) for row in rows[first].rows], "int32")
    return result


def random_unpad(random, table):
    options = selection(random, table) | {"side": random.choice(["left", "right"])}
    form = random.choice(["ends", "lengths", "mask", "value"])
    if form == "mask" and "y" in table and options["columns"] != ["y"]:
        return options | {"mask": "y", "columns": [name for name in options["columns"] if name != "y"]}
    if form == "lengths":
        return options | {"lengths": some_number(random, table, 0, 3)}
    if form == "value":
        ends = {name: [row[at] for row in table[name].rows if row for at in (0, -1)] for name in options["columns"]}
        value = {name: random.choice(cells or [None]) for name, cells in ends.items()}
        return options | {"value": {name: "null" if cell is None else cell for name, cell in value.items()}}
    return options | {"before": random.randrange(2), "after": random.randrange(3)}


def equal_cells(first, second):
    """NaN equals NaN, -0.0 equals 0.0, and all nulls are alike."""
    if isinstance(first, list) or isinstance(second, list):
        size = len(first or second)
        return all(map(equal_cells, first or [None] * size, second or [None] * size))
    return first == second or same(first, second)


@defines("unpad", random_unpad)
def unpad(table, it):
    def trimmed(name, number, row):
        if it.mask:
            return [cell for cell, kept in zip(row, table[it.mask].rows[number] or (), strict=True) if kept]
        if it.lengths is None and it.value is None:
            if len(row) < it.before + it.after:
                raise Refused
            return row[it.before : len(row) - it.after]
        row = row[:: 1 if it.side == "right" else -1]
        if it.lengths is not None:
            if not 0 <= (length := number_at(table, it.lengths, number)) <= len(row):
                raise Refused
            row = row[:length]
        while it.value is not None and row and equal_cells(row[-1], table[name].fill(value_for(it.value, name))):
            row.pop()
        return row[:: 1 if it.side == "right" else -1]

    if it.mask:
        require_aligned(table, [it.mask, *it.columns])
        if any(None in (row or ()) for row in table[it.mask].rows):
            raise Refused
    return each_row(table, [*it.columns, *[it.mask] * bool(it.mask and not it.as_)], it.as_, trimmed)


def float_sum(numbers, element):
    """The float that is nearest to the exact sum, and of two the even one."""
    if not all(map(math.isfinite, numbers)):
        return sum(number for number in numbers if not math.isfinite(number))
    exact, limits = sum(map(Fraction, numbers)), np.finfo(element)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    step = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    nearest = round(exact / step) * step
    return float(nearest) if abs(nearest) <= float(limits.max) else math.inf if nearest > 0 else -math.inf


def random_gather_pad(random, table):
    names = [name for name in some_columns(random, table) if table[name].element not in ("bool", "string")]
    ends = {"before": random.randrange(3), "after": random.randrange(2), "combine": random.random() < 0.5}
    return {"columns": names, **ends} if names else None


@defines("gather-pad", random_gather_pad)
def gather_pad(table, it):
    def total(cells, shape, element):
        if shape:
            return [total([cell and cell[at] for cell in cells], shape[1:], element) for at in range(shape[0])]
        if element in FLOATS:
            return float_sum([cell or 0 for cell in cells], element)
        if not np.iinfo(element).min <= (number := sum(cell or 0 for cell in cells)) <= np.iinfo(element).max:
            raise Refused
        return number

    result = {}
    for name in it.columns:
        column = table[name]
        rows = [row for row in column.rows if row is not None]
        if any(len(row) < it.before + it.after for row in rows):
            raise Refused
        before = [cell for row in rows for cell in row[: it.before]]
        after = [cell for row in rows for cell in row[len(row) - it.after :]]
        for key, cells in (
            {name: before + after} if it.combine else {f"{name}_before": before, f"{name}_after": after}
        ).items():
            shape = column.cell_shape
            result[key] = Col([total(cells, shape, column.element)], column.element, shape[1:] if shape else None)
    return result
