"""The memory budget's accounting, alone and under parallel maps."""

import contextlib
import itertools
import threading

import pytest

from seqtool.runtime.budget import Budget, Reservation
from seqtool.runtime.resources import CHUNK_BYTES, Resources

MIB = 1 << 20
# Only a failing test waits this long.
PATIENCE = 60


def take_all(reservation):
    while reservation.try_grow(1):
        pass
    return reservation.nbytes


def test_a_holder_leaves_as_much_as_it_takes():
    budget = Budget(800)
    holders = [budget.reservation() for _ in range(3)]
    assert [take_all(holder) for holder in holders] == [400, 200, 100]
    assert budget.reserved == 700


def test_holders_that_give_back_and_ask_again_settle_at_equal_parts():
    budget = Budget(400)
    holders = [budget.reservation() for _ in range(3)]
    for holder in holders * 10:
        holder.close()
        take_all(holder)
    assert [holder.nbytes for holder in holders] == [100, 100, 100]


def test_a_refusal_reserves_nothing():
    budget = Budget(100)
    with budget.reservation() as held:
        assert held.try_grow(30) and not held.try_grow(21)
        assert (held.nbytes, budget.reserved) == (30, 30)
    assert budget.reserved == 0


def test_bytes_taken_beyond_the_budget_are_refused_to_others():
    budget = Budget(100)
    large, small = budget.reservation(), budget.reservation()
    large.grow(500)
    assert not small.try_grow(1)
    large.shrink(440)
    assert take_all(small) == 20


def test_a_dropped_reservation_gives_its_bytes_back():
    budget = Budget(100)
    held = budget.reservation()
    held.grow(40)
    del held
    assert budget.reserved == 0


@pytest.fixture
def refused(monkeypatch):
    """An event that is set once the budget has refused a holder."""
    event, try_grow = threading.Event(), Reservation.try_grow
    monkeypatch.setattr(Reservation, "try_grow", lambda *arguments: try_grow(*arguments) or bool(event.set()))
    return event


def test_a_slow_map_stops_at_its_part(refused):
    with Resources(threads=8, memory=900) as resources:
        # The budget has two thirds of the memory, and one holder gets half of that.
        results = resources.map(lambda _: refused.wait(PATIENCE) and resources.budget.reserved, range(9), lambda _: 100)
        # For a moment, a claim that is refused counts too.
        assert next(results) in (300, 400)
        results.close()


def test_a_map_whose_result_waits_takes_less_and_gives_it_back_when_abandoned(refused):
    first_is_taken, is_closed = threading.Event(), threading.Event()

    def items():
        try:
            yield 0
            assert first_is_taken.wait(PATIENCE)
            yield from itertools.count(1)
        finally:
            is_closed.set()

    with Resources(threads=8, memory=900) as resources:
        started = []
        results = resources.map(started.append, items(), lambda _: 100)
        next(results)
        first_is_taken.set()
        assert refused.wait(PATIENCE)
        results.close()
        assert is_closed.wait(PATIENCE)
        assert resources.budget.reserved == 0
    assert started == [0]


@pytest.mark.parametrize("weight", [0, 100, 10**9])
def test_a_long_chain_of_maps_ends_when_nothing_is_left_to_reserve(weight):
    with Resources(threads=2, memory=900) as resources, resources.budget.reservation() as held:
        held.grow(900)
        numbers = range(20)
        for _ in range(64):
            numbers = resources.map(lambda number: number + 1, numbers, lambda _: weight)
        assert list(numbers) == list(range(64, 84))
        assert resources.budget.reserved == 900


def test_an_error_gives_the_bytes_back():
    with Resources(threads=2, memory=900) as resources:
        with pytest.raises(ZeroDivisionError):
            list(resources.map(lambda number: 1 / number, [2, 1, 0, 1, 2], lambda _: 50))
        assert resources.budget.reserved == 0


def test_a_later_map_runs_items_side_by_side_behind_a_greedy_one():
    together = threading.Barrier(2, timeout=PATIENCE)
    with Resources(threads=8, memory=900) as resources:
        greedy = resources.map(abs, itertools.count(), lambda _: 100)
        with contextlib.closing(greedy):
            next(greedy)
            assert sorted(resources.map(lambda _: together.wait(), range(2), lambda _: 50)) == [0, 1]


@pytest.mark.parametrize("jobs", [1, 8])
@pytest.mark.parametrize("depth", [3, 34, 1002])
def test_the_items_that_maps_always_admit_fit_in_the_budget(depth, jobs):
    with Resources(threads=4, memory=256 * MIB) as resources:
        resources.divide(jobs)
        deep = resources.for_depth(depth)
        assert 2 * deep.chunk_bytes * depth * jobs <= deep.budget.capacity
        assert deep.budget is resources.budget
        assert deep.max_item_bytes == resources.max_item_bytes


def test_ample_memory_keeps_whole_chunks_in_a_long_chain():
    with Resources(threads=16, memory=8192 * MIB) as resources:
        assert resources.for_depth(66).chunk_bytes == 2 * CHUNK_BYTES
