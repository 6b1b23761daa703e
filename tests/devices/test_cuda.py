"""The GPU's arrays, memory and streams, on a stand-in for the driver."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest

from seqtool import Chain, RunError
from seqtool.devices import choose, driver, gpu_memory, offload
from seqtool.devices.cuda import Cuda
from seqtool.devices.gpu_array import GpuArray
from tests.devices.stand_in import Driver
from tests.devices.test_fallback import failing
from tests.reliability.processes import tokens

MIB = 1 << 20


@pytest.fixture
def stand_in(monkeypatch):
    return Driver(monkeypatch, memory=64 * MIB)


def on_another_thread(gpu, size):
    def address():
        with gpu.working():
            return gpu.empty(size, np.uint8).address

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(address).result()


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it[2:5],
        lambda it: it[-2:],
        lambda it: it[5:2],
        lambda it: it[4:99].reshape(-1),
        lambda it: it.reshape((4, -1))[1:],
        lambda it: it.reshape(3, 2, 4)[1:2],
        lambda it: it[1:].view(np.uint8)[1:],
        lambda it: it.view(np.int64),
        lambda it: it[:0].reshape(0, 7),
    ],
)
def test_an_array_is_cut_and_viewed_as_numpy_s(change):
    array = np.zeros((6, 4), np.int32)
    got, want = change(GpuArray(array, array.ctypes.data, array.shape, array.dtype)), change(array)
    facts = ("shape", "dtype", "ndim", "size", "nbytes")
    assert [getattr(got, fact) for fact in facts] == [getattr(want, fact) for fact in facts]
    assert got.owner is array and (not want.size or got.address == want.ctypes.data)


@pytest.mark.parametrize("change", [lambda it: it.reshape(5, -1), lambda it: it.view(np.int64), np.asarray, list])
def test_an_array_refuses_what_it_cannot_do(change):
    with pytest.raises((ValueError, TypeError)):
        change(GpuArray(None, 0, (4, 3), np.dtype(np.int32)))


def test_another_thread_gets_a_freed_block_only_once_its_kernels_are_done(stand_in):
    gpu = Cuda()
    with gpu.working():
        address = gpu.empty(1000, np.uint8).address
        assert gpu.empty(990, np.uint8).address == address != on_another_thread(gpu, 1000)
        gpu.wait()
        assert on_another_thread(gpu, 1000) == address


def test_idle_blocks_make_room_when_the_gpu_is_full(stand_in):
    gpu = Cuda()
    with gpu.working():
        gpu.empty(20 * MIB, np.uint8)
        kept = gpu.empty(50 * MIB, np.uint8)
        with pytest.raises(MemoryError):
            gpu.empty(20 * MIB, np.uint8)
        assert gpu.spare_memory() == 32 * MIB - kept.nbytes


def test_idle_blocks_of_ever_new_sizes_do_not_pile_up(stand_in, monkeypatch):
    monkeypatch.setattr(gpu_memory, "IDLE_SHARE", 1 / 64)
    gpu = Cuda()
    for size in range(MIB // 8, 2 * MIB, MIB // 8):
        with gpu.working():
            gpu.empty(size, np.uint8)
        assert stand_in.allocated <= 2 * size + MIB


def test_the_limit_holds_for_idle_blocks_too(stand_in):
    gpu, random, held = Cuda(), np.random.default_rng(0), []
    gpu.limit_memory(MIB)
    refusals = 0
    with gpu.working():
        for size in random.integers(1, MIB // 2, 300).tolist():
            del held[: random.integers(0, 3)]
            try:
                held.append(gpu.empty(size, np.uint8))
            except MemoryError:
                refusals += 1
                assert size + sum(array.nbytes for array in held) > MIB * 0.7
            assert stand_in.allocated <= MIB
    assert refusals


@pytest.mark.parametrize("may_fork", [False, True])
def test_pinned_memory_is_given_back(stand_in, may_fork):
    gpu, values = Cuda(may_fork=may_fork), np.arange(100_000)
    with gpu.working():
        copy = gpu.get(gpu.put(values))
    assert np.array_equal(copy, values) and copy.ctypes.data in stand_in.pinned
    del gpu, copy
    gc.collect()
    assert not stand_in.pinned


@pytest.mark.parametrize(
    "values",
    [
        np.arange(5_000_001),
        np.arange(200_000).reshape(-1, 4)[:, ::2],
        np.arange(6).astype("M8[s]").reshape(2, 3),
        np.zeros((0, 3), np.bool_),
        np.array(7),
    ],
)
def test_any_array_goes_up_through_a_few_pinned_buffers(stand_in, values):
    gpu = Cuda()
    with gpu.working():
        copy = gpu.put(values)
        assert sum(map(len, stand_in.pinned.values())) <= 24 * MIB
        back = gpu.get(copy)
    assert back.shape == values.shape and back.dtype == values.dtype and np.array_equal(back, values)


@pytest.mark.parametrize("major", [11, 12])
def test_a_driver_that_is_too_old_is_named(stand_in, major):
    stand_in.version = major * 1000 + 80
    with pytest.raises(RunError, match=f"the driver is for CUDA {major}") as raised:
        Cuda()
    assert ("seqtool[cuda12]" in raised.value.hint) == (major == 12)


def test_a_driver_without_room_for_its_addresses_shows_no_gpu(stand_in, monkeypatch):
    monkeypatch.setattr(choose, "has_driver", lambda: True)
    stand_in.cuInit = failing(MemoryError())
    assert choose.count_gpus() == 0
    with pytest.raises(RunError, match=r"(?s)CUDA does not start.*ulimit -v"):
        choose.start_gpu("cuda:1", None).result()


KEPT_TO_THE_END = """
import os, pytest, seqtool, threading
from seqtool.devices.cuda import Cuda
from tests.devices.stand_in import Driver

def work():
    with (gpu := Cuda()).working():
        os.kept = seqtool, gpu.empty(10, "u1"), gpu.pinned.empty(1 << 20, "u1")

Driver(pytest.MonkeyPatch())
threading.Thread(target=work).start()
"""


def test_memory_that_outlives_the_modules_goes_quietly():
    done = subprocess.run([sys.executable, "-c", KEPT_TO_THE_END], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_run_on_the_driver_alone(stand_in, tmp_path, monkeypatch):
    monkeypatch.setattr(choose, "_gpus", {})
    monkeypatch.setattr(offload, "SMALLEST_BATCH", 0)
    pq.write_table(tokens(300), tmp_path / "in.parquet", row_group_size=100)
    for device in ("cpu", "cuda"):
        Chain.parse("reverse then shuffle").run(tmp_path / "in.parquet", tmp_path / f"{device}.parquet", device=device)
    assert pq.read_table(tmp_path / "cuda.parquet").equals(pq.read_table(tmp_path / "cpu.parquet"))
    assert stand_in.calls["cuModuleLoadData"] > 3
    assert stand_in.calls["cuMemAlloc_v2"] > 10 and stand_in.allocated == 0


@pytest.mark.gpu
@pytest.mark.parametrize("may_fork", [False, True])
@pytest.mark.parametrize("size", [100_000, 5 * MIB])
def test_real_memory_is_pinned_while_it_lives(size, may_fork):
    import cupy

    gpu = Cuda(may_fork=may_fork)
    runtime, values = cupy.cuda.runtime, np.random.default_rng(0).integers(0, 256, size, np.uint8)
    with gpu.working():
        copy = gpu.get(gpu.put(values))
    assert np.array_equal(copy, values)
    address = copy.ctypes.data
    assert runtime.pointerGetAttributes(address).type == runtime.memoryTypeHost
    del gpu, copy
    gc.collect()
    assert runtime.pointerGetAttributes(address).type == runtime.memoryTypeUnregistered


@pytest.mark.gpu
def test_a_real_failure_is_named():
    with pytest.raises(RunError, match="cuDeviceGet gave CUDA_ERROR_INVALID_DEVICE"):
        driver.ask("cuDeviceGet", driver.gpu_count())


@pytest.mark.gpu
def test_a_run_whose_kernels_are_compiled_imports_no_cupy(tmp_path):
    np.save(tmp_path / "in.npy", np.arange(6).reshape(2, 3))
    program = "import sys, seqtool; seqtool.Chain.parse('reverse').run('in.npy', 'out.npy', device='cuda'); "
    program += "print('cupy' in sys.modules)"
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "False\n" and np.load(tmp_path / "out.npy").tolist() == [[2, 1, 0], [5, 4, 3]]
