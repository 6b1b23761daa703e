"""Outputs that are written through, such as a pipe. What is sent cannot be taken back, so the end is sent last."""

import os
import select
import stat
from types import TracebackType
from typing import Any

from seqtool.storage.output_file import OutputFile

# Without these, no format that seqtool reads looks whole. A JSON line needs both: it is whole without its line end.
HELD_BYTES = 2
# A pipe takes a write of this many new bytes whole or not at all, even if the writer is killed.
ATOMIC_BYTES = select.PIPE_BUF - HELD_BYTES


class PipeSink(OutputFile):
    """Writes to a pipe, holding back the last bytes so that a killed run never looks complete.

    They are sent in one piece with the start of the next write.
    """

    def __init__(self, name: str, descriptor: int, earlier: list["PipeSink"]) -> None:
        super().__init__(name, descriptor, is_seekable=False)
        self._status = os.fstat(descriptor)
        # Some shells make their pipes of sockets.
        self.is_pipe = stat.S_ISFIFO(self._status.st_mode) or stat.S_ISSOCK(self._status.st_mode)
        # Sinks that lead to one place, as a report that follows the data down a pipe, share what is held.
        twins = (other for other in earlier if os.path.samestat(other._status, self._status))
        self._held: bytearray = next((twin._held for twin in twins), bytearray())

    def write(self, data: Any) -> int:
        view = memoryview(data)
        if not view.nbytes:
            return 0
        view = view.cast("B")
        if len(view) <= ATOMIC_BYTES:
            parts = [memoryview(self._held + view)]
        else:
            parts = [memoryview(self._held + view[:1]), view[1:]]
        for part in (*parts[:-1], parts[-1][:-HELD_BYTES]):
            self._send(part)
        self._held[:] = parts[-1][-HELD_BYTES:]
        self.size += len(view)
        return len(view)

    def release(self) -> None:
        """Send what is held, after which the reader may take the output for whole."""
        self._send(bytes(self._held))
        self._held.clear()

    def tell(self) -> int:
        return self.size

    def _send(self, data: Any) -> None:
        """Write to the pipe. `size` counts what was given to `write`, whether it is sent or held."""
        size = self.size
        super().write(data)
        self.size = size


class PipeSinks:
    """Ends its pipe sinks when the `with` block ends without an error, and leaves them cut short otherwise."""

    def __init__(self) -> None:
        self._all: list[PipeSink] = []

    def open(self, name: str, descriptor: int) -> PipeSink:
        self._all.append(pipe := PipeSink(name, descriptor, self._all))
        return pipe

    def end(self) -> None:
        for pipe in self._all:
            pipe.release()
            pipe.detach_from_file()

    def __enter__(self) -> "PipeSinks":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if error is None:
                self.end()
        finally:
            for pipe in self._all:
                pipe.detach_from_file()
