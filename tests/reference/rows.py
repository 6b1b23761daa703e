import hashlib

from tests.reference.registry import defines
from tests.reference.table import Refused, each_row, number_at, row_count, selection, some_number


def random_slice(random, table):
    if form := random.choice(["first", "last", None]):
        return selection(random, table) | {form: some_number(random, table, 0, random.choice([6, 600]))}
    ends = random.choice([["start"], ["stop"], ["start", "stop"]])
    return selection(random, table) | {end: some_number(random, table, -6) for end in ends}


@defines("slice", random_slice)
def slice_(table, it):
    def sliced(_, number, row):
        first, last, start, stop = (number_at(table, end, number) for end in (it.first, it.last, it.start, it.stop))
        if (first or last or 0) < 0:
            raise Refused
        return row[:first] if first is not None else row[::-1][:last][::-1] if last is not None else row[start:stop]

    return each_row(table, it.columns, it.as_, sliced)


@defines("reverse", selection)
def reverse(table, it):
    return each_row(table, it.columns, it.as_, lambda _, __, row: row[::-1])


@defines("head", lambda random, _: {"rows": random.choice([0, 1, 3, 8, 500])})
def head(table, it):
    return {name: column._replace(rows=column.rows[: it.rows]) for name, column in table.items()}


def random_word(key, count):
    """SplitMix64."""
    bits = (key + (count + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def permuted(rows, key, positions):
    """The row at each position: by Fisher and Yates for few rows, and else by a Feistel network with cycle walking."""
    key = random_word(random_word(key, 0), rows)
    if rows <= 4096:
        order = list(range(rows))
        for last in range(1, rows):
            other = random_word(key, last) % (last + 1)
            order[last], order[other] = order[other], order[last]
        return [order[position] for position in positions]
    lows = next(2**bits for bits in range(33) if 4**bits >= rows)
    highs = -(-rows // lows)

    def row_at(number):
        high, low = divmod(number, lows)
        for step in range(0, 8, 2):
            high = (high + (random_word(random_word(key, step), low) >> 32) * highs // 2**32) % highs
            low = (low + random_word(random_word(key, step + 1), high)) % lows
        return high * lows + low if high * lows + low < rows else row_at(high * lows + low)

    return [row_at(position) for position in positions]


def shuffled_rows(rows, seed=0, repeat=0, salt=""):
    digest = hashlib.sha256(f"shuffle\0{seed}\0{repeat}\0{salt}".encode()).digest()
    return permuted(rows, int.from_bytes(digest[:8], "little"), range(rows))


@defines("shuffle", lambda random, _: {"seed": random.randrange(2**63)})
def shuffle(table, it):
    order = shuffled_rows(row_count(table), it.seed)
    return {name: column._replace(rows=[column.rows[row] for row in order]) for name, column in table.items()}


@defines("convert", lambda *_: {})
def convert(table, _):
    return table
