"""dedup, decontaminate and split."""

import datetime
import functools
import itertools
import math
import re
import struct
import tempfile
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pyarrow as pa

from tests.reference.registry import defines
from tests.reference.table import Col, fresh_name, row_count, some_columns

WORD = 2**64


def comparable(value):
    """A hashable form of a value, in which NaN equals NaN."""
    if isinstance(value, list | tuple):
        return tuple(map(comparable, value))
    if isinstance(value, dict):
        return tuple((name, comparable(field)) for name, field in value.items())
    return ("NaN", ()) if isinstance(value, float) and math.isnan(value) else value


def first_equals(rows):
    firsts = {}
    return [firsts.setdefault(comparable(row), number) for number, row in enumerate(rows)]


def ngrams(row, size):
    """A row that is shorter than an N-gram is one."""
    cells = comparable(row)
    return {None} if row is None else {cells[at : at + size] for at in range(max(1, len(cells) - size + 1))}


def jaccard(one, other):
    return len(one & other) / len(one | other)


def first_similars(rows, threshold, size):
    """The first row of each row's cluster, by the exact similarity of every pair."""
    sets, firsts = [ngrams(row, size) for row in rows], list(range(len(rows)))
    for one, other in itertools.combinations(range(len(rows)), 2):
        if firsts[one] != firsts[other] and jaccard(sets[one], sets[other]) >= threshold:
            kept, gone = sorted((firsts[one], firsts[other]))
            firsts = [kept if first == gone else first for first in firsts]
    return firsts


def contaminated(rows, against, size):
    runs = {run for row in against if row for run in ngrams(row, size)}
    lengths = {len(run) for run in runs}
    return [bool(row) and any(ngrams(row, length) & runs for length in lengths if length <= len(row)) for row in rows]


def mixed(bits, shifts, factors):
    for shift, factor in zip(shifts, (*factors, 1), strict=True):
        bits %= WORD
        bits = (bits ^ bits >> shift) * factor
    return bits


split_mix = functools.partial(mixed, shifts=(30, 27, 31), factors=(0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
murmur_mix = functools.partial(mixed, shifts=(33, 33, 33), factors=(0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53))


def term(position, value):
    low, high = digest(value)
    both = low + split_mix(high)
    return (
        split_mix(both + (position + 1) * 0x9E3779B97F4A7C15),
        murmur_mix(both + high + (position + 1) * 0xD1B54A32D192ED03),
    )


def summed(terms):
    terms = list(terms)
    return sum(low for low, _ in terms) % WORD, sum(high for _, high in terms) % WORD


def digest(value):
    """The two 64-bit words that stand for a value."""
    if value is None:
        return 0, 3
    if isinstance(value, list | tuple):
        return summed(itertools.starmap(term, enumerate(value)))
    if isinstance(value, dict):
        return summed(term(digest(name)[0], field) for name, field in value.items() if field is not None)
    if isinstance(value, str | bytes):
        text = value.encode() if isinstance(value, str) else value
        if re.fullmatch(rb"0|-?[1-9]\d{0,19}", text) and -WORD // 2 <= int(text) < WORD:
            return digest(int(text))
        words = (text[at : at + 8].ljust(8, b"\0") for at in range(0, len(text), 8))
        return digest([len(text), *(int.from_bytes(word, "little", signed=True) for word in words)])
    if isinstance(value, datetime.datetime):
        seconds, rest = divmod(value - datetime.datetime(1970, 1, 1), datetime.timedelta(seconds=1))
        return seconds % WORD, 4 + 1000 * rest.microseconds
    if math.isfinite(value) and value == int(value) and -WORD // 2 <= value < WORD:
        return int(value) % WORD, int(value >= WORD // 2)
    if isinstance(value, Decimal):
        return digest("{}/{}".format(*value.as_integer_ratio()))
    return 0x7FF8 << 48 if math.isnan(value) else struct.unpack("Q", struct.pack("d", value))[0], 2


def part_of(values, weights, seed=0):
    """`values` are a row's, in the order of their columns' names."""
    draw, total, end = term(seed, list(values))[0], sum(map(Fraction, weights.values())), 0
    for name, weight in weights.items():
        end += Fraction(weight) / total
        if draw < math.floor(end * WORD):
            return name
    raise AssertionError


def rows_of(table, names):
    return list(zip(*(table[name].rows for name in sorted(names)), strict=True))


def kept_or_marked(table, name, marks, element, is_kept):
    if name is not None:
        return table | {name: Col(marks, element)}
    return {name: column.with_rows(itertools.compress(column.rows, is_kept)) for name, column in table.items()}


def any_columns(random, table):
    return random.sample(list(table), random.randint(1, min(2, len(table))))


def dedup_options(random, table):
    return {"columns": any_columns(random, table), "cluster_as": random.choice([None, fresh_name(table, "first")])}


@defines("dedup", dedup_options)
def dedup(table, it):
    """--near has random options of its own, since pairs close to the threshold may go either way."""
    firsts = first_equals(rows_of(table, it.columns))
    return kept_or_marked(table, it.cluster_as, firsts, "int64", [first == row for row, first in enumerate(firsts)])


@functools.cache
def folder_for_tables():
    return tempfile.TemporaryDirectory()


def decontaminate_options(random, table):
    (name,) = some_columns(random, table, at_most=1)
    rows = random.sample(table[name].rows, min(3, row_count(table)))
    pieces = [row and row[random.randrange(3) :][: random.randrange(9)] for row in rows]
    against = pa.table({random.choice([name, "other"]): table[name].with_rows(pieces).arrow()})
    path = Path(folder_for_tables().name, f"{random.getrandbits(64)}.arrow")
    with pa.ipc.new_file(path, against.schema) as writer:
        writer.write_table(against)
    marks = random.choice([None, fresh_name(table, "found")])
    return {"columns": [name], "against": path, "ngram": random.randint(1, 6), "matched_as": marks}


@defines("decontaminate", decontaminate_options)
def decontaminate(table, it):
    against = pa.ipc.open_file(it.against[0]).read_all().column(0).to_pylist()
    found = contaminated(table[it.columns[0]].rows, against, it.ngram)
    return kept_or_marked(table, it.matched_as, found, "bool", [not each for each in found])


def split_options(random, table):
    into = {"train": random.randint(1, 3), "val": random.randint(0, 2), "test": 0.5}
    return {"into": into, "by": any_columns(random, table), "seed": random.randrange(2**63), "replace": True}


@defines("split", split_options)
def split(table, it):
    return table | {"split": Col([part_of(row, it.into, it.seed) for row in rows_of(table, it.by)], "string")}
