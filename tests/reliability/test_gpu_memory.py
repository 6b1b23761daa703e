"""A GPU that is short of memory."""

import os
import threading
import weakref
from concurrent.futures import Future

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, Ragged
from seqtool.devices import choose, forecast, offload
from seqtool.stages import retry
from tests.conftest import on_gpus, run_in_process
from tests.formats.tables import read
from tests.reliability.processes import tokens
from tests.verbs.files import ragged, report


@pytest.fixture
def short_of_memory(request, device, monkeypatch):
    """Gives the emulator a --device-memory."""
    if request.node.callspec.params["device"] == "cuda":
        return
    from tests.emulator import EmulatedGpu

    held = weakref.WeakSet()

    class SmallGpu(EmulatedGpu):
        limit = 0
        counting = threading.Lock()

        def empty(self, shape, dtype):
            with self.counting:
                array = super().empty(shape, dtype)
                if array.nbytes + sum(it.data.nbytes for it in held) > self.limit:
                    del array
                    raise MemoryError
                held.add(array.owner)
                return array

    def start_gpu(name, memory, fallback=None):
        SmallGpu.limit = memory
        (started := Future()).set_result(SmallGpu())
        return started

    monkeypatch.setattr(choose, "start_gpu", start_gpu)


@on_gpus
@pytest.mark.parametrize("output", ["out.arrow", "out.parquet"])
@pytest.mark.parametrize("steps", ["pad --to 1000", "reverse then filter --where len(x)>0 then pad --to 600"])
def test_chunks_shrink_to_fit(cli, short_of_memory, steps, output):
    pq.write_table(tokens(1200), "in.parquet")
    run_in_process(*steps.split(), "in.parquet", "-o", "want.arrow", "--device", "cpu")
    cli(*steps.split(), "in.parquet", "-o", output, "--device-memory", "1M", "--threads", 4)
    assert read(output)["x"].equals(read("want.arrow")["x"])


@on_gpus
@pytest.mark.parametrize(
    "steps",
    [
        "window --size 40 --step 4",
        "reverse then window --size 40 --step 4 then reverse",
        "pad --to 600 then pack --to 700 --positions-as at",
        "pad --to 600 then pack --to 2000 --strategy best-fit --positions-as at then reverse -c at",
    ],
)
def test_new_rows_come_in_pieces_that_fit(cli, short_of_memory, steps):
    pq.write_table(tokens(1200), "in.parquet")
    run_in_process(*steps.split(), "in.parquet", "-o", "want.arrow", "--device", "cpu")
    cli(*steps.split(), "in.parquet", "-o", "out.arrow", "--device-memory", "1M", "--threads", 4)
    assert read("out.arrow").equals(read("want.arrow"))


@on_gpus
def test_a_window_that_does_not_fit_says_so(cli, short_of_memory):
    np.save("in.npy", np.zeros((1, 300_000), np.int32))
    message = cli("window", "--size", 200_000, "in.npy", "-o", "out.arrow", "--device-memory", "1M", status=1).stderr
    assert "even one row does not fit" in message and "Lower --size" in message


@on_gpus
def test_rows_that_fit_only_one_at_a_time(cli, short_of_memory):
    np.save("in.npy", np.arange(16, dtype=np.int32)[:, None])
    cli("pad", "--to", 150_000, "in.npy", "-o", "out.npy", "--device-memory", "1M", "--threads", 4, "--chunk-rows", 1)
    assert np.load("out.npy").sum(axis=1).tolist() == list(range(16))


@on_gpus
def test_rows_that_wait_for_their_row_group_leave_room_for_a_long_one(cli, short_of_memory):
    rows = [list(range(1000))] * 200 + [list(range(100_000))]
    pq.write_table(pa.table({"x": pa.array(rows, pa.list_(pa.int32()))}), "in.parquet")
    cli("reverse", "in.parquet", "-o", "out.parquet", "--device-memory", "1M", "--threads", 4, "--chunk-rows", 10)
    assert read("out.parquet")["x"].to_pylist() == [row[::-1] for row in rows]


@on_gpus
@pytest.mark.parametrize("steps", ["pad --to 150000", "pad --to 80000 then window --size 80000"])
def test_a_long_result_leaves_room_for_the_next(cli, short_of_memory, steps):
    np.save("in.npy", np.arange(8, dtype=np.int32)[:, None])
    cli(*steps.split(), "in.npy", "-o", "out.parquet", "--device-memory", "1M", "--threads", 4, "--chunk-rows", 1)
    assert [sum(row) for row in read("out.parquet").column(0).to_pylist()] == list(range(8))


@pytest.mark.gpu
def test_a_run_s_limit_leaves_the_caller_s_arrays_alone():
    import cupy

    chain, rows = Chain.parse("pad --to 1000000"), Ragged(cupy.ones(2, np.int32), [1, 1])
    before = chain(rows)
    np.save("in.npy", np.arange(6).reshape(2, 3))
    Chain.parse("reverse").run("in.npy", "out.npy", device="cuda", device_memory="1M")
    assert np.load("out.npy").tolist() == [[2, 1, 0], [5, 4, 3]]
    assert before.dense().shape == chain(rows).dense().shape == (2, 1_000_000)


@on_gpus
def test_one_row_that_does_not_fit_says_so(cli, short_of_memory):
    pq.write_table(pa.table({"x": [[1], [2], [3] * 300_000, [4]]}), "in.parquet")
    message = cli("reverse", "in.parquet", "-o", "out.parquet", "--device-memory", "1M", status=1).stderr
    assert "in.parquet, row 2: even one row does not fit" in message and "--device-memory" in message
    assert os.listdir() == ["in.parquet"]


@on_gpus
@pytest.mark.parametrize(
    "steps",
    [
        "reverse",
        "window --size 200000",
        "pack --to 300000 --positions-as at",
        "pack --to 400000 --strategy best-fit --positions-as at",
    ],
)
def test_with_auto_the_cpu_takes_a_row_that_does_not_fit(host_cli, short_of_memory, monkeypatch, steps):
    gpu = choose.start_gpu("cuda", 1 << 20)
    gpu.result()
    monkeypatch.setattr(choose, "start_gpu", lambda *_, **__: gpu)
    monkeypatch.setattr(choose, "has_driver", lambda: True)
    monkeypatch.setattr(forecast.Forecast, "advance", lambda *_: True)
    monkeypatch.setattr(offload, "SMALLEST_BATCH", 0)
    monkeypatch.setattr(retry, "RETRY_PAUSES", (0,))
    pq.write_table(pa.table({"x": ragged([500] * 20 + [300_000, 7])}), "in.parquet", row_group_size=5)
    words = ["reverse", "then", *steps.split(), "in.parquet", "--threads", 2, "--device-memory", "1M", "-o"]
    host_cli(*words, "out.parquet", "--report", "report.json")
    host_cli(*words, "want.parquet", "--device", "cpu")
    assert read("out.parquet").equals(read("want.parquet")) and report()["device"] == gpu.result().name


@on_gpus
@pytest.mark.parametrize(("memory", "device_memory"), [("1G", "150K"), ("700K", "60K"), ("700K", "300K")])
@pytest.mark.parametrize("steps", ["shuffle", "group --by user --order-by time"])
def test_rows_are_ordered_on_the_host_instead(cli, short_of_memory, monkeypatch, steps, device_memory, memory):
    monkeypatch.setattr("seqtool.stages.partitioning.MIN_BATCH_BYTES", 100 << 10)
    user, time = np.random.default_rng(0).integers(0, 15, (2, 3000))
    pq.write_table(pa.table({"user": user, "time": time, "x": ragged(np.arange(3000) % 9)}), "in.parquet")
    words = ["set", "user=user + 1", "then", "reverse", "-c", "x", "then", *steps.split(), "in.parquet", "-o"]
    run_in_process(*words, "want.arrow", "--device", "cpu")
    cli(*words, "out.arrow", "--device-memory", device_memory, "--memory", memory, "--chunk-rows", 750)
    assert read("out.arrow").equals(read("want.arrow"))
