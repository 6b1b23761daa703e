from .registry import defines
from .table import each_row, number_at, selection, some_number, some_value, value_for

MODES = {
    "sequence": lambda i, j, number, radius: j >= number,
    "window": lambda i, j, number, radius: abs(j - number) > radius,
    "upper": lambda i, j, *_: j > i,
    "lower": lambda i, j, *_: j < i,
    "upperdiag": lambda i, j, *_: j >= i,
    "lowerdiag": lambda i, j, *_: j <= i,
}


def random_mask(random, table):
    options = selection(random, table) | {"mode": random.choice(list(MODES))}
    if options["mode"] == "sequence":
        options["lengths"] = some_number(random, table, -1)
    if options["mode"] == "window":
        options |= {"centers": some_number(random, table, -2), "radius": random.randrange(3)}
    return options | {"fill": some_value(random, table, options["columns"])}


@defines("mask", random_mask)
def mask(table, it):
    def masked(name, i, row):
        number = number_at(table, it.centers if it.lengths is None else it.lengths, i)
        fill = table[name].fill(value_for(it.fill, name))
        return [fill if MODES[it.mode](i, j, number, it.radius) else cell for j, cell in enumerate(row)]

    return each_row(table, it.columns, it.as_, masked)


def random_roll(random, table):
    options = selection(random, table) | {"by": some_number(random, table, -9, 9), "inverse": random.random() < 0.3}
    return options | {"fill": some_value(random, table, options["columns"]) if random.random() < 0.4 else None}


@defines("roll", random_roll)
def roll(table, it):
    def rolled(name, number, row):
        by = number_at(table, it.by, number) * (-1 if it.inverse else 1)
        if it.fill is None:
            return [row[(at - by) % len(row)] for at in range(len(row))]
        fill = table[name].fill(value_for(it.fill, name))
        return [row[at - by] if 0 <= at - by < len(row) else fill for at in range(len(row))]

    return each_row(table, it.columns, it.as_, rolled)
