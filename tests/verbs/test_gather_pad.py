import math

import numpy as np
import pyarrow as pa
import pytest

from seqtool import Chain, DataError, Ragged
from tests.reference.padding import float_sum
from tests.verbs.files import ragged, refusal, result


@pytest.mark.parametrize("cell_shape", [(), (3,), (2, 64), (300,)], ids=str)
@pytest.mark.parametrize(("dtype", "before", "after"), [("int32", 1, 1), ("float32", 0, 3), ("int64", 700, 2)])
def test_many_rows_and_wide_cells(cli, cell_shape, dtype, before, after):
    random, elements = np.random.default_rng(0), math.prod(cell_shape)
    lengths = before + after + random.integers(0, 4, 2 + 20_000 // ((before + after) * elements))
    offsets = np.cumsum([0, *lengths])
    values = random.integers(-50, 50, (offsets[-1], elements)).astype(dtype)
    is_null = random.random(values.shape) < (0.1 if dtype == "float32" else 0)
    cells = pa.array(values.ravel(), mask=is_null.ravel())
    for size in reversed(cell_shape):
        cells = pa.FixedSizeListArray.from_arrays(cells, size)
    table = result(cli, f"gather-pad --before {before} --after {after}", {"x": ragged(lengths, cells)})
    for name, starts, count in (("x_before", offsets[:-1], before), ("x_after", offsets[1:] - after, after)):
        expected = (values * ~is_null)[starts[:, None] + np.arange(count)].sum(axis=(0, 1))
        assert table[name].to_pylist() == [expected.reshape(cell_shape).tolist()]


@pytest.mark.parametrize("dtype", ["int8", "int64"])
def test_only_the_whole_sum_has_to_fit(cli, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = ragged([1] * 1200, np.array([high] * 600 + [low] * 100 + [-high] * 500, dtype))
    assert result(cli, "gather-pad --before 1 --combine --chunk-rows 500", {"x": x})["x"].to_pylist() == [-100]
    assert f"the sum {600 * high} does not fit" in refusal(cli, "gather-pad --after 1", {"x": x[:600]}, 3)


def test_the_lowest_short_row_of_any_column_is_named(cli):
    columns = {"x": [[1, 2], None, [3, 4], [5]], "y": [[1, 2], [3, 4], [], [5, 6]]}
    message = refusal(cli, "gather-pad -c x,y --before 1 --after 1", columns, 3)
    assert "row 2, column 'y'" in message and "the row has 0 cells" in message


def test_far_more_end_cells_than_the_rows_have(cli):
    assert "row 0" in refusal(cli, "gather-pad --before 2000000000", {"x": ragged([3] * 1000)}, 3)
    x = pa.array([None] * 50_000 + [[1] * 100_000], pa.list_(pa.int32()))
    assert result(cli, "gather-pad --after 100000 --combine", {"x": x})["x"].to_pylist() == [100_000]


def test_cells_with_no_elements(cli):
    x = pa.array([[[], []], [[]]], pa.list_(pa.list_(pa.int32(), 0)))
    assert result(cli, "gather-pad --before 1 --combine", {"x": x}).to_pydict() == {"x": [[]]}
    assert "row 1" in refusal(cli, "gather-pad --before 2", {"x": x}, 3)


@pytest.mark.parametrize(
    ("dtype", "elements"), [("float16", 9), ("float32", 1), ("float32", 40), ("float64", 1), ("float64", 9)]
)
def test_float_sums_are_exact_whatever_the_chunks(cli, dtype, elements):
    """The starts span the type's range and cancel but for their smallest. The ends are of one size."""
    random, kind = np.random.default_rng(elements), np.finfo(dtype)
    exponents = np.sort(random.integers(kind.minexp - kind.nmant, kind.maxexp, (400, elements)), axis=0)
    wide = np.ldexp(random.uniform(-1, 1, exponents.shape), exponents).astype(dtype)
    starts = random.permutation(np.concatenate([wide, -wide[100:]]))
    ends = random.normal(size=starts.shape).astype(dtype)
    cells = pa.FixedSizeListArray.from_arrays(np.stack([starts, ends], axis=1).ravel(), elements)
    for options in ("", "--chunk-rows 97"):
        table = result(cli, f"gather-pad --before 1 --after 1 {options}", {"x": ragged([2] * len(starts), cells)})
        for name, values in (("x_before", starts), ("x_after", ends)):
            assert table[name].to_pylist() == [[float_sum(column.tolist(), dtype) for column in values.T]]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_float_sum_is_rounded_once(dtype):
    kind, chain = np.finfo(dtype), Chain.parse("gather-pad --before 1 --combine")
    most, least, half_step = kind.max, kind.smallest_subnormal, kind.eps / 2
    sums = [
        ([1, half_step], 1),
        ([1, half_step, least], 1 + kind.eps),
        ([1 + kind.eps, half_step], 1 + 2 * kind.eps),
        ([1 + kind.eps, half_step, -least], 1 + kind.eps),
        ([most, most, least, -most, -most], least),
        ([most, most, -most], most),
        ([most, most], math.inf),
        ([-most, -most, math.inf], math.inf),
    ]
    for values, expected in sums:
        for sign in (1, -1):
            x = Ragged(sign * np.array(values, dtype), np.ones(len(values), int))
            assert chain({"x": x})["x"].tolist() == [sign * expected], values


@pytest.mark.parametrize("spread", range(22, 29))
def test_the_last_bit_of_a_wide_cell_survives_larger_neighbours(spread):
    """From a spread of 25 binary places, the sum of the first 32 cells is too long for a float64."""
    small, large = 1 + 2.0**-23, (2 - 2.0**-23) * 2.0**spread
    cells = np.repeat(np.float32([small] + [large] * 31 + [-large] * 31)[:, None], 9, axis=1)
    x = Ragged(cells, np.ones(len(cells), int))
    assert Chain.parse("gather-pad --before 1 --combine")({"x": x})["x"].tolist() == [[small] * 9]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_infinities_in_wide_cells_stay_in_their_elements(dtype):
    cells = np.ones((70, 9), dtype)
    cells[3, :3], cells[40, 2], cells[69, 3] = [np.inf, -np.inf, np.inf], -np.inf, np.nan
    sums = Chain.parse("gather-pad --before 1 --combine")({"x": Ragged(cells, np.ones(70, int))})["x"]
    np.testing.assert_array_equal(sums, [[np.inf, -np.inf, np.nan, np.nan] + [70] * 5])


def test_a_sum_that_is_no_number(cli):
    table = result(cli, "gather-pad --before 1 --after 1 --combine", {"x": [[math.inf, 1.0], [2.0, -math.inf]]})
    assert table["x"].to_numpy().tobytes() == np.float64("nan").tobytes()


def test_arrays():
    chain, x = Chain.parse("gather-pad --before 1 --after 2"), Ragged(np.arange(7, dtype=np.int16), np.array([3, 4]))
    assert {name: it.tolist() for name, it in chain({"x": x}).items()} == {"x_before": [3], "x_after": [14]}
    nothing = Chain.parse("filter --where 'len(x) > 9' then gather-pad --before 1 --combine")({"x": x})
    assert nothing["x"].tolist() == [0]
    with pytest.raises(DataError, match=r"row 1.*has 1 cells"):
        chain(Ragged(x.values, np.array([6, 1])))
