"""The verbs that join, cut up or sort rows."""

from itertools import accumulate

from tests.reference.registry import defines
from tests.reference.table import Col, Refused, fresh_name, require_aligned, row_count, some_columns


def sequences(table):
    return [name for name, column in table.items() if column.cell_shape is not None]


def taken(table, it):
    """The columns of a verb that takes all by default. They must be aligned."""
    names = list(it.columns) or sequences(table)
    require_aligned(table, names)
    return names


def random_concat(random, table):
    first = random.choice(sequences(table))
    alike = [name for name in sequences(table) if table[name][1:3] == table[first][1:3]]
    return {"columns": [first, *random.choices(alike, k=random.randint(0, 2))], "as_": fresh_name(table, "joined")}


@defines("concat", random_concat)
def concat(table, it):
    parts = zip(*(table[name].rows for name in it.columns), strict=True)
    rows = (None if None in rows else [cell for row in rows for cell in row] for rows in parts)
    return table | {it.as_: table[it.columns[0]].with_rows(rows)}


def random_window(random, table):
    longest = max((len(row or ()) for name in sequences(table) for row in table[name].rows), default=0)
    # Every other column repeats for each window, and plain lists are slow.
    scale = 1 + longest // 12
    return {
        "columns": some_columns(random, table),
        "size": random.randint(1, 6) * scale,
        "step": random.choice([None, random.randint(1, 8) * scale]),
        "remainder": random.choice(["keep", "drop"]),
    }


def window_starts(length, it):
    for start in range(0, length, it.step or it.size):
        if start + it.size <= length or it.remainder == "keep":
            yield start
        if start + it.size >= length:
            return


@defines("window", random_window)
def window(table, it):
    names, result = taken(table, it), {name: [] for name in table}
    for number in range(row_count(table)):
        own = [table[name].rows[number] for name in names]
        for start in [None] if None in own else window_starts(len(own[0]), it):
            for name, column in table.items():
                row = column.rows[number]
                result[name].append(row if name not in names else None if start is None else row[start:][: it.size])
    return {name: table[name].with_rows(rows) for name, rows in result.items()}


def random_pack(random, table):
    options = {"columns": some_columns(random, table), "to": random.choice([1, 3, 8, 12, 50, 5000])}
    options |= {
        f"{stem}_as": fresh_name(table, stem) for stem in ("lengths", "positions", "offsets") if random.random() < 0.6
    }
    if random.random() < 0.5:
        return options | {"remainder": random.choice(["keep", "drop"])}
    overflow = random.choice(["error", "split", "truncate", "drop"])
    return options | {"strategy": "best-fit", "overflow": overflow, "buffer_rows": random.choice([1, 4, 30, 10_000])}


def cut_anywhere(lengths, it):
    """Rows of pieces. A piece is a row's number and a range of its positions."""
    rows, room = [], 0
    for number, length in enumerate(lengths):
        start = 0
        while start < length:
            if room == 0:
                rows.append([])
                room = it.to
            piece = range(start, min(length, start + room))
            rows[-1].append((number, piece))
            start, room = piece.stop, room - len(piece)
    return rows[:-1] if room and it.remainder == "drop" else rows


def best_fit(lengths, first, it):
    pieces = []
    for number, length in enumerate(lengths, first):
        if length > it.to and it.overflow == "error":
            raise Refused
        kept = length if length <= it.to else {"split": length, "truncate": it.to, "drop": 0}[it.overflow]
        pieces += [(number, range(start, min(kept, start + it.to))) for start in range(0, kept, it.to)]
    rows, unfilled = [], []  # the second has each row with its room, the last that was added to last
    for number, piece in sorted(pieces, key=lambda piece: -len(piece[1])):
        fitting = [at for at, (room, _) in enumerate(unfilled) if room >= len(piece)]
        room, row = unfilled.pop(min(fitting, key=lambda at: unfilled[at][0])) if fitting else (it.to, [])
        rows += [] if row else [row]
        row.append((number, piece))
        unfilled += [(room - len(piece), row)] if room > len(piece) else []
    return rows


@defines("pack", random_pack)
def pack(table, it):
    names = taken(table, it)
    lengths = [len(row or ()) for row in table[names[0]].rows]
    if it.strategy == "concat":
        rows = cut_anywhere(lengths, it)
    else:
        buffers = range(0, len(lengths), it.buffer_rows)
        rows = [row for first in buffers for row in best_fit(lengths[first:][: it.buffer_rows], first, it)]
    result = {
        name: column.with_rows([column.rows[number][at] for number, piece in row for at in piece] for row in rows)
        for name, column in table.items()
        if name in names
    }
    if it.lengths_as:
        result[it.lengths_as] = Col([[len(piece) for _, piece in row] for row in rows], "int32", ())
    if it.positions_as:
        result[it.positions_as] = Col(
            [[at for _, piece in row for at in range(len(piece))] for row in rows], "int32", ()
        )
    if it.offsets_as:
        bounds = [list(accumulate((len(piece) for _, piece in row), initial=0)) for row in rows]
        result[it.offsets_as] = Col(bounds, "int32", ())
    return result
