"""A read-write lock, with which work that ran out of memory tries again with nothing running beside it."""

import contextlib
import threading
from collections.abc import Iterator


class ReadWriteLock:
    def __init__(self) -> None:
        self._door = threading.Lock()
        self._changed = threading.Condition()
        self._sharing = 0

    @contextlib.contextmanager
    def shared(self) -> Iterator[None]:
        with self._door, self._changed:
            self._sharing += 1
        try:
            yield
        finally:
            with self._changed:
                self._sharing -= 1
                self._changed.notify_all()

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._door:
            with self._changed:
                self._changed.wait_for(lambda: not self._sharing)
            yield
