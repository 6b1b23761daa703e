"""The CPU's shortcuts change no bit: work that a row or a cell shares, float32 lanes, and rows side by side."""

import numpy as np
import pyarrow as pa
import pytest

from tests.expression.test_along_rows import elements_of, evaluated

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-38, 3.4e38]


def rows_of(lengths, values):
    cells = pa.array(values.ravel())
    cells = pa.FixedSizeListArray.from_arrays(cells, values.shape[1]) if values.ndim > 1 else cells
    return pa.LargeListArray.from_arrays(np.cumsum([0, *lengths]), cells)


def assert_same_bits(result, expected):
    expected = np.where(np.isnan(expected), np.nan, expected).ravel()
    np.testing.assert_array_equal(elements_of(result).view(np.uint32), expected.view(np.uint32))


@pytest.mark.parametrize("width", [3, 8, 80, 257, 1025])
def test_what_rows_and_cells_share_reaches_every_item(width):
    # Rows that end at a block's edge, that span many blocks, and that share one.
    lengths = [0, 4, 4, 96, 32, 1, 0, 0, 2, 1, 301, 1, 7, 0]
    values = np.random.default_rng(0).standard_normal((sum(lengths), width), np.float32)
    expression = "where(pos(x) * 3 < len(x) or pos(x, 2) == len(x) % 3, x / float32(len(x) - pos(x)), x - max(x))"
    expected = []
    for row in filter(len, np.split(values, np.cumsum(lengths))):
        cell, element = np.indices(row.shape)
        holds = (cell * 3 < len(row)) | (element == len(row) % 3)
        expected.append(np.where(holds, row / np.float32(len(row) - cell), row - row.max(axis=0)))
    assert_same_bits(evaluated(expression, rows_of(lengths, values)), np.concatenate(expected))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_float32_arithmetic_is_numpys_over_the_whole_range(device):
    anything = np.random.default_rng(0).integers(0, 2**32, 3000, np.uint32).view(np.float32)
    x = np.concatenate([np.float32(SPECIAL), anything])
    cases = {
        "(x - 0.1) / (x * 3 + 1e-30)": (x - np.float32(0.1)) / (x * 3 + np.float32(1e-30)),
        "abs(x * x) + x": abs(x * x) + x,
        "float32(float64(x) * 0.1)": np.float32(np.float64(x) * 0.1),
    }
    for expression, expected in cases.items():
        assert_same_bits(evaluated(expression, rows_of([len(x)], x), device), expected)


@pytest.mark.parametrize("expression", ["sum(x)", "mean(x)", "var(x)", "ffill(x)"])
def test_float32_folds_do_not_depend_on_a_rows_neighbours(device, expression):
    random, lengths = np.random.default_rng(0), np.repeat([1, 31, 32, 96, 200, 992, 993], 9)
    # The large values cancel, which brings the order of a sum into the digits of a float32.
    values = np.float32(random.standard_normal(sum(lengths)))
    for start, length in zip(np.cumsum(lengths) - lengths, lengths, strict=True):
        values[start + random.permutation(length)[:2]] = [1e14, -1e14][:length]
    values[random.integers(0, len(values), len(SPECIAL))] = SPECIAL
    x = rows_of(lengths, values)
    assert_same_bits(evaluated(expression, x, device), elements_of(evaluated(expression, x, chunk_rows=1)))
