"""A loader in a real DataLoader."""

import copy
import itertools
import multiprocessing
import subprocess
import sys

import pytest

from seqtool import Loader, UsageError
from tests.api.loader.sources import flat, numbered, numbers

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This DataLoader will create")]
torch = pytest.importorskip("torch")


def made(**options):
    return Loader(numbered(50), 4, shuffle=True, collate="set 'r=randint(0, 1000000)'", **options)


def wrapped(dataset, workers, **options):
    return torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=workers, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 0},
        {"workers": 3},
        {"workers": 2, "persistent_workers": True},
        {"workers": 2, "persistent_workers": True, "multiprocessing_context": "spawn"},
    ],
)
def test_epochs_and_states_reach_the_workers(options):
    loader, plain = made(), made()
    batches = wrapped(loader, **options)
    assert len(batches) == len(plain)
    for epoch in range(2):
        loader.set_epoch(epoch)
        plain.set_epoch(epoch)
        assert numbers(batches) == numbers(plain)
    want = numbers(plain, "r")
    assert numbers(itertools.islice(batches, 3), "r") == want[:3]
    if options["workers"]:
        with pytest.raises(UsageError, match=r"(?s)read ahead.*taken="):
            loader.state_dict()
    else:
        assert loader.state_dict() == loader.state_dict(taken=3)
    loader.load_state_dict(loader.state_dict(taken=3))
    assert numbers(batches, "r") == want[3:]
    assert loader.state_dict(taken=2)["step"] == 5
    if not options["workers"]:
        assert numbers(batches, "r") == want
    loader.set_epoch(2)
    plain.set_epoch(2)
    assert numbers(batches, "r") == numbers(plain, "r")


@pytest.mark.parametrize("persistent_workers", [False, True])
def test_a_look_that_takes_the_workers_to_the_end_does_not_lose_the_loaded_place(persistent_workers):
    loader, sizes = made(), []
    loader.set_epoch(1)
    loader.load_state_dict(loader.state_dict(taken=len(loader) - 2))
    batches = wrapped(loader, 1, persistent_workers=persistent_workers)
    # The worker cannot tell this from a look at the first of the two.
    assert len(list(batches)) == 2
    for epoch in range(3):
        loader.set_epoch(epoch)
        sizes.append(len(list(batches)))
    assert sizes == [0, 2, len(loader)]


@pytest.mark.parametrize("persistent_workers", [False, True])
@pytest.mark.parametrize(
    ("left", "sets_before", "sets_after"), [(3, False, False), (9, False, False), (3, True, False), (9, True, True)]
)
def test_a_pass_is_refused_if_the_one_before_may_have_been_a_look(persistent_workers, left, sets_before, sets_after):
    loader, whole = made(), numbers(made())
    state = loader.state_dict(taken=len(loader) - left)
    batches = wrapped(loader, 2, persistent_workers=persistent_workers, prefetch_factor=left // 2 + 1)

    def look_and_be_refused():
        loader.load_state_dict(state)
        if sets_before:
            loader.set_epoch(0)
        # To the workers this is the same as a look at one batch, after which they may or may not get to the end.
        assert numbers(batches) == whole[-left:]
        if sets_after:
            loader.set_epoch(0)
        with pytest.raises(UsageError, match=r"(?s)only a look.*load_state_dict.*set_epoch"):
            list(batches)

    look_and_be_refused()
    look_and_be_refused()
    loader.set_epoch(1)
    assert len(list(batches)) == len(loader)


def test_workers_from_before_a_load_do_not_end_its_epoch():
    loader, whole = made(), numbers(made())
    state = loader.state_dict(taken=len(loader) - 9)
    loader.load_state_dict(state)
    look = iter(wrapped(loader, 2, prefetch_factor=1))
    next(look), next(look)
    loader.load_state_dict(state)
    list(look)
    assert numbers(wrapped(loader, 2)) == whole[-9:]


def test_a_late_worker_of_a_look_does_not_count_for_the_next_pass():
    loader, whole = made(), numbers(made())
    state = loader.state_dict(taken=len(loader) - 4)

    def hold_second_worker():
        """Begin a pass, and return it once the first worker has made both of its batches."""
        made_one, gate = multiprocessing.Semaphore(0), multiprocessing.Event()

        def collate(batch):
            made_one.release()
            return batch

        batches = iter(wrapped(loader, 2, collate_fn=collate, worker_init_fn=lambda it: it == 0 or gate.wait(60)))
        assert made_one.acquire(timeout=60) and made_one.acquire(timeout=60)
        return batches, gate

    loader.load_state_dict(state)
    look, gate = hold_second_worker()
    loader.load_state_dict(state)
    gate.set()
    list(look)
    batches, gate = hold_second_worker()
    gate.set()
    assert numbers(batches) == whole[-4:]


def test_a_copy_has_a_place_of_its_own():
    loader = made()
    twin = copy.deepcopy(loader)
    loader.set_epoch(1)
    assert numbers(wrapped(twin, 2)) == numbers(made()) != numbers(loader)


class Around(torch.utils.data.IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return iter(self.make())


def test_a_dataset_around_loaders_gives_each_row_once():
    loader = made()
    assert numbers(wrapped(Around(lambda: loader), 2)) == numbers(wrapped(Around(made), 2)) == numbers(made())
    by_rank = Around(lambda: made(rank=torch.utils.data.get_worker_info().id, world_size=2))
    assert sorted(flat(numbers(wrapped(by_rank, 2)))) == list(range(50))


def test_pytorch_is_optional_and_may_come_later():
    script = """
import sys, pyarrow, seqtool
loader = seqtool.Loader(pyarrow.table({"n": [1, 2]}), 1)
assert len(list(loader)) == 2 and "torch" not in sys.modules
import torch
assert [int(batch["n"]) for batch in torch.utils.data.DataLoader(loader, batch_size=None)] == [1, 2]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
