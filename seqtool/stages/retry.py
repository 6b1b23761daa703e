"""What a step does when its work does not fit in the device's memory."""

import time
from collections.abc import Callable
from typing import TypeVar

from seqtool.devices.base import Device
from seqtool.runtime.read_write_lock import ReadWriteLock

Result = TypeVar("Result")

# Seconds before work that cannot shrink is tried again, alone. Meanwhile readers and writers finish what they hold.
RETRY_PAUSES = (0, 0.05, 0.5)
# All jobs of a process share the memory.
_lock = ReadWriteLock()


class MemoryRetry:
    """Once it `is_short`, results should leave the GPU: waiting there, they take the room of the rows before them."""

    def __init__(self) -> None:
        self.is_short = False

    def attempt(self, device: Device, context: Callable[[], Result], can_shrink: bool) -> Result | None:
        """None asks for the work in halves. What cannot shrink raises MemoryError, after more tries."""
        pauses, turn = iter(RETRY_PAUSES), _lock.shared
        while True:
            try:
                with turn(), device.working():
                    return context()
            except MemoryError:
                self.is_short = True
                if can_shrink:
                    return None
                if (pause := next(pauses, None)) is None:
                    raise
            time.sleep(pause)
            turn = _lock.exclusive
