"""Moves work that holds the GIL into processes of its own, once threads have waited for each other long enough."""

import contextlib
import gc
import os
import pickle
import select
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from seqtool.runtime import allocator

Result = TypeVar("Result")

# About what a process takes to start. Waiting as long first keeps short jobs from paying for it.
PATIENCE_SECONDS = 1.0
IDLE_SECONDS = 20


class Processes:
    """Runs each call on the caller's thread, or in a process while the caller waits. Only the time differs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Process] = []
        self._started = self._running_here = 0
        self._crowded_seconds = 0.0

    def expect_much_work(self) -> None:
        """Skip the wait for threads to crowd."""
        self._crowded_seconds = PATIENCE_SECONDS

    def start(self, most: int, work: Callable[..., Any], *arguments: Any) -> None:
        """Start so many processes ahead of the calls. Each first does this work, whose result is dropped."""
        while True:
            with self._lock:
                if self._started >= most:
                    return
                self._started += 1
            try:
                process = _Process()
                process.begin(work, arguments)
            except OSError:
                with self._lock:
                    self._started -= 1
                return
            with self._lock:
                self._idle.append(process)

    def call(self, useful_threads: int, most: int, work: Callable[..., Result], *arguments: Any) -> Result:
        """Return `work(*arguments)`, with at most so many processes. All of these must be picklable.

        More than `useful_threads` calls at once mostly wait for the GIL.
        """
        if most > useful_threads and self._crowded_seconds >= PATIENCE_SECONDS:
            with contextlib.suppress(_NotDone):
                result: Result = self._call_away(most, work, arguments)
                return result
        with self._lock:
            self._running_here += 1
        start = time.monotonic()
        try:
            return work(*arguments)
        finally:
            with self._lock:
                if self._running_here > useful_threads:
                    self._crowded_seconds += (time.monotonic() - start) / self._running_here
                self._running_here -= 1

    def _call_away(self, most: int, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        with self._lock:
            while self._idle and self._idle[-1].has_ended:
                self._idle.pop().end()
                self._started -= 1
            process = self._idle.pop() if self._idle else None
            if process is None and self._started >= most:
                raise _NotDone
            self._started += process is None
        try:
            process = process or _Process()
            process.begin(work, arguments)
            result = process.result()
        except (OSError, EOFError):
            # It was idle for too long, or the work failed, which it will do again here with its own error.
            if process is not None:
                process.end()
            with self._lock:
                self._started -= 1
                self._crowded_seconds = 0.0
            raise _NotDone from None
        with self._lock:
            self._idle.append(process)
        return result


class _NotDone(Exception):
    pass


class _Process:
    """Serves calls until its socket closes, so it ends with this process, however that ends."""

    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        self._is_busy = False
        # This process finds the same modules, and the child needs no threads for matrices.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment | {"OPENBLAS_NUM_THREADS": "1"},
            )

    @property
    def has_ended(self) -> bool:
        return self._child.poll() is not None

    def begin(self, work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        if self._is_busy:
            self.result()
        _send(self.socket, (work, arguments))
        self._is_busy = True

    def result(self) -> Any:
        self._is_busy = False
        return _receive(self.socket)

    def end(self) -> None:
        self.socket.close()
        self._child.kill()
        self._child.wait()


def _send(channel: socket.socket, value: Any) -> None:
    """Send a value. Its arrays go as they are, so only the system copies them, without the GIL."""
    buffers: list[pickle.PickleBuffer] = []
    parts = [memoryview(pickle.dumps(value, 5, buffer_callback=buffers.append)), *(it.raw() for it in buffers)]
    channel.sendall(struct.pack(f"{len(parts) + 1}q", len(parts), *map(len, parts)))
    for part in parts:
        channel.sendall(part)


def _receive(channel: socket.socket) -> Any:
    def read(size: int) -> Any:
        block, done = np.empty(size, np.uint8), 0
        while done < size:
            count = channel.recv_into(block.data[done:], size - done, socket.MSG_WAITALL)
            if not count:
                raise EOFError
            done += count
        return block

    (count,) = read(8).view(np.int64).tolist()
    pickled, *buffers = map(read, read(8 * count).view(np.int64).tolist())
    return pickle.loads(pickled, buffers=buffers)


def _end_with_parent() -> None:
    """Exit when the socket closes, even in the middle of a long call."""
    watch = select.poll()
    watch.register(0, select.POLLHUP)
    watch.poll()
    os._exit(0)


def _serve() -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    allocator.own_the_process()
    # What the first call loads is kept, so looking through it for garbage would only delay the start.
    gc.disable()
    channel = socket.socket(fileno=0)
    while select.select([channel], [], [], IDLE_SECONDS)[0]:
        work, arguments = _receive(channel)
        _send(channel, work(*arguments))
        if not gc.isenabled():
            gc.freeze()
            gc.enable()


if __name__ == "__main__":
    _serve()
