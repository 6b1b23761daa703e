"""Seeded list columns, and their comparison."""

import numpy as np
import pyarrow as pa

DTYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def numbers(random, dtype, count):
    """Of one of several spreads, so that every width of index and PLAIN occur, with runs among them."""
    dtype = np.dtype(dtype)
    anything = random.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    if count and (spread := random.choice([0, 1, 2, 3, 12, 200, 3000])):
        steps = random.integers(0, spread, count)
        # From a random start an integer may wrap around, which takes in both ends of its type.
        start = anything[:1] if random.random() < 0.5 else np.array([-2]).astype(dtype)
        anything = steps.astype(dtype) if dtype.kind == "f" else start + steps.astype(dtype)
    return np.repeat(anything, random.choice([1, 1, 1, 1, 30], count))[:count]


def some(random, count, has_any):
    return pa.array(random.random(count) < random.choice([0.05, 0.5, 1.0], p=[0.6, 0.3, 0.1])) if has_any else None


def column(random, rows, dtype=None):
    """A field and its array: ragged or fixed, of numbers or tensors, with nulls allowed or present at any depth."""
    dtype = dtype or random.choice(DTYPES)
    cell_shape = [(), (), (), (3,), (20,), (1,), (2, 3), (2, 1)][random.integers(8)]
    mean = random.choice([0.5, 4, 60])
    fixed = int(mean) + 1 if random.random() < 0.2 else None
    lengths = np.full(rows, fixed) if fixed else random.poisson(mean, rows) * (random.random(rows) < 0.9)
    count = int(lengths.sum() * np.prod(cell_shape))

    def nullability():
        is_nullable = random.random() < 0.8
        return is_nullable, is_nullable and random.random() < 0.3

    def item(array, is_nullable):
        return pa.field("element", array.type, is_nullable)

    is_nullable, has_nulls = nullability()
    mask = some(random, count, has_nulls)
    array = pa.array(numbers(random, dtype, count), mask=None if mask is None else mask.to_numpy(False))
    for size in reversed(cell_shape):
        kind, (is_nullable, has_nulls) = pa.list_(item(array, is_nullable), size), nullability()
        array = pa.FixedSizeListArray.from_arrays(array, type=kind, mask=some(random, len(array) // size, has_nulls))
    inner, (is_nullable, has_nulls) = item(array, is_nullable), nullability()
    mask = some(random, rows, has_nulls)
    if fixed:
        array = pa.FixedSizeListArray.from_arrays(array, type=pa.list_(inner, fixed), mask=mask)
    else:
        if mask is not None:
            lengths = np.where(mask.to_numpy(False), 0, lengths)
        maker, kind = (pa.LargeListArray, pa.large_list) if random.random() < 0.3 else (pa.ListArray, pa.list_)
        array = maker.from_arrays(np.concatenate([[0], np.cumsum(lengths)]), array, type=kind(inner), mask=mask)
    return is_nullable, array


def table(random, rows, columns=2):
    made = [column(random, rows) for _ in range(columns)]
    fields = [pa.field(f"c{number}", array.type, nullable) for number, (nullable, array) in enumerate(made)]
    return pa.Table.from_arrays([array for _, array in made], schema=pa.schema(fields))


def tokens(rows, mean=100, seed=0, vocabulary=5000):
    random = np.random.default_rng(seed)
    offsets = np.concatenate([[0], np.cumsum(random.poisson(mean, rows))])
    phrases = random.integers(0, vocabulary, (max(300, vocabulary // 4), 8), np.int32)
    values = phrases[random.integers(0, len(phrases), offsets[-1] // 8 + 1)].ravel()
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values[: offsets[-1]])


def contents(array, nan_bits=True):
    """What an array holds, bit for bit, however its lists are spelled."""
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    valid = array.is_valid().to_numpy(False).tobytes()
    if hasattr(array, "value_lengths"):
        return valid, array.value_lengths().drop_null().to_numpy().tolist(), contents(array.flatten(), nan_bits)
    if pa.types.is_floating(array.type):
        values = array.drop_null().to_numpy()
        return valid, (values if nan_bits else np.where(np.isnan(values), np.nan, values)).tobytes()
    present = array.drop_null()
    return valid, present.to_numpy().tolist() if pa.types.is_integer(array.type) else present.to_pylist()


def assert_same(found, expected, nan_bits=True):
    assert found.column_names == expected.column_names
    for name in expected.column_names:
        same = contents(found[name], nan_bits) == contents(expected[name], nan_bits)
        assert same, f"{name} differs: {expected[name].type}"


def read_arrow(path):
    return pa.ipc.open_file(str(path)).read_all()


def write_arrow(path, table):
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)
