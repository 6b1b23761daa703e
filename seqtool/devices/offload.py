"""What readers and writers need to hand their work to a GPU."""

from concurrent.futures import Future
from typing import NamedTuple

from seqtool.devices.base import Device
from seqtool.devices.gpu import Gpu

# Decoded bytes at once. nvCOMP gives a page to one warp, so it takes many pages to occupy a card.
BATCH_BYTES = 128 << 20
# The CPU is done with less before a GPU has made its round trips.
SMALLEST_BATCH = 1 << 20
# At their peak, reading, the chain and writing together hold about this many batches for each item in flight.
DEVICE_BATCHES_PER_ITEM = 6


class Offload(NamedTuple):
    started: Future[Device]
    batch_bytes: int
    trusts_input: bool

    def gpu(self) -> Gpu | None:
        """Waits for it to start. None where `auto` fell back to the CPU."""
        device = self.started.result()
        return device if isinstance(device, Gpu) else None

    def is_worth(self, nbytes: int) -> bool:
        return nbytes >= SMALLEST_BATCH


def batch_bytes(share: int, device_memory: int | None, in_flight: int) -> int:
    """Batches count against the host's budget too, since the CPU takes over those that a GPU has no room for."""
    on_device = BATCH_BYTES if device_memory is None else device_memory // (in_flight * DEVICE_BATCHES_PER_ITEM)
    return max(1, min(BATCH_BYTES, share // in_flight, on_device))
