"""Every kind of kernel compiles with the NVRTC that is installed. That needs no GPU."""

import importlib.util
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqtool import Chain
from seqtool.compute import gradients
from seqtool.devices import choose, nvcomp, nvrtc, offload
from seqtool.verbs import VERBS, verb_class
from tests.compute.test_large import CHAINS, large_table
from tests.formats.parquet.stand_in import StandIn

WANTED = os.environ.get("SEQTOOL_TEST_NVRTC")
pytestmark = [
    pytest.mark.skipif(not WANTED and not importlib.util.find_spec("cupy"), reason="CuPy is not installed"),
    pytest.mark.skipif(not WANTED and not shutil.which("g++"), reason="the emulator needs g++"),
    pytest.mark.filterwarnings("ignore:.*equal lengths"),
]


@pytest.fixture
def compiled(monkeypatch):
    """The binaries of the kernels that a test's chains launch in the emulator, for an old card and a new one."""
    from concurrent.futures import Future

    from tests.emulator import EmulatedGpu

    binaries, gpu, started = [], EmulatedGpu(), Future()
    load = gpu.load

    def compile_too(source):
        binaries.append(nvrtc.compiled(source, (75, 90)[len(binaries) % 2]))
        return load(source)

    gpu.load = compile_too
    started.set_result(gpu)
    monkeypatch.setattr(choose, "start_gpu", lambda *_, **__: started)
    assert not WANTED or nvrtc.version()[0] == int(WANTED)
    return binaries


def test_the_kernels_of_every_example(compiled):
    for example in (example for verb in VERBS for example in verb_class(verb).examples):
        Chain.parse(example.step)(pa.table(example.before), device="cuda")
    assert len(compiled) > len(VERBS)
    assert all(binary.startswith(b"\x7fELF") for binary in compiled)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_narrow_and_wide_cells(compiled, dtype):
    for steps in CHAINS:
        Chain.parse(steps if steps.startswith("filter") else f"-c x {steps}")(
            large_table("short", dtype)[:50], device="cuda"
        )
    assert len(compiled) > len(CHAINS)
    assert all(binary.startswith(b"\x7fELF") for binary in compiled)


def test_parquet_kernels(compiled, tmp_path, monkeypatch):
    monkeypatch.setattr(offload, "SMALLEST_BATCH", 0)
    monkeypatch.setattr(type(gpu := choose.start_gpu().result()), "codecs", nvcomp.Nvcomp(gpu, StandIn()))
    kinds = (pa.int8(), pa.uint16(), pa.int32(), pa.int64(), pa.float32())
    table = pa.table({str(kind): pa.array([[1, None, 2] * 99], pa.list_(kind)) for kind in kinds})
    pq.write_table(table, tmp_path / "in.parquet", data_page_version="1.0")
    Chain.parse("convert").run(tmp_path / "in.parquet", tmp_path / "out.parquet", device="cuda")
    assert len(compiled) > 4 * len(kinds)
    assert all(binary.startswith(b"\x7fELF") for binary in compiled)


@pytest.mark.parametrize("element", [pa.float16(), pa.float64(), pa.int64(), pa.list_(pa.float32(), 2)])
def test_mathematical_functions_and_folds(compiled, element):
    cell = [1, None] if pa.types.is_nested(element) else 1
    table = pa.table({"x": pa.array([[cell] * 2000], pa.list_(element))})
    angles = "sin(x) + cos(x) + tan(x) + arctan2(x, x) + hypot(x, x)"
    others = "exp(x) + log1p(x) + log10(x) + tanh(x) + sqrt(x) + x ** x + round(x) + minimum(floor(x), ceil(x))"
    Chain.parse(f"set 'y={angles} + {others} + cumsum(x) + ffill(x) + std(x) + mean(x) + argmax(x)'")(
        table, device="cuda"
    )
    assert len(compiled) > 10
    assert all(binary.startswith(b"\x7fELF") for binary in compiled)


def test_the_kernels_of_gradients(compiled):
    gpu = choose.start_gpu().result()
    for dtype in ("u2", "f2", "f4", "f8"):
        values, offsets = gpu.zeros((3, 2), dtype), gpu.put(np.array([0, 3]))
        (moved,) = gradients.trace(gpu, [values], 2, lambda numbers: numbers)
        for linear in (moved, gradients.row_sums(gpu, offsets, values, averages=True)):
            linear.backward(gpu, values, gpu.empty(6, dtype))
    assert len(compiled) > 14
    assert all(binary.startswith(b"\x7fELF") for binary in compiled)
