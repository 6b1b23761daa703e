import collections

import pytest

from seqtool.devices import choose, nvcomp, offload
from seqtool.formats.parquet import direct, gpu_decode, with_pyarrow, writer
from tests.formats.parquet.stand_in import StandIn


@pytest.fixture
def gpu(device, monkeypatch):
    """The GPU that `device` means, which here takes even the smallest batch. None for the CPU."""
    if device == "cpu":
        return None
    monkeypatch.setattr(offload, "SMALLEST_BATCH", 0)
    gpu = choose.start_gpu("cuda", None).result()
    if gpu.name == "emulated":
        monkeypatch.setattr(type(gpu), "codecs", nvcomp.Nvcomp(gpu, StandIn()))
    assert gpu.codecs is not None, "nvCOMP is part of the CUDA extras"
    return gpu


@pytest.fixture
def calls(monkeypatch):
    """Counts the ways that data takes, since a fallback gives the same values and would hide a broken fast path."""
    counts = collections.Counter()

    def count(owner, name, label):
        original = getattr(owner, name)

        def counted(*arguments):
            counts[label(*arguments) if callable(label) else label] += 1
            return original(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count(direct, "decode_on_cpu", "decode on cpu")
    count(gpu_decode, "decode_on_gpu", "decode on cuda")
    count(with_pyarrow.ArrowReader, "batches", "decode by pyarrow")
    count(writer, "encode_groups", lambda device, *_: f"encode on {'cpu' if device.name == 'cpu' else 'cuda'}")
    count(nvcomp.Nvcomp, "decompress", "decompress by nvcomp")
    count(nvcomp.Nvcomp, "compress", "compress by nvcomp")
    return counts
