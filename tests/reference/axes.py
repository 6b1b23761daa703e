import math

from tests.reference.expressions import MEANINGS, random_expression
from tests.reference.nested import cell_of, each_element, element_at, elements_of, flat_place
from tests.reference.registry import defines
from tests.reference.table import (
    Refused,
    each_row,
    number_at,
    require_aligned,
    selection,
    some_number,
    some_value,
    value_for,
)

MODES = {
    "sequence": lambda i, j, number, radius: j >= number,
    "window": lambda i, j, number, radius: abs(j - number) > radius,
    "upper": lambda i, j, *_: j > i,
    "lower": lambda i, j, *_: j < i,
    "upperdiag": lambda i, j, *_: j >= i,
    "lowerdiag": lambda i, j, *_: j <= i,
}


def axes_of(table, names):
    """How many all the columns have."""
    return 2 + min(len(table[name].cell_shape) for name in names)


def random_mask(random, table):
    options = selection(random, table)
    options["fill"] = some_value(random, table, options["columns"])
    if random.random() < 0.25:
        term = random_expression(random, table, wants_bool=True)
        fits = all(table[name].cell_shape[: len(term.shape)] == term.shape for name in options["columns"])
        return options | {"where": term.text} if fits else None
    axis = random.choice([1, *range(axes_of(table, options["columns"]))])
    options |= {"mode": random.choice(list(MODES)), "axis": axis, "flat": random.random() < 0.3}
    number = some_number(random, table, -2) if axis == 1 else random.randrange(-1, 9)
    if axis == 2 and "y" in table and table["y"].cell_shape == () and random.random() < 0.5:
        number = "y"
    if options["mode"] == "window":
        options |= {"centers": number, "radius": random.randrange(3)}
    return options | {"lengths": number} if options["mode"] == "sequence" else options


@defines("mask", random_mask)
def mask(table, it):
    def is_masked(name, row, cell, cells_before, place):
        if it.where:
            return MEANINGS[it.where].at(table, row, cell, place)
        whole, shape = (row, cell, *place), table[name].cell_shape
        i, j = whole[it.axis - 1] if it.axis else 0, whole[it.axis]
        if it.flat and it.axis < 2:
            j = (cell + cells_before * (it.axis == 0)) * math.prod(shape) + flat_place(place, shape)
        elif it.flat:
            cut = it.axis - 2
            i = (cells_before + cell) * math.prod(shape[:cut]) + flat_place(place[:cut], shape[:cut])
            j = flat_place(place[cut:], shape[cut:])
        number = number_at(table, it.number, row)
        if isinstance(number, list) and (number := number[cell]) is None:
            raise Refused
        return MODES[it.mode](i, j, number, it.radius)

    def masked(name, number, row):
        column = table[name]
        fill, before = (
            column.fill(value_for(it.fill, name)),
            sum(len(it or ()) for it in column.rows[:number]) if it.flat else 0,
        )

        def changed(at):
            return lambda place, value: element_at(fill, place) if is_masked(name, number, at, before, place) else value

        return [each_element(cell, column.cell_shape, changed(at)) for at, cell in enumerate(row)]

    for name in it.columns:
        require_aligned(table, [name, *(MEANINGS[it.where].guides if it.where else ["y"] * (it.number == "y"))])
    return each_row(table, it.columns, it.as_, masked)


def random_roll(random, table):
    options = selection(random, table) | {"inverse": random.random() < 0.3}
    axes = range(axes_of(table, options["columns"]))
    axis = random.choice([[1], [1], "flat", random.sample(axes, 1), random.sample(axes, 2), axes[::-1]])
    by = [random.choice([random.randint(-9, 9), 1000]) for _ in ([0] if axis == "flat" else axis)]
    if axis != "flat" and len(axis) == 1 and axis != [0] and "n" in table and random.random() < 0.4:
        by = "n"
    if random.random() < 0.4:
        scalars = {name: column._replace(cell_shape=()) for name, column in table.items()}
        options["fill"] = some_value(random, scalars if axis == "flat" else table, options["columns"])
    return options | {"by": by, "axis": axis}


def rolled(items, by, fill):
    """`fill` makes what stands in for an item that has wrapped round, or is None."""
    moved = [items[(at - by) % len(items)] for at in range(len(items))]
    return [item if fill is None or 0 <= at - by < len(items) else fill(item) for at, item in enumerate(moved)]


def rolled_inside(cell, shape, axis, by, fill, wraps):
    def source(place, _):
        origin = place[axis] - by
        if not wraps and not 0 <= origin < shape[axis]:
            return element_at(fill, place)
        return element_at(cell, (*place[:axis], origin % shape[axis], *place[axis + 1 :]))

    return each_element(cell, shape, source)


@defines("roll", random_roll)
def roll(table, it):
    def result(column, fill):
        rows, shape, sign, wraps = column.rows, column.cell_shape, -1 if it.inverse else 1, it.fill is None
        if it.axis == "flat":
            elements = [element for row in rows for cell in row or () for element in elements_of(cell, shape)]
            stream = iter(
                rolled(elements, sign * it.by[0], None if wraps else lambda _: element_at(fill, (0,) * len(shape)))
            )
            return [
                row and [cell_of([next(stream) for _ in range(math.prod(shape))], shape) for _ in row] for row in rows
            ]
        for axis, by in sorted(
            zip(it.axis, [it.by] if isinstance(it.by, str) else it.by, strict=True), key=lambda pair: pair[0] or -1
        ):
            if axis == 0:
                rows = rolled(rows, sign * by, None if wraps else lambda row: row and [fill] * len(row))
                continue
            shifts = [None if row is None else sign * number_at(table, by, number) for number, row in enumerate(rows)]
            rows = [
                row
                and (
                    rolled(row, shift, None if wraps else lambda _: fill)
                    if axis == 1
                    else [rolled_inside(cell, shape, axis - 2, shift, fill, wraps) for cell in row]
                )
                for row, shift in zip(rows, shifts, strict=True)
            ]
        return rows

    fills = {name: table[name].fill(value_for(it.fill, name)) for name in it.columns}
    return table | {it.as_ or name: table[name].with_rows(result(table[name], fills[name])) for name in it.columns}
