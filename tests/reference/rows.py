from tests.reference.registry import defines
from tests.reference.table import Refused, each_row, number_at, selection, some_number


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


@defines("convert", lambda *_: {})
def convert(table, _):
    return table
