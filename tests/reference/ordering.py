"""The verbs that order rows or cells by keys."""

import itertools

from tests.reference.registry import defines
from tests.reference.regroup import sequences, taken
from tests.reference.table import Col, require_aligned, row_count, selection


def comparable(value):
    """What a value is ordered by: NaN follows all others, null follows that, and a list goes by its cells in turn."""
    if value is None or value != value:
        return (2 if value is None else 1,)
    if isinstance(value, list | dict):
        return 0, [comparable(cell) for cell in (value.values() if isinstance(value, dict) else value)]
    return 0, value


def sorted_positions(keys, descending=False):
    """The stable order by lists of keys, of which the first decides first."""
    positions = list(range(len(keys[0])))
    for key in reversed(keys):
        values = [comparable(value) for value in key]
        positions.sort(key=values.__getitem__, reverse=descending)
        positions.sort(key=lambda at: values[at][0])
    return positions


def random_sort(random, table):
    of_rows = random.random() < 0.4
    keys = [name for name, column in table.items() if column.cell_shape == (None if of_rows else ())]
    if not keys:
        return None
    options = {"by": random.sample(keys, random.randint(1, len(keys))), "desc": random.random() < 0.5}
    return options if of_rows else options | selection(random, table)


@defines("sort", random_sort)
def sort(table, it):
    if table[it.by[0]].cell_shape is None:
        order = sorted_positions([table[name].rows for name in it.by], it.desc)
        return {name: column._replace(rows=[column.rows[row] for row in order]) for name, column in table.items()}
    names = taken(table, it)
    require_aligned(table, [*it.by, *names])
    keys = zip(*(table[name].rows for name in it.by), strict=True)
    orders = [sorted_positions([row or [] for row in rows], it.desc) for rows in keys]
    result = dict(table)
    for target, source in [
        *((key, key) for key in it.by if key not in names),
        *((it.as_ or name, name) for name in names),
    ]:
        rows = zip(table[source].rows, orders, strict=True)
        result[target] = table[source].with_rows(row and [row[at] for at in order] for row, order in rows)
    return result


def groups_of(columns, by, order_by=()):
    """The row numbers of each group, for columns as plain lists."""
    order = sorted_positions([columns[name] for name in (*by, *order_by)])
    return [
        list(rows) for _, rows in itertools.groupby(order, lambda row: [comparable(columns[name][row]) for name in by])
    ]


def random_group(random, table):
    # A table here has no lists of lists, so every sequence is a key. Later steps count on one `n` a row.
    others = [name for name in table if name not in sequences(table)]
    by = [name for name in table if name in sequences(table) or name == "n"]
    return {"by": random.sample(by, len(by)), "order_by": random.sample(others, random.randint(0, len(others)))}


@defines("group", random_group)
def group(table, it):
    groups = groups_of({name: column.rows for name, column in table.items()}, it.by, it.order_by)
    assert sum(map(len, groups)) == row_count(table)
    return {
        name: column._replace(rows=[column.rows[rows[0]] for rows in groups])
        if name in it.by
        else Col([[column.rows[row] for row in rows] for rows in groups], column.element, ())
        for name, column in table.items()
    }
