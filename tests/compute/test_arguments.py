"""A kernel's arguments are checked against its struct, on the CPU and in the emulator."""

import numpy as np
import pytest

from seqtool.devices.cpu import HOST
from tests.emulator import EmulatedGpu, KernelError


@pytest.fixture(params=["cpu", "emulated"])
def device(request):
    return HOST if request.param == "cpu" else EmulatedGpu()


def test_arguments_in_the_wrong_order_are_refused(device):
    offsets, lengths = device.put(np.array([0, 2, 5])), device.empty(2, np.int32)
    with pytest.raises(TypeError, match="argument 1 of ForEach<RowLengths>"):
        device.for_each("RowLengths", 2, lengths, offsets)
    device.for_each("RowLengths", 2, offsets, lengths)
    assert device.get(lengths).tolist() == [2, 3]


def test_a_number_and_a_pointer_cannot_change_places(device):
    out = device.empty(3, np.int64)
    with pytest.raises(TypeError, match="argument 1 of ForEach<Count>"):
        device.for_each("Count", 3, out, 7)
    with pytest.raises(TypeError, match="argument 2 of ForEach<Count>"):
        device.for_each("Count", 3, device.address(out), 7)


def test_a_missing_argument_is_refused(device):
    with pytest.raises((TypeError, KernelError), match="arguments"):
        device.for_each("Count", 3, 7)
