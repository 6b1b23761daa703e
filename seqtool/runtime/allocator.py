"""Settings of the allocators, for a process that is seqtool's own: the command, or a worker that it starts."""

import ctypes
from collections.abc import Callable

TRIM_THRESHOLD, MMAP_THRESHOLD, ARENA_MAX = -1, -3, -8
# Each thread's arena keeps what was freed in it: 16 threads held 250 MiB more than with one arena.
BUDGET_PER_ARENA = 1 << 30
# For Arrow's own pool, once `fit_budget` has replaced it.
_release_unused: Callable[[], None] | None = None
# No program of a user's is around the run, which might fork.
is_own_process = False


def own_the_process() -> None:
    """Declare the process seqtool's own, and make glibc keep freed blocks.

    It would return them after each compressed page. These are the highest values that it reaches by itself.
    """
    global is_own_process
    is_own_process = True
    _set(TRIM_THRESHOLD, 64 << 20)
    _set(MMAP_THRESHOLD, 32 << 20)


def fit_budget(memory: int) -> None:
    """Limit what the allocators keep to suit --memory. Call this before the run's threads start."""
    global _release_unused
    _set(ARENA_MAX, min(1024, max(1, memory // BUDGET_PER_ARENA)))
    if memory < BUDGET_PER_ARENA:
        # Only a block with a mapping of its own is sure to go back to the system.
        _set(MMAP_THRESHOLD, 2 << 20)
        _set(TRIM_THRESHOLD, 16 << 20)
        import pyarrow as pa

        # Its own allocator keeps memory for each thread too: 180 MiB more on 16 threads that write JSON Lines.
        _release_unused = _release_unused or pa.default_memory_pool().release_unused
        pa.set_memory_pool(pa.system_memory_pool())


def release_arrow_memory() -> None:
    """Under a small budget, return what this thread has freed in Arrow's own pool, which Parquet's encoder uses."""
    if _release_unused is not None:
        _release_unused()


def _set(parameter: int, value: int) -> None:
    # musl and macOS have no mallopt.
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt is not None:
        mallopt(parameter, value)
