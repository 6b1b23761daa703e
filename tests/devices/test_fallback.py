"""--device auto takes the CPU where the GPU cannot do the job."""

import numpy as np
import pytest

from seqtool import Chain, RunError
from seqtool.devices import cache, choose, forecast, nvrtc
from seqtool.devices.cpu import HOST
from seqtool.devices.gpu import Gpu


class Card(Gpu):
    """A GPU whose kernels the CPU runs."""

    name, description = "cuda:0", "a card"
    empty, zeros, put, get, address = HOST.empty, HOST.zeros, HOST.put, HOST.get, HOST.address

    def load(self, source):
        raise NotImplementedError

    def for_each(self, functor, count, *arguments):
        HOST.for_each(functor, count, *arguments)


def failing(error):
    def fail(*_):
        raise error

    return fail


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a job that repays a GPU, checks its result, and returns the device that did it."""
    start_gpu = choose.start_gpu

    def started(*arguments, **keywords):
        (future := start_gpu(*arguments, **keywords)).exception()
        return future

    monkeypatch.setattr(forecast.Forecast, "advance", lambda *_: True)
    monkeypatch.setattr(choose, "start_gpu", started)
    monkeypatch.setattr(choose, "has_driver", lambda: True)
    np.save(tmp_path / "in.npy", np.arange(6).reshape(2, 3))

    def run(**options):
        report = Chain.parse("reverse").run(tmp_path / "in.npy", tmp_path / "out.npy", **options)
        assert np.load(tmp_path / "out.npy").tolist() == [[2, 1, 0], [5, 4, 3]]
        return report.device

    return run


FAULTS = {
    "too old for NVRTC": {"for_each": failing(RunError("NVRTC 13 no longer supports this GPU"))},
    "a kernel does not load": {"for_each": failing(RuntimeError("CUDA_ERROR_UNSUPPORTED_PTX_VERSION"))},
    "too old for some kernels": {"capability": 61},
    "nearly full": {"free_memory": lambda: 50 << 20},
    "wrong results": {"get": np.zeros_like},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_card_that_opens_but_cannot_work(run, monkeypatch, fault):
    card = Card()
    monkeypatch.setattr(choose, "open_gpu", lambda _: card)
    assert choose.start_gpu("cuda", None, fallback=HOST).result() is card
    vars(card).update(FAULTS[fault])
    assert run() == "cpu"


@pytest.mark.parametrize("error", [MemoryError("OUT_OF_MEMORY"), RunError("cudaErrorDevicesUnavailable")])
def test_a_card_that_is_full_or_busy(run, monkeypatch, error):
    monkeypatch.setattr(choose, "open_gpu", failing(error))
    assert run() == "cpu"
    with pytest.raises(RunError, match=r"(?s)no GPU can be used.*--device cpu"):
        run(device="cuda")


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "CUDA_HOME"])
def test_a_compiler_that_only_a_shell_finds_is_not_counted_on(tmp_path, monkeypatch, variable):
    (tmp_path / "packages").mkdir()
    monkeypatch.setattr(cache, "cache_folder", lambda: str(tmp_path))
    monkeypatch.setattr(nvrtc, "_cupy_file", lambda: str(tmp_path / "packages/cupy/__init__.py"))
    in_a_new_process = nvrtc.version.__wrapped__
    monkeypatch.setenv(variable, "/opt/cuda")
    for loaded_version in (lambda: (13, 1), failing(RunError("NVRTC does not load"))):
        monkeypatch.setattr(nvrtc, "loaded_version", loaded_version)
        assert in_a_new_process() == (13, 1)
    monkeypatch.delenv(variable)
    with pytest.raises(RunError, match="does not load"):
        in_a_new_process()


@pytest.mark.gpu
def test_a_real_card_is_taken(run):
    assert run() == "cuda:0"


@pytest.mark.gpu
@pytest.mark.parametrize("compiled", [failing(RunError("a GPU kernel does not compile")), lambda *_: b"no binary\0"])
def test_a_real_card_without_kernels_is_not(run, monkeypatch, compiled):
    from seqtool.devices.cuda import Cuda

    monkeypatch.setattr(choose, "open_gpu", Cuda)
    monkeypatch.setattr(nvrtc, "compiled", compiled)
    assert run() == "cpu"
