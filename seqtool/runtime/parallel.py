"""An ordered, bounded, parallel map: the one way in which work overlaps."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Generic, NamedTuple, TypeVar

from seqtool.runtime.budget import Budget

Item = TypeVar("Item")
Result = TypeVar("Result")
Error = TypeVar("Error", bound=Exception)
# A map whose results wait for their consumer gains little from more items, so it leaves the budget to slower ones.
LEFT_FREE_WHEN_AHEAD = 4


class Limits(NamedTuple):
    """Where a map's next item runs, and how much may be in flight with it."""

    executor: Executor
    max_items: int
    max_bytes: int


def ordered_map(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    weigh: Callable[[Item], int],
    budget: Budget,
    limits: Callable[[], Limits],
) -> Generator[Result, None, None]:
    """Yield `work(item)` in order. Each item's bytes are reserved from its start until its result is consumed.

    A thread of its own pulls the items, so a slow source never holds back a finished result. An error, in `work` or
    in `items`, is raised at its place in the order, and only if the consumer gets that far. One item is always
    admitted, whatever it weighs, so a map never waits for another. `work` must not wait for other work on the same
    executor. `limits` is asked for each item, since they change when a GPU joins.
    """
    window: _InFlight[Result] = _InFlight(budget)

    def feed() -> None:
        with closing_source(items) as source:
            try:
                for item in source:
                    if not window.admit(weigh(item), limits(), work, item):
                        break
                    del item
                window.finish(None)
            except BaseException as error:
                window.finish(error)

    # A daemon, because it may be waiting on a pipe that never speaks again.
    threading.Thread(target=feed, name="seqtool-feed", daemon=True).start()
    try:
        while (future := window.oldest()) is not None:
            yield future.result()
            del future
            window.release_oldest()
    finally:
        window.abandon()


def serial_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """Yield what `ordered_map` does, on the consumer's own thread."""
    with closing_source(items) as source:
        yield from map(work, source)


def in_groups(
    items: Iterable[Item], weigh: Callable[[Item], int], most: int | Callable[[], int]
) -> Iterator[list[Item]]:
    """Yield neighbouring items that weigh at most so much together, or single ones, so that a task repays its cost."""
    group: list[Item] = []
    total = 0
    with closing_source(items) as source:
        for item in source:
            weight = weigh(item)
            if group and total + weight > (most() if callable(most) else most):
                yield group
                group, total = [], 0
            group.append(item)
            total += weight
    if group:
        yield group


def until_error(items: Iterable[Item], kind: type[Error], errors: list[Error]) -> Generator[Item, None, None]:
    """Yield the items, and end quietly at an error of this kind, which goes into the list."""
    try:
        yield from items
    except kind as error:
        errors.append(error)


@contextlib.contextmanager
def closing_source(items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """Give an iterator of the items, and close it afterwards if it is a generator."""
    source = iter(items)
    try:
        yield source
    finally:
        if isinstance(source, Generator):
            source.close()


class Throttle:
    """Lets only a few threads work for a short while, so that another gets the GIL and a core."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running = self._most = 0
        self._until = 0.0

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._until

    def limit(self, threads: int, seconds: float) -> None:
        """Replace the limit. With 0 seconds there is none."""
        with self._changed:
            self._most, self._until = threads, time.monotonic() + seconds
            self._changed.notify_all()

    def run(self, work: Callable[[Item], Result], item: Item) -> Result:
        with self._changed:
            while self._running >= self._most and (left := self._until - time.monotonic()) > 0:
                self._changed.wait(left)
            self._running += 1
        try:
            return work(item)
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify()


class _InFlight(Generic[Result]):
    """The items in flight between the feeding thread and the consumer."""

    def __init__(self, budget: Budget) -> None:
        self._reservation = budget.reservation()
        self._flying: deque[tuple[Future[Result], int]] = deque()
        self._changed = threading.Condition()
        self._finished = False
        self._abandoned = False
        self._error: BaseException | None = None

    def admit(self, nbytes: int, limits: Limits, work: Callable[[Item], Result], item: Item) -> bool:
        """Start the work once its bytes are reserved. Return False if the consumer has gone."""
        with self._changed:
            self._changed.wait_for(lambda: self._abandoned or self._reserve(nbytes, limits))
            if self._abandoned:
                return False
            self._flying.append((limits.executor.submit(work, item), nbytes))
            self._changed.notify_all()
            return True

    def _reserve(self, nbytes: int, limits: Limits) -> bool:
        if not self._flying:
            self._reservation.grow(nbytes)
            return True
        if len(self._flying) >= limits.max_items or self._reservation.nbytes + nbytes > limits.max_bytes:
            return False
        is_ahead = self._flying[0][0].done()
        return self._reservation.try_grow(nbytes, LEFT_FREE_WHEN_AHEAD if is_ahead else 1)

    def finish(self, error: BaseException | None) -> None:
        with self._changed:
            self._finished, self._error = True, error
            self._changed.notify_all()

    def oldest(self) -> Future[Result] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._flying or self._finished)
            if self._flying:
                return self._flying[0][0]
        if self._error is not None:
            raise self._error
        return None

    def release_oldest(self) -> None:
        with self._changed:
            _, nbytes = self._flying.popleft()
            self._reservation.shrink(nbytes)
            self._changed.notify_all()

    def abandon(self) -> None:
        with self._changed:
            self._abandoned = True
            for future, _ in self._flying:
                future.cancel()
            self._flying.clear()
            self._reservation.close()
            self._changed.notify_all()
