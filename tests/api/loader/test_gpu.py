"""A loader's batches on a GPU."""

import numpy as np
import pyarrow as pa
import pytest

from seqtool import DataError, Loader, Ragged
from seqtool.devices import choose
from tests.api.loader.sources import numbered, table_of
from tests.api.stand_in import put_batches_on_the_emulator
from tests.api.test_streams import late_sums
from tests.conftest import on_gpus


@pytest.fixture
def events(request, device, monkeypatch):
    return put_batches_on_the_emulator(monkeypatch)[1] if request.node.callspec.params["device"] == "emulated" else []


def as_lists(column, get):
    if isinstance(column, Ragged):
        return get(column.values).tolist(), get(column.offsets).tolist()
    return column.to_pylist() if isinstance(column, pa.Array) else get(column).tolist()


@on_gpus
@pytest.mark.parametrize(
    "collate",
    [
        None,
        "pad --to 4 --overflow truncate --mask-as m",
        "mask --where 'random(x) < 0.5' then pad --to longest",
        "roll --axis 0 --by 1",
    ],
)
def test_the_batches_are_those_of_the_cpu(events, collate):
    source = numbered(100).append_column("t", pa.array(map(str, range(100))))
    options = {"rows": 2, "shuffle": True, "collate": collate, "rank": 1, "world_size": 2}
    on_gpu = list(Loader(source, device="cuda", **options))
    gpu = choose.open_gpu(0)
    with gpu.working():
        for got, want in zip(on_gpu, Loader(source, **options), strict=True):
            assert not isinstance(got["n"], np.ndarray) and list(got) == list(want)
            assert [as_lists(it, gpu.get) for it in got.values()] == [as_lists(it, gpu.get) for it in want.values()]
    assert all(event.done for event in events)


@on_gpus
def test_an_error_names_the_source_row(events):
    with pytest.raises(DataError, match="row 7, column 'x'"):
        list(Loader(table_of([1] * 7 + [9]), 3, shuffle=True, collate="pad --to 4", device="cuda"))


@pytest.mark.gpu
@pytest.mark.parametrize("collate", [None, "reverse"])
def test_a_batch_is_not_overwritten_while_pytorch_reads_it(collate):
    torch = pytest.importorskip("torch")
    # Rows that are large enough to go through pinned memory.
    np.save("in.npy", np.arange(8).repeat(1 << 17).reshape(8, -1))
    loader = Loader("in.npy", 1, collate=collate, device="cuda")
    assert late_sums(torch, lambda: (batch["values"] for batch in loader)) == [row << 17 for row in range(8)]
