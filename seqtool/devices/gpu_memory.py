"""Blocks of a GPU's memory that are used again, since the driver is slow to allocate and waits for all work to free."""

import threading
from collections.abc import Callable, Iterator

from seqtool.devices import driver
from seqtool.runtime.buffers import rounded_up

SMALLEST_BLOCK = 512
# Sizes are rounded up by at most a sixteenth, and a request also takes a block of one of the next few sizes.
SIZE_BITS, SIZES_TRIED = 5, 6
# A thread waits for its stream, rather than ask the driver for more, once it holds back so many freed bytes.
MOST_FREED_BYTES = 128 << 20
# Idle blocks go back to the driver once they pass both this share of the GPU and the most that was ever in use.
IDLE_SHARE = 1 / 8


class _Blocks(dict[int, list[int]]):
    """Addresses by their blocks' size. Finalizers add to it at any moment, so each change is one atomic operation."""

    @property
    def nbytes(self) -> int:
        return sum(size * len(addresses) for size, addresses in self.copy().items())

    def add(self, size: int, address: int) -> None:
        self.setdefault(size, []).append(address)

    def take(self, size: int) -> int | None:
        try:
            return self[size].pop() if self.get(size) else None
        except IndexError:
            return None

    def take_all(self) -> Iterator[tuple[int, int]]:
        for size in self.copy():
            while address := self.take(size):
                yield size, address


class _ThreadState(threading.local):
    is_working = False

    # A finalizer may be a thread's first use of this, when the ending interpreter has cleared the module's names.
    def __init__(self, blocks: type[_Blocks] = _Blocks) -> None:
        # Kernels on this thread's stream may still use these, so until it has waited no other thread gets them.
        self.freed = blocks()


class Block:
    """Gives its memory back to the pool with its last reference."""

    __slots__ = ("_pool", "address", "size")

    def __init__(self, pool: "MemoryPool", address: int, size: int) -> None:
        self._pool, self.address, self.size = pool, address, size

    def __del__(self) -> None:
        pool = self._pool
        (pool.thread.freed if pool.thread.is_working else pool.idle).add(self.size, self.address)


class MemoryPool:
    """One GPU's blocks, for all threads. Each calls it with the GPU's context current."""

    def __init__(self, capacity: int, wait: Callable[[], None]) -> None:
        """`wait` waits for the calling thread's stream, and then calls `share_freed`."""
        self.thread, self.idle = _ThreadState(), _Blocks()
        self.limit: int | None = None  # on the bytes in use, and on those that the driver has given
        self._wait = wait
        self._total, self._most_idle = 0, int(capacity * IDLE_SHARE)
        self._changing = threading.Lock()

    @property
    def used_bytes(self) -> int:
        """The bytes of all arrays, and of what other threads have freed but hold back."""
        return self._total - self.idle.nbytes - self.thread.freed.nbytes

    def allocate(self, nbytes: int) -> Block:
        size = rounded_up(max(nbytes, SMALLEST_BLOCK), SIZE_BITS)
        block = self._reuse(size)
        if block is None and self.thread.freed.nbytes >= (MOST_FREED_BYTES if self.limit is None else 1):
            self._wait()
            block = self._reuse(size)
        return block or Block(self, self._from_driver(size), size)

    def share_freed(self) -> None:
        freed, self.thread.freed = self.thread.freed, _Blocks()
        for size, address in freed.take_all():
            self.idle.add(size, address)

    def release_idle(self) -> None:
        for size, address in self.idle.take_all():
            driver.call("cuMemFree_v2", address)
            with self._changing:
                self._total -= size

    def _reuse(self, size: int) -> Block | None:
        freed, idle = self.thread.freed, self.idle
        for _ in range(SIZES_TRIED):
            if address := freed.take(size) or idle.take(size):
                if self.limit is not None and self.used_bytes > self.limit:
                    self._wait()
                    idle.add(size, address)
                    return None
                return Block(self, address, size)
            size = rounded_up(size + 1, SIZE_BITS)
        return None

    def _from_driver(self, size: int) -> int:
        with self._changing:
            idle = self.idle.nbytes
            used = self._total - idle + size
            if self.limit is not None and used > self.limit:
                raise MemoryError(f"{size:,} more bytes would exceed --device-memory")
            self._total, self._most_idle = self._total + size, max(self._most_idle, used)
        try:
            if idle > (self._most_idle if self.limit is None else self.limit - used):
                self.release_idle()
            try:
                return driver.ask("cuMemAlloc_v2", size)
            except MemoryError:
                self._wait()
                self.release_idle()
                return driver.ask("cuMemAlloc_v2", size)
        except BaseException:
            with self._changing:
                self._total -= size
            raise
