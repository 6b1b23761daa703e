"""stack and sample."""

import hashlib

import numpy as np

from tests.reference.registry import defines
from tests.reference.regroup import sequences
from tests.reference.table import INTEGERS, Col, Refused, fresh_name, require_aligned, row_count


def random_stack(random, table):
    numbers = [name for name in sequences(table) if table[name].element != "string"]
    if not numbers:
        return None
    first = random.choice(numbers)
    alike = [name for name in numbers if table[name].cell_shape == table[first].cell_shape]
    names = [first, *random.choices(alike, k=random.randint(0, 2))]
    kinds = {np.dtype(table[name].element).kind for name in names}
    has_no_common_type = "f" not in kinds and np.result_type(*(table[name].element for name in names)).kind == "f"
    return None if has_no_common_type else {"columns": names, "as_": fresh_name(table, "stacked")}


@defines("stack", random_stack)
def stack(table, it):
    require_aligned(table, it.columns)
    dtype, shape = np.result_type(*(table[name].element for name in it.columns)), table[it.columns[0]].cell_shape

    def stacked(cells, shape):
        if not shape:
            return [None if cell is None else dtype.type(cell).item() for cell in cells]
        return [stacked([cell and cell[at] for cell in cells], shape[1:]) for at in range(shape[0])]

    rows = [
        None if None in own else [stacked(cells, shape) for cells in zip(*own, strict=True)]
        for own in zip(*(table[name].rows for name in it.columns), strict=True)
    ]
    return table | {it.as_: Col(rows, dtype.name, (*shape, len(it.columns)))}


def random_sample(random, table):
    integers = [name for name, column in table.items() if column.element in INTEGERS and not column.cell_shape]
    low, span = random.choice([0, 0, 1, -3, -(2**62)]), random.choice([6, 9, 200, 2**40, 2**63])
    return {
        "range": (low, min(low + span, 2**63 - 2)),
        "count": random.randint(1, 5),
        "not_in": random.choice([None, *integers, *integers]),
        # A name that a chain uses twice would draw other numbers the second time.
        "as_": f"drawn{random.getrandbits(32)}",
        "seed": random.randrange(3),
    }


def split_mix(key, count):
    bits = (key + (count + 1) * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return bits ^ bits >> 31


@defines("sample", random_sample)
def sample(table, it):
    (low, high), rows = it.range, []
    key = int.from_bytes(hashlib.sha256(f"{it.seed}\0sample:{it.as_}\0{0}\0".encode()).digest()[:8], "little")
    for number in range(row_count(table)):
        own = table[it.not_in].rows[number] if it.not_in else None
        seen = {cell for cell in (own if isinstance(own, list) else [own]) if cell is not None and low <= cell < high}
        if high - low - len(seen) < it.count:
            raise Refused
        row, draws = [], 0
        while len(row) < it.count:
            drawn, draws = low + (split_mix(split_mix(key, number), draws) * (high - low) >> 64), draws + 1
            row += [] if drawn in seen or drawn in row else [drawn]
        rows.append(row)
    limits = np.iinfo(table[it.not_in].element if it.not_in else "int64")
    element = limits.dtype.name if limits.min <= low and high - 1 <= limits.max else "int64"
    return table | {it.as_: Col(rows, element, ())}
