"""Which rows come in which batch, on which rank, and after a state is loaded."""

import itertools
import json
import pickle

import numpy as np
import pytest

from seqtool import DataError, Loader, UsageError
from tests.api.loader.sources import flat, global_batches, numbered, numbers, parquet_of, ranks_of, table_of

NOISE = "set 'r=randint(0, 1000000000)'"


@pytest.mark.parametrize("count", [6, 11, 12, 13, 17, 19, 24, 25, 50])
@pytest.mark.parametrize("drop_last", [False, True])
def test_global_batches_are_the_same_on_any_world_size(count, drop_last):
    np.save("rows.npy", np.arange(count))
    options = {"shuffle": True, "drop_last": drop_last, "collate": NOISE}
    if drop_last and count < 12:
        with pytest.raises(DataError, match="leaves no batch"):
            Loader("rows.npy", 12, **options)
        return
    alone = [Loader("rows.npy", 12, **options)]
    want = global_batches(alone, "values")
    assert len(set(flat(want))) == len(flat(want)) == (count - count % 12 if drop_last else count)
    for world_size in (2, 3, 6):
        ranks = ranks_of("rows.npy", world_size, rows=12 // world_size, **options)
        assert global_batches(ranks, "values") == want
        assert global_batches(ranks, "r") == global_batches(alone, "r")
        for loader in ranks:
            sizes = [len(batch["values"]) for batch in loader]
            assert len(sizes) == len(loader)
            assert (12 // world_size if drop_last else 1) <= min(sizes) <= max(sizes) <= 12 // world_size


def test_too_few_rows_are_refused():
    with pytest.raises(DataError, match="4 ranks need a row each"):
        Loader(numbered(3), 2, world_size=4)
    with pytest.raises(DataError, match=r"(?s)same number of batches.*drop_last"):
        Loader(numbered(5), 1, world_size=2)
    assert list(Loader(numbered(3).slice(0, 0), 2)) == list(Loader(numbered(3).slice(0, 0), cells=9)) == []


def test_seeds_and_epochs_choose_the_order_and_the_random_numbers():
    assert flat(numbers(Loader(numbered(50), 8))) == list(range(50))
    orders, noise = [], []
    for seed, epoch in itertools.product(range(2), range(2)):
        loader = Loader(numbered(50), 8, shuffle=True, seed=seed, collate=NOISE)
        loader.set_epoch(epoch)
        next(iter(loader))
        orders.append(tuple(flat(numbers(loader))))
        noise += flat(numbers(loader, "r"))
        assert (tuple(flat(numbers(loader))), flat(numbers(loader, "r"))) == (orders[-1], noise[-50:])
    assert len(set(orders)) == 4
    assert len(set(noise)) == 200


def test_ranks_draw_differently_after_a_step_that_adds_rows():
    noise = flat(global_batches(ranks_of(numbered(16), 2, rows=4, collate=f"explode then {NOISE}"), "r"))
    assert len(set(noise)) == len(noise) == 46


@pytest.mark.parametrize("size", [{"rows": 8}, {"cells": 20}])
def test_a_state_goes_on_with_the_next_batch(size):
    def made():
        return Loader(numbered(50), shuffle=True, collate=NOISE, **size)

    loader = made()
    loader.set_epoch(1)
    want, states = [], [loader.state_dict()]
    for batch in loader:
        want.append((batch["n"].tolist(), batch["r"].tolist()))
        states.append(json.loads(json.dumps(loader.state_dict())))
    for step, state in enumerate(states):
        resumed = made()
        resumed.load_state_dict(state)
        assert resumed.state_dict() == state
        assert [(batch["n"].tolist(), batch["r"].tolist()) for batch in resumed] == want[step:]
        assert len(list(resumed)) == len(want)


def test_the_usual_loop_over_epochs_resumes_on_another_world_size():
    def epochs(loaders):
        for epoch in range(3):
            for loader in loaders:
                loader.set_epoch(epoch)
            yield from global_batches(loaders)

    pair = ranks_of(numbered(50), 2, rows=4, shuffle=True)
    want = list(epochs(pair))
    for loader in pair:
        loader.set_epoch(1)
        list(itertools.islice(loader, 3))
    assert pair[0].state_dict() == pair[1].state_dict()
    alone = Loader(numbered(50), 8, shuffle=True)
    alone.load_state_dict(pair[0].state_dict())
    # A look at a batch uses nothing up.
    assert next(iter(pickle.loads(pickle.dumps(alone))))["n"].tolist() == want[len(alone) + 3]
    assert list(epochs([alone])) == want[len(alone) + 3 :]
    assert list(epochs([alone])) == want


def resumed_at(epoch, step):
    loader = Loader(numbered(50), 8, shuffle=True)
    loader.load_state_dict(loader.state_dict() | {"epoch": epoch, "step": step})
    return loader


@pytest.mark.parametrize("step", [3, 6])
def test_a_look_at_a_batch_does_not_lose_the_loaded_place(step):
    loader, sizes = resumed_at(2, step), []
    next(iter(loader))
    for epoch in range(4):
        loader.set_epoch(epoch)
        sizes.append(len(list(loader)))
    assert sizes == [0, 0, 7 - step, 7]


def test_the_last_batch_ends_a_resumed_epoch():
    loader = resumed_at(2, 3)
    assert len(list(itertools.islice(loader, 4))) == 4
    assert len(list(loader)) == 7


def test_the_state_follows_the_pass_that_gave_the_last_batch():
    loader = resumed_at(1, 0)
    batches = iter(loader)
    next(batches)
    next(iter(loader))
    next(batches)
    assert loader.state_dict()["step"] == 2
    loader.set_epoch(2)
    next(batches)
    assert loader.state_dict() == resumed_at(1, 3).state_dict()


def test_a_pass_from_before_a_state_was_loaded_is_refused():
    loader = resumed_at(0, 0)
    batches = iter(loader)
    loader.load_state_dict(resumed_at(0, 3).state_dict())
    with pytest.raises(UsageError, match="begin a new loop"):
        next(batches)
    assert len(list(loader)) == 4


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "another seed: it has 0, and this loader 1"),
        ({"rows": 4}, "another global batch.*it has 8, and this loader 4"),
        ({"world_size": 2}, "another global batch"),
        ({"rows": None, "cells": 8}, "another global batch"),
        ({"shuffle": True}, "another shuffle"),
        ({"drop_last": True}, "another drop_last"),
        ({"source": numbered(51)}, "other data"),
        ({"source": numbered(50).take(np.arange(50)[::-1])}, "other data"),
    ],
)
def test_a_foreign_state_is_refused_by_name(change, cause):
    options = {"source": numbered(50), "rows": 8}
    with pytest.raises(UsageError, match=cause):
        Loader(**options | change).load_state_dict(Loader(**options).state_dict())


@pytest.mark.parametrize("change", [{"version": 2}, {"step": 8}, {"step": -1}, {"epoch": "1"}])
def test_a_damaged_or_newer_state_is_refused(change):
    loader = Loader(numbered(50), 8)
    with pytest.raises(UsageError, match=r"damaged|version 2"):
        loader.load_state_dict(loader.state_dict() | change)


RECORDED = {"version": 1, "epoch": 2, "step": 3, "seed": 7, "shuffle": True, "drop_last": False, "data_rows": 5000}


@pytest.mark.parametrize(
    ("size", "state", "rows", "noise"),
    [
        ({"rows": 4}, {"global_rows": 4, "cells": None, "cells_world_size": None}, [185, 2207, 3302, 1133], 700377439),
        (
            {"cells": 12},
            {"global_rows": None, "cells": 12, "cells_world_size": 1},
            [3180, 2335, 1545, 1935, 1460, 2515, 4335, 150, 2815, 1735, 4980, 4290],
            782000293,
        ),
    ],
)
def test_recorded_states_give_the_recorded_batches(size, state, rows, noise):
    for source in (numbered(5000), parquet_of(numbered(5000))):
        loader = Loader(source, shuffle=True, seed=7, collate=NOISE, **size)
        loader.load_state_dict(RECORDED | state | {"data": "a9d7148921284bcef7b4b46d"})
        batch = next(iter(loader))
        assert (batch["n"].tolist(), batch["r"].tolist()[0]) == (rows, noise)


@pytest.mark.parametrize("world_size", [1, 3, 8])
@pytest.mark.parametrize("count", [40, 3000])
def test_cells_bound_each_batch_and_every_row_comes_once(world_size, count):
    lengths = np.random.default_rng(0).lognormal(3, 1, count).astype(int).clip(0, 400)
    ranks = ranks_of(parquet_of(table_of(lengths)), world_size, cells=1000, shuffle=True)
    epochs = []
    for epoch in range(2):
        batches = []
        for loader in ranks:
            loader.set_epoch(epoch)
            own = numbers(loader)
            assert len(own) == len(loader) == len(ranks[0])
            batches += own
        assert sorted(flat(batches)) == list(range(count))
        padded = [len(batch) * lengths[batch].max() for batch in batches]
        assert max(padded) <= 1000
        epochs.append({frozenset(batch) for batch in batches})
    if count > 1000:
        assert lengths.sum() > 0.9 * sum(padded)
        assert len(epochs[0] & epochs[1]) < len(epochs[0]) / 4


def test_cells_with_drop_last_and_with_a_fixed_length():
    np.save("rows.npy", np.arange(70).reshape(14, 5))
    assert [len(batch["values"]) for batch in Loader("rows.npy", cells=21)] == [4, 4, 4, 2]
    assert [len(loader) for loader in ranks_of("rows.npy", 3, cells=21, drop_last=True)] == [1, 1, 1]
    with pytest.raises(DataError, match="too few"):
        Loader("rows.npy", cells=5, world_size=3)


def test_a_row_longer_than_cells_is_named():
    paths = [parquet_of(table_of([1, 2]), "a.parquet"), parquet_of(table_of([3, 9, 4]), "b.parquet")]
    with pytest.raises(DataError, match=r"b.parquet, row 1, column 'x': the row has 9 cells, more than cells=8"):
        Loader(paths, cells=8)
    assert len(flat(numbers(Loader(paths, cells=9)))) == 5


def test_the_middle_of_a_billion_rows():
    rows = np.lib.format.open_memmap("rows.npy", "w+", np.uint8, (10**9, 2))
    del rows
    for size in ({"rows": 32}, {"cells": 64}):
        loader = Loader("rows.npy", shuffle=True, **size)
        loader.load_state_dict(loader.state_dict() | {"step": len(loader) // 2})
        assert next(iter(loader))["values"].shape == (32, 2)
        assert loader.state_dict()["step"] == 10**9 // 64 + 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rows": 0}, "rows takes"),
        ({"rows": 2, "cells": 9}, "do not go together"),
        ({"rank": 2, "world_size": 2}, "rank takes a whole number from 0 to 1"),
        ({"collate": len}, "collate takes a Chain"),
        ({"collate": "pad -c y"}, "no column 'y'"),
        ({"keep": "x,y"}, "no column 'y'"),
        ({"kep": "x"}, "Did you mean 'keep'"),
        ({"resume": True}, "for a run that writes"),
        ({"keep": "n", "cells": 9}, "needs a sequence"),
        ({"source": {"x": [1]}}, "paths or a table"),
    ],
)
def test_wrong_arguments_are_refused(options, cause):
    with pytest.raises(UsageError, match=cause):
        Loader(**{"source": numbered(9)} | options)
