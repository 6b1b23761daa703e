"""How a shard uses threads, by its size.

A small file is one chunk, which threads of its own would only pass along. A tiny one is nearly all Python, and threads
that run Python side by side spend as long on handing over the interpreter's lock as on the work. So tiny shards take
turns to compute, and overlap only their syncs.
"""

import contextlib
import threading
from collections.abc import Iterator

from seqtool.runtime.resources import Resources

SMALL_BYTES = 1 << 20
TINY_BYTES = 128 << 10
# A tiny file that gives more than this is real work after all.
TURN_BYTES = 1 << 20

_turn = threading.Lock()


class Pace:
    def __init__(self, size: int, is_remote: bool, is_crowded: bool) -> None:
        """`is_crowded` says that there are shards enough to keep every core busy."""
        self._is_small = is_crowded and size <= SMALL_BYTES
        self._is_tiny = is_crowded and size <= TINY_BYTES and not is_remote
        self._turn = contextlib.ExitStack()
        self._made = 0

    @contextlib.contextmanager
    def computing(self, resources: Resources) -> Iterator[None]:
        with resources.on_this_thread() if self._is_small else contextlib.nullcontext(), self._turn:
            if self._is_tiny:
                self._turn.enter_context(_turn)
            yield

    def note_output(self, nbytes: int) -> None:
        self._made += nbytes
        if self._made > TURN_BYTES:
            self._turn.close()
