import math

import numpy as np

from tests.reference.registry import defines
from tests.reference.table import FLOATS, Col, Refused, fresh_name, random_cell, require_aligned


def random_densify(random, table):
    if (
        not all(name in table and table[name].cell_shape is not None for name in ("x", "y"))
        or "int" not in table["y"].element
    ):
        return None
    values = random.choice([None, "x", "x"])
    column = table[values] if values else Col([], "uint8", ())
    rules = [None, "last", "last", "error", *["sum"] * (column.element not in ("bool", "string"))]
    fill = random.choice([None, "null", random_cell(random, column.element, column.cell_shape)])
    options = {"width": random.choice([3, 4, 8, 8, 33]), "duplicates": random.choice(rules), "fill": fill}
    return {"indices": "y", "values": values, "as_": fresh_name(table, "dense"), **options}


def cell_sum(cells, element):
    if any(cell is None for cell in cells):
        raise Refused
    if isinstance(cells[0], list):
        return [cell_sum(parts, element) for parts in zip(*cells, strict=True)]
    total = cells[0]
    for cell in cells[1:]:
        total += cell
    if element in FLOATS:
        with np.errstate(over="ignore"):
            return total if math.isnan(total) else float(np.dtype(element).type(total))
    if not np.iinfo(element).min <= total <= np.iinfo(element).max:
        raise Refused
    return total


@defines("densify", random_densify)
def densify(table, it):
    indices = table[it.indices].rows
    values = table[it.values] if it.values else Col([row and [1] * len(row) for row in indices], "uint8", ())
    require_aligned({"indices": table[it.indices], "values": values}, ["indices", "values"])

    def dense(row, cells):
        if any(index is None or not 0 <= index < it.width for index in row):
            raise Refused
        refuses_repeats = it.duplicates == "error" or (it.duplicates is None and it.values)
        if refuses_repeats and len(set(row)) < len(row):
            raise Refused
        result = [values.fill(it.fill)] * it.width
        for index in set(row):
            entries = [cell for at, cell in zip(row, cells, strict=True) if at == index]
            result[index] = cell_sum(entries, values.element) if it.duplicates == "sum" else entries[-1]
        return result

    rows = (
        None if row is None or cells is None else dense(row, cells)
        for row, cells in zip(indices, values.rows, strict=True)
    )
    return table | {it.as_: values.with_rows(rows)}
