import numpy as np

from tests.reference.padding import equal_cells
from tests.reference.registry import defines
from tests.reference.table import Col, Refused, each_row, fresh_name, require_aligned, some_columns, value_for


def random_gather(random, table):
    (name,) = some_columns(random, table, at_most=1)
    indices = [it for it in ("y", "n") if it in table and "int" in table[it].element]
    options = {"wrap": random.random() < 0.5, "as_": fresh_name(table, "g")}
    form = random.choice(["indices", "at", "table"] if indices else ["at"])
    if form == "table":
        shape = random.choice([(), (1,), (3,), (2, 2), (16,)])
        rows = np.arange(5 * int(np.prod(shape))).reshape(5, *shape) % 100
        return options | {
            "table": rows.astype(random.choice(["u1", "f2", "f4", "i8"])),
            "indices": random.choice(indices),
        }
    axis = random.randrange(1, 2 + len(table[name].cell_shape))
    if form == "indices":
        return (
            options | {"columns": [name], "axis": axis, "indices": "y" if axis == 2 else random.choice(indices)}
            if axis < 3 and "y" in indices
            else None
        )
    size = 3 if axis == 1 else table[name].cell_shape[axis - 2]
    shape = random.choice([(), (1,), (3,), (2, 2)])
    at = np.array([random.randrange(-size * options["wrap"], size) for _ in range(int(np.prod(shape)))]).reshape(shape)
    return options | {"columns": [name], "axis": axis, "at": at.astype(random.choice(["i1", "i4", "i8"]))}


def picked(items, indices, wraps):
    """A null stands for all that it would hold, but the indices into it must still fit `len(items)`."""
    if isinstance(indices, list):
        return [picked(items, index, wraps) for index in indices]
    if indices is not None and not -len(items) * wraps <= indices < len(items):
        raise Refused
    return None if indices is None else items[indices]


@defines("gather", random_gather)
def gather(table, it):
    if it.table is not None:
        indices, items = table[it.indices], it.table.tolist()
        rows = [picked(items, row, it.wrap) for row in indices.rows]
        return table | {it.as_: Col(rows, it.table.dtype.name, after_rows(it.table.shape[1:], indices.cell_shape))}

    column = table[it.columns[0]]
    shape = column.cell_shape
    indices = table[it.indices].rows if it.indices else [it.at.tolist()] * len(column.rows)
    if it.axis == 1:
        rows = [None if row is None else picked(row, at, it.wrap) for row, at in zip(column.rows, indices, strict=True)]
        result = (
            after_rows(shape, table[it.indices].cell_shape) if it.indices else after_rows(it.at.shape + shape, None)
        )
        return table | {it.as_: Col(rows, column.element, result)}

    def inside(cell, at, depth):
        parts = cell or [None] * shape[depth]
        return picked(parts, at, it.wrap) if depth == it.axis - 2 else [inside(part, at, depth + 1) for part in parts]

    require_aligned(table, [it.columns[0], *[it.indices] * bool(it.indices)])
    rows = [
        None
        if row is None or at is None
        else [inside(cell, at[number] if it.indices else at, 0) for number, cell in enumerate(row)]
        for row, at in zip(column.rows, indices, strict=True)
    ]
    return table | {
        it.as_: Col(
            rows, column.element, shape[: it.axis - 2] + (() if it.indices else it.at.shape) + shape[it.axis - 1 :]
        )
    }


def after_rows(shape, index_shape):
    """The result's cell shape, where each index picks something of this shape. None stands for no sequence."""
    return index_shape + shape if index_shape is not None else shape[1:] if shape else None


def random_sparsify(random, table):
    (name,) = some_columns(random, table, at_most=1)
    fill = random.choice([None, *(row[0] if row[0] is not None else "null" for row in table[name].rows[:3] if row)])
    return {"columns": [name], "fill": None if fill is None else {name: fill}, "indices_as": fresh_name(table, "at")}


@defines("sparsify", random_sparsify)
def sparsify(table, it):
    column = table[it.columns[0]]
    fill = column.fill(value_for(it.fill, it.columns[0]))
    kept = [row and [at for at, cell in enumerate(row) if not equal_cells(cell, fill)] for row in column.rows]
    result = each_row(table, it.columns, None, lambda _, number, row: [row[at] for at in kept[number]])
    return result | {it.indices_as: Col(kept, "int64", ())}
