"""The verbs that repeat rows, or that count values."""

import hashlib
import math
from collections import Counter
from fractions import Fraction

from tests.reference.registry import defines
from tests.reference.regroup import sequences, taken
from tests.reference.rows import permuted, shuffled_rows
from tests.reference.table import INTEGERS, Col, Refused, fresh_name, row_count, some_columns


def random_explode(random, table):
    cells = [sum(len(row or ()) for row in table[name].rows) for name in sequences(table)]
    # Every other column repeats for each cell, and plain lists are slow.
    return {"columns": some_columns(random, table) if max(cells) < 300 else sequences(table)}


@defines("explode", random_explode)
def explode(table, it):
    names = taken(table, it)
    counts = [len(row or ()) for row in table[names[0]].rows]
    result = {}
    for name, column in table.items():
        if name in names:
            shape = column.cell_shape[1:] if column.cell_shape else None
            result[name] = Col([cell for row in column.rows for cell in row or ()], column.element, shape)
        else:
            pairs = zip(column.rows, counts, strict=True)
            result[name] = column._replace(rows=[row for row, count in pairs for _ in range(count)])
    return result


def random_mix(random, table):
    keys = [name for name, column in table.items() if column.cell_shape is None and column.element in INTEGERS]
    if not keys:
        return None
    by = random.choice(keys)
    weights = {value: random.choice([0, 1, 1, 2, 0.3]) for value in dict.fromkeys(table[by].rows)}
    return {
        "by": by,
        "weights": weights | {next(iter(weights), 0): 1},
        "columns": some_columns(random, table, 1),
        "unit": random.choice(["cells", "rows"]),
        "total": random.choice([None, random.randrange(60)]),
        "seed": random.randrange(2**63),
    }


def mix_targets(shares, units, total):
    if total is None:
        largest = min(units[name] / share for name, share in shares.items() if share)
        return {name: math.floor(largest * share + Fraction(1, 2)) for name, share in shares.items()}
    targets = {name: math.floor(total * share) for name, share in shares.items()}
    by_remainder = sorted(shares, key=lambda name: total * shares[name] % 1, reverse=True)
    return targets | {name: targets[name] + 1 for name in by_remainder[: total - sum(targets.values())]}


@defines("mix", random_mix)
def mix(table, it):
    weights = {name: Fraction(weight) for name, weight in sorted(it.weights.items())}
    shares = {name: weight / sum(weights.values()) for name, weight in weights.items()}
    names = ["null" if value is None else str(value) for value in table[it.by].rows]
    sizes = [1] * len(names) if it.unit == "rows" else [len(row or ()) for row in table[it.columns[0]].rows]
    members = {name: [row for row in range(row_count(table)) if names[row] == name] for name in shares}
    units = {name: sum(sizes[row] for row in rows) for name, rows in members.items()}
    if set(names) - set(shares) or any(share and not units[name] for name, share in shares.items()):
        raise Refused
    drawn = []
    for number, (name, target) in enumerate(mix_targets(shares, units, it.total).items()):
        rows = members[name]
        epochs, wanted = divmod(target, units[name] or 1)
        drawn += rows * epochs
        key = int.from_bytes(hashlib.sha256(f"mix\0{it.seed}\0{number}\0".encode()).digest()[:8], "little")
        for rank in permuted(len(rows), key, range(len(rows))):
            if 2 * wanted <= sizes[rows[rank]]:
                break
            drawn.append(rows[rank])
            wanted -= sizes[rows[rank]]
    drawn.sort()
    order = [drawn[at] for at in shuffled_rows(len(drawn), it.seed)]
    return {name: column._replace(rows=[column.rows[row] for row in order]) for name, column in table.items()}


def random_categorify(random, table):
    name = random.choice(list(table))
    as_ = fresh_name(table, "ids") if random.random() < 0.3 else None
    return {"columns": [name], "as_": as_, "min_count": random.choice([1, 1, 2, 5])}


def sort_key(value):
    """Equal for equal values. All NaNs are one value, which comes last."""
    return (1, 0) if value != value else (0, value)


def elements(item):
    return [leaf for entry in item for leaf in elements(entry)] if isinstance(item, list) else [item]


@defines("categorify", random_categorify)
def categorify(table, it):
    column = table[it.columns[0]]
    counts = Counter(sort_key(value) for value in elements(column.rows) if value is not None)
    ranked = sorted((key for key in counts if counts[key] >= it.min_count), key=lambda key: (-counts[key], key))
    ids = {key: number for number, key in enumerate(ranked, 2)}

    def id_of(item, shape):
        if shape:
            return [id_of(entry, shape[1:]) for entry in item or [None] * shape[0]]
        return 1 if item is None else ids.get(sort_key(item), 1)

    if column.cell_shape is None:
        rows = [id_of(row, ()) for row in column.rows]
    else:
        rows = [row and [id_of(cell, column.cell_shape) for cell in row] for row in column.rows]
    return table | {it.as_ or it.columns[0]: column._replace(rows=rows, element="int32")}
