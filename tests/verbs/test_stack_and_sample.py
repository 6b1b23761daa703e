from collections import Counter
from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain, Ragged
from tests.verbs.files import read, refusal, result


def test_values_of_rows_give_a_vector_each(cli):
    table = {"a": pa.array([1, None], pa.int8()), "b": pa.array([0.5, 2], pa.float32())}
    stacked = result(cli, "stack -c a,b,a --as v", table)["v"]
    assert stacked.type == pa.list_(pa.float32(), 3)
    assert stacked.to_pylist() == [[1, 0.5, 1], [None, 2, None]]


def test_stack_names_the_row_whose_lengths_differ(host_cli):
    table = {"a": [[1], [2, 3], [4]], "b": [[1.5], [2], [3, 4]]}
    assert "row 1, column 'b'" in refusal(host_cli, "stack -c a,b --as v", table, 3)


def test_arrays_stack_as_in_numpy():
    a, b = np.random.default_rng(0).random((2, 5, 3, 2), np.float32)
    np.testing.assert_array_equal(Chain.parse("stack -c a,b --as v")({"a": a, "b": b})["v"], np.stack([a, b], -1))


def test_every_choice_and_order_is_equally_likely(host_cli):
    table = {"seen": [[3, 11, 3, 99]] * 12_000}
    drawn = result(host_cli, "sample --range 10,15 --count 2 --not-in seen --as n", table)["n"].to_pylist()
    counts = Counter(map(tuple, drawn))
    assert set(counts) == set(permutations([10, 12, 13, 14], 2))
    # 31.3 is the 99.9% point of chi-squared with 11 degrees of freedom.
    assert sum((count - 1000) ** 2 / 1000 for count in counts.values()) < 31.3


def test_a_row_that_leaves_just_enough_gets_it_all(cli):
    table = {"seen": [list(range(0, 600, 2))]}
    (drawn,) = result(cli, "sample --range 0,600 --count 300 --not-in seen --as n", table)["n"].to_pylist()
    assert sorted(drawn) == list(range(1, 600, 2))
    table = {"seen": [[], [0, 0], [0, 1]]}
    assert "row 2, column 'seen'" in refusal(cli, "sample --range 0,3 --count 2 --not-in seen --as n", table, 3)


def test_no_two_steps_share_numbers(host_cli):
    step = "sample --range 0,1e9 --count 3 --as n --replace"
    first = result(host_cli, step, {"x": [1, 2]})["n"]
    host_cli(*step.split(), "out.arrow", "-o", "piped.arrow")
    assert read("piped.arrow")["n"] != first
    assert read("piped.arrow")["n"] == result(host_cli, f"{step} then {step}", {"x": [1, 2]})["n"]


def test_each_call_draws_anew_unless_it_is_seeded():
    chain, batch = Chain.parse("sample --range 0,1e9 --count 4 --as n"), {"x": np.arange(3)}
    assert not np.array_equal(chain(batch)["n"], chain(batch)["n"])
    np.testing.assert_array_equal(chain(batch, seed=1)["n"], chain(batch, seed=1)["n"])


@pytest.mark.parametrize(("strategy", "want"), [("concat", [0, 3, 4, 0, 1, 2]), ("best-fit", [0, 3, 4, 0, 2])])
def test_bounds_of_packed_arrays(strategy, want):
    rows = Ragged(np.arange(6), np.array([3, 2, 1]))
    packed = Chain.parse(f"pack --to 4 --strategy {strategy} --offsets-as cu")({"x": rows})
    assert (packed["cu"].values.dtype, packed["cu"].values.tolist()) == (np.int32, want)
