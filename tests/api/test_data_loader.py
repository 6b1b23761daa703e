"""Chains in the workers of a real DataLoader."""

import itertools
import multiprocessing.util
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from seqtool import Chain, SeqtoolWarning, UsageError
from seqtool.api import workers
from tests.api.test_batches import numbered, numbers

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This DataLoader will create")]
torch = pytest.importorskip("torch")
CHAIN = Chain.parse("reverse")


class Rows(torch.utils.data.IterableDataset):
    def __init__(self, read):
        self.read = read

    def __iter__(self):
        return iter(self.read())


def worker():
    return torch.utils.data.get_worker_info().id


def loader(read, count=2, **options):
    return torch.utils.data.DataLoader(Rows(read), batch_size=None, num_workers=count, timeout=120, **options)


def all_rows(batches):
    return sorted(row for batch in numbers(batches) for row in batch)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Four files with the rows 0 to 39. The workers must leave nothing in TMPDIR."""
    # PyTorch passes tensors through a socket, whose folder must last and have a short path.
    multiprocessing.util.get_temp_dir()
    with tempfile.TemporaryDirectory() as scratch:
        monkeypatch.setenv("TMPDIR", scratch)
        monkeypatch.setattr(tempfile, "tempdir", scratch)
        yield [numbered(tmp_path / f"{part}.parquet", range(10 * part, 10 * part + 10)) for part in range(4)]
        assert not list(Path(scratch).glob("seqtool-*"))


@pytest.mark.parametrize(
    "options",
    [{"count": 3}, {"persistent_workers": True}, {"multiprocessing_context": "spawn", "persistent_workers": True}],
)
def test_each_batch_comes_once_and_in_order(files, options):
    read = partial(CHAIN.batches, files, 3, rank=1, world_size=3)
    batches = loader(read, **options)
    for _ in range(2):
        torch.manual_seed(0)
        assert numbers(batches) == numbers(read())


def test_two_loaders_at_once(files):
    pairs = list(zip(*(loader(partial(CHAIN.batches, path, 3)) for path in files[:2]), strict=True))
    assert [all_rows(side) for side in zip(*pairs, strict=True)] == [list(range(10)), list(range(10, 20))]


WAYS = {
    "file by file": lambda files: (batch for path in files for batch in CHAIN.batches(path, 3)),
    "own rank": lambda files: CHAIN.batches(files, 3, rank=worker(), world_size=2),
    "own files": lambda files: CHAIN.batches(files[worker() :: 2], 3),
    "own files, one by one": lambda files: (batch for path in files[worker() :: 2] for batch in CHAIN.batches(path, 3)),
    "own batches": lambda files: itertools.islice(CHAIN.batches(files, 3, split_workers=False), worker(), None, 2),
    "stated": lambda files: CHAIN.batches(files, 3, split_workers=True, threads=worker() + 1),
}


@pytest.mark.parametrize("way", WAYS)
def test_no_row_is_lost_or_repeated(files, way):
    assert all_rows(loader(partial(WAYS[way], files))) == list(range(40))


def test_a_worker_without_files(files, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 0.2)
    assert all_rows(loader(lambda: CHAIN.batches(files, 3) if worker() == 0 else [])) == list(range(40))


def test_a_late_worker_does_not_repeat_rows(files, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 0.1)

    def read():
        time.sleep(worker())
        return CHAIN.batches(files, 3)

    with pytest.raises(UsageError, match="too late"):
        list(loader(read))


def test_workers_that_stray_after_a_common_start_are_refused(files):
    with pytest.raises(UsageError, match="split_workers"):
        list(loader(lambda: itertools.chain(CHAIN.batches(files[0], 3), CHAIN.batches(files[1 + worker()], 3))))
    with pytest.raises(UsageError, match="seed"):
        list(loader(lambda: CHAIN.batches(files, 3, seed=worker())))


def test_a_dataset_that_may_skip_batches_itself_is_warned(files):
    def read():
        warnings.simplefilter("error", SeqtoolWarning)
        yield from itertools.islice(CHAIN.batches(files, 3), torch.utils.data.get_worker_info().id, None, 2)

    with pytest.raises(SeqtoolWarning, match="split_workers=False"):
        list(loader(read))


def test_the_workers_of_a_map_style_dataset_get_all_batches(files):
    items = torch.utils.data.DataLoader(range(2), num_workers=2, collate_fn=lambda _: all_rows(CHAIN.batches(files, 3)))
    assert list(items) == [list(range(40))] * 2


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_and_epochs_draw_differently(start):
    chain, drawn = Chain.parse("set 'r=randint(0, 1000000000)'"), set()
    options = {"batch_size": None, "num_workers": 2, "collate_fn": chain, "multiprocessing_context": start}
    for _ in range(2):
        torch.manual_seed(0)
        drawn |= {
            tuple(batch["r"].tolist()) for batch in torch.utils.data.DataLoader([np.zeros((4, 2))] * 4, **options)
        }
    assert len(drawn) == 8


def test_the_same_files_in_another_order_are_refused(files):
    def read():
        return CHAIN.batches(files[::-1] if worker() else files, 3)

    with pytest.raises(UsageError, match="order of their files"):
        list(loader(read))
