from decimal import Decimal
from math import inf, nan

import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain
from seqtool.compute import sort
from tests.reference.ordering import sorted_positions
from tests.reference.table import edge_values
from tests.verbs.files import ragged, refusal, result

# Around the lengths at which either device changes its method.
LENGTHS = [0, 1, 2, 16, 17, 24, 25, 31, 32, 33, 0, 0, 48, 49, 64, 65, 96, 97, 129, 512, 513, 2, 2049]


@pytest.mark.parametrize("desc", [False, True])
@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "float16", "int32", "float32", "int64", "uint64", "float64"]
)
def test_long_and_short_rows(cli, dtype, desc):
    random, cells = np.random.default_rng(0), sum(LENGTHS)
    anything = random.integers(0, 2 if dtype == "bool" else 256, cells * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    values = np.where(random.random(cells) < 0.5, anything, random.choice(np.array(edge_values(dtype), dtype), cells))
    keys = ragged(LENGTHS, pa.array(values, mask=random.random(cells) < 0.1))
    places = ragged(LENGTHS)
    table = result(cli, "sort --by key" + " --desc" * desc, {"key": keys, "place": places})
    expected = [
        [row[at] for at in sorted_positions([row_keys], desc)]
        for row_keys, row in zip(keys.to_pylist(), places.to_pylist(), strict=True)
    ]
    assert table["place"].to_pylist() == expected
    moved, taken = table["key"].combine_chunks().values, keys.values.take(table["place"].combine_chunks().values)
    assert moved.drop_null().to_numpy(False).tobytes() == taken.drop_null().to_numpy(False).tobytes()


@pytest.fixture
def all_classes(monkeypatch):
    monkeypatch.setattr("seqtool.compute.tuning.SORT_FEW_CELLS", 0)


def gpu_lengths(part, random):
    """Rows at the edges of a GPU's classes of length, and rows that it sorts in two to five parts of `part` cells."""
    edges = [size << doublings for size in (8, 12) for doublings in range(10) if size << doublings < part]
    lengths = [*edges, *(edge + 1 for edge in edges), part, part + 1, 2 * part + 33, 4 * part + 1]
    return random.permutation([*lengths, *random.poisson(9, 2100) * (random.random(2100) < 0.5)])


@pytest.mark.parametrize(("dtype", "desc"), [("int8", True), ("uint16", False), ("int32", False), ("int64", True)])
def test_integers_alone(cli, all_classes, dtype, desc):
    """A GPU pads them with the last value of their order, which they also have."""
    random, kind = np.random.default_rng(1), np.iinfo(dtype)
    lengths = gpu_lengths(4096 if dtype == "int64" else 8192, random)
    values = random.integers(kind.min, kind.max, lengths.sum(), dtype)
    values[::7], values[::11] = kind.min, kind.max
    table = result(cli, "sort --by x" + " --desc" * desc, {"x": ragged(lengths, values)})
    rows = [np.sort(row)[:: -1 if desc else 1] for row in np.split(values, np.cumsum(lengths))]
    assert table["x"].combine_chunks() == ragged(lengths, np.concatenate(rows))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_ties_keep_their_order_in_rows_of_any_length(cli, all_classes, dtype):
    random = np.random.default_rng(1)
    lengths = gpu_lengths(3072 if dtype == "int64" else 4096, random)
    keys = random.integers(-100, 100, lengths.sum()).astype(dtype) << (8 * np.dtype(dtype).itemsize - 8)
    keys += random.integers(0, 3, len(keys), dtype)
    is_null = random.random(len(keys)) < 0.01
    table = result(
        cli, "sort --by key", {"key": ragged(lengths, pa.array(keys, mask=is_null)), "place": ragged(lengths)}
    )
    expected = np.lexsort([keys * ~is_null, is_null, np.repeat(np.arange(len(lengths)), lengths)])
    assert np.array_equal(table["place"].combine_chunks().values, expected)


def test_floats_alone_keep_the_order_of_their_zeros(cli):
    table = result(cli, "sort --by x", {"x": pa.array([[0.0, -0.0, -1.0, 0.0, -0.0]], pa.list_(pa.float32()))})
    assert np.signbit(table["x"][0].as_py()).tolist() == [True, False, True, False, True]


def test_more_cells_than_the_kernels_can_number(device, monkeypatch):
    monkeypatch.setattr(sort, "MOST_CELLS", 5)
    rows = [[], [3, 1, 2], [5, 4], [], [9], [8, 6, None, 7, 5], [2, 1], []]
    table = Chain.parse("sort --by x")(pa.table({"x": pa.array(rows, pa.list_(pa.int8()))}), device=device)
    assert table["x"].to_pylist() == [[], [1, 2, 3], [4, 5], [], [9], [5, 6, 7, 8, None], [1, 2], []]


def test_nan_and_then_null_go_last_either_way(host_cli):
    table = {"key": [[None, nan, 0.0, -inf, -0.0, inf]], "place": ragged([6])}
    assert result(host_cli, "sort --by key", table)["place"].to_pylist() == [[3, 2, 4, 5, 1, 0]]
    assert result(host_cli, "sort --by key --desc", table)["place"].to_pylist() == [[5, 2, 4, 3, 1, 0]]


@pytest.mark.parametrize(
    ("kind", "rising"),
    [
        (pa.string(), ["B", "a", "é"]),
        (pa.binary(), [b"", b"\x01", b"\xff"]),
        (pa.decimal128(5, 2), [Decimal("-1.50"), Decimal("0.25"), Decimal("10.00")]),
        (pa.timestamp("ms"), [-5, 0, 10**12]),
        (pa.null(), [None] * 3),
    ],
)
def test_other_keys(cli, kind, rising):
    keys = pa.array([[rising[2], None, rising[0], rising[1]]], pa.list_(kind))
    assert result(cli, "sort --by key", {"key": keys})["key"].chunk(0) == pa.array([[*rising, None]], keys.type)


def test_structs_move_with_their_field(cli):
    hits = [[{"pt": 1, "name": "a"}, None, {"pt": 3, "name": "b"}]]
    assert result(cli, "sort --by hits.pt --desc", {"hits": hits}).to_pydict() == {"hits": [[*hits[0][::-2], None]]}
    assert "--by hits.pt" in refusal(cli, "sort --by hits", {"hits": hits}, 2)


def test_fields_of_a_struct_of_lists(host_cli):
    table = result(host_cli, "sort --by visit.time -c visit.item", {"visit": [{"time": [2, 1], "item": [7, 8]}]})
    assert table.to_pydict() == {"visit": [{"time": [1, 2], "item": [8, 7]}]}


def test_which_columns_move(host_cli):
    table = {"key": [[2, 1]], "x": [[5, 6]], "other": [[9]]}
    assert result(host_cli, "sort --by key --keep x", table).to_pydict() == {"x": [[6, 5]]}
    assert result(host_cli, "sort --by key -c x", table).to_pydict() == {"key": [[1, 2]], "x": [[6, 5]], "other": [[9]]}
    assert "row 0, column 'other'" in refusal(host_cli, "sort --by key", table, 3)
    copied = result(host_cli, "sort --by key -c key --as sorted --keep key,sorted", table)
    assert copied.to_pydict() == {"key": [[2, 1]], "sorted": [[1, 2]]}


def test_rows_that_differ_in_length_are_refused_though_the_totals_agree(cli):
    columns = {"k": [[2, 1], [5, 4, 3], [6]], "x": [[1, 2], [3], [4, 5, 6]]}
    assert "row 1, column 'x'" in refusal(cli, "sort -c x --by k", columns, 3)
