"""An emulated GPU in the place of the caller's: PyTorch's tensors on the CPU count as lying on it."""

import contextlib
import types

import numpy as np

from seqtool.api.frameworks import Place
from seqtool.api.loader import reading
from seqtool.devices import choose
from tests.emulator import DeviceArray


class Event:
    """Is done only once it has been waited for, as on a stream that lags far behind."""

    done = False

    def synchronize(self):
        self.done = True


def put_batches_on_the_emulator(monkeypatch):
    """Let a loader's device="cuda" mean the emulator. Return the GPU, and the events that get recorded."""
    gpu, events = choose.start_gpu("cuda", None).result(), []

    def record():
        events.append(Event())
        return events[-1]

    monkeypatch.setattr(choose, "open_gpu", lambda _: gpu)
    monkeypatch.setattr(Place, "working", lambda *_, **__: contextlib.nullcontext())
    monkeypatch.setattr(reading, "cupy_stream", lambda _: types.SimpleNamespace(record=record))
    return gpu, events


def put_tensors_on_the_emulator(monkeypatch):
    """Call it with the `device` fixture set to the emulator."""
    gpu, take_in, give_out = choose.start_gpu("cuda", None).result(), Place.take_in, Place.give_out

    def taken_in(place, array):
        with monkeypatch.context() as on_host:
            on_host.setattr(gpu, "put", lambda array: array)
            values, element = take_in(place, array)
        if isinstance(values, np.ndarray):
            values = DeviceArray(values, values.ctypes.data, values.shape, values.dtype)
        return values, element

    monkeypatch.setattr(Place, "device", property(lambda _: gpu))
    monkeypatch.setattr(Place, "working", lambda *_, **__: contextlib.nullcontext())
    monkeypatch.setattr(Place, "take_in", taken_in)
    monkeypatch.setattr(Place, "give_out", lambda place, array, element=None: give_out(place, array._data, element))
    return gpu
