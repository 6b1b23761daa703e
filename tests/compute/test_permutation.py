"""The keyed permutation: its recorded values, and its uniformity. The keys are fixed, so no test is flaky."""

import collections
import math

import numpy as np
import pytest

from seqtool.compute.permutation import Permutation
from tests.reference.rows import permuted


def assert_even(counts):
    """Pearson's chi-square lies within about 4.5 standard deviations, by the approximation of Wilson and Hilferty."""
    counts = np.asarray(counts).reshape(-1)
    freedom = len(counts) - 1
    ratio = ((counts - counts.mean()) ** 2 / counts.mean()).sum() / freedom
    assert abs(ratio ** (1 / 3) - 1 + 2 / (9 * freedom)) < 4.5 * math.sqrt(2 / (9 * freedom))


def test_recorded_values():
    """Users' shuffled datasets depend on these."""
    assert Permutation.seeded(10, "shuffle", 0, 0, "").rows_at(np.arange(10)).tolist() == [4, 6, 7, 9, 5, 3, 8, 2, 0, 1]
    assert Permutation(10**6, 1).rows_at(np.arange(4)).tolist() == [223302, 759976, 706760, 683213]
    assert Permutation(10**12, 2**64 - 1).rows_at(np.array([0, 10**12 - 1])).tolist() == [889363737375, 896947075632]


@pytest.mark.parametrize("rows", [0, 1, 2, 17, 4096, 4097, 8192, 16385, 100_003])
def test_every_row_comes_once_and_can_be_found(rows):
    permutation, positions = Permutation(rows, 7), np.arange(rows)
    order = permutation.rows_at(positions)
    assert np.array_equal(np.sort(order), positions)
    assert np.array_equal(permutation.positions_of(order), positions)
    assert np.array_equal(permutation.rows_at(positions[::-3]), order[::-3])


@pytest.mark.parametrize("rows", [5, 4096, 4097, 70_000, 2**32 + 1, 2**63 - 1])
def test_it_follows_its_definition(rows):
    positions = np.random.default_rng(0).integers(0, rows, 200)
    found = Permutation(rows, 3).rows_at(positions)
    assert found.tolist() == permuted(rows, 3, positions.tolist())
    assert np.array_equal(Permutation(rows, 3).positions_of(found), positions)


@pytest.mark.parametrize("position", [-1, 5])
def test_a_position_outside_is_refused(position):
    with pytest.raises(IndexError):
        Permutation(5, 0).rows_at(np.array([position]))


@pytest.mark.parametrize("rows", [2, 3, 4, 5, 6])
def test_all_orders_of_a_few_rows_are_equally_likely(rows):
    positions = np.arange(rows)
    seen = collections.Counter(Permutation(rows, key).rows_at(positions).tobytes() for key in range(14_400))
    assert len(seen) == math.factorial(rows)
    assert_even(list(seen.values()))


@pytest.mark.parametrize("rows", [128, 4224, 8192])
def test_positions_and_neighbours_are_even(rows):
    orders = np.array([Permutation(rows, key).rows_at(np.arange(rows)) for key in range(2_000_000 // rows)])
    assert_even(np.bincount((orders[:, :16] * 32 // rows).reshape(-1), minlength=32))
    assert_even(np.bincount((orders[:, ::32] % 32).reshape(-1), minlength=32))
    # Numbers that are 128 apart share a half in the network.
    for distance in (1, 2, 64, 128 % (rows - 1)):
        gaps = (orders[:, distance:] - orders[:, :-distance]) % rows
        assert_even(np.bincount(gaps.reshape(-1), minlength=rows)[1:])


def test_odd_permutations_are_as_likely_as_even_ones():
    def parity(order):
        smallest = np.arange(len(order))
        for _ in range(13):
            smallest, order = np.minimum(smallest, smallest[order]), order[order]
        return len(np.unique(smallest)) % 2

    assert 70 < sum(parity(Permutation(8192, key).rows_at(np.arange(8192))) for key in range(200)) < 130
