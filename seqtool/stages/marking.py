"""Gives each row values that depend on other rows, and keeps the rows' order, as SQL's window functions do."""

import itertools
from abc import abstractmethod
from collections import deque
from collections.abc import Generator, Iterator
from typing import NamedTuple

from seqtool.data.chunk import Chunk, Origin
from seqtool.errors import DataError
from seqtool.runtime.parallel import closing_source, until_error
from seqtool.stages.base import Run, StreamStage
from seqtool.stages.spill import OriginColumns, SpillStore, Stored, compact, copying_bytes, fetch


class MarkingStage(StreamStage):
    """Works out the marks, its `writes`, from the keys, its `reads`, while the other columns wait.

    Usually a chunk stage before it computes the keys on the device, and one after it uses the marks.
    """

    works_on_device = True
    waits_for_rows = True
    later_passes = 1.0
    # It loses no cells, so the rows that still wait when a later `head` stops it are not its drops.
    counts_as_it_goes = True
    # Whether a row's marks depend on later rows. If not, the rows before a bad one come out before its error does,
    # even where they have waited, so that whether a later `head` meets the error does not depend on the budget.
    looks_ahead = True

    @abstractmethod
    def marks(self, keys: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        """Take host chunks of only `reads`, and yield host chunks of only `writes` for the same rows in order.

        The marks may be cut anyhow, and may come at any time after their rows' keys. They must follow from the keys
        and the run's salt alone, and be found within the memory budget for any number of rows.
        """

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        errors: list[DataError] = []
        if not self.looks_ahead:
            chunks = until_error(chunks, DataError, errors)
        with SpillStore(run) as store:
            queue = _PayloadQueue(store, [name for name in self.needed_after if name not in self.writes])
            all_marks = self.marks(queue.keys_of(chunks, self.reads), run)
            del chunks
            with closing_source(all_marks), closing_source(queue.payloads()) as payloads:
                payload, done = Chunk({}, 0), 0
                for marks in all_marks:
                    used = 0
                    while used < marks.rows:
                        if done == payload.rows:
                            payload, done = next(payloads), 0
                        count = min(marks.rows - used, payload.rows - done)
                        marked = payload.slice(done, done + count).with_columns(marks.slice(used, used + count).columns)
                        yield marked.only(self.needed_after)
                        used, done = used + count, done + count
                assert done == payload.rows, "some rows got no marks"
                assert queue.is_done, "some rows got no marks"
        if errors:
            raise errors.pop()


class _StoredPayload(NamedTuple):
    stored: Stored
    origin: Origin | None  # of consecutive rows. That of others is among the stored columns.

    @property
    def nbytes(self) -> int:
        return self.stored.nbytes


class _PayloadQueue:
    """The rows that wait for their marks: as they came while the marks keep up, and from then on in a store.

    One thread may take the keys while another takes the payloads.
    """

    def __init__(self, store: SpillStore, names: list[str]) -> None:
        self._store, self._names = store, names
        self._origins = OriginColumns()
        self._waiting: deque[Chunk | _StoredPayload] = deque()
        self._has_all = False

    @property
    def is_done(self) -> bool:
        return self._has_all and not self._waiting

    def keys_of(self, chunks: Iterator[Chunk], keys: list[str]) -> Generator[Chunk, None, None]:
        """Yield each chunk's keys on the host, once its payload is in the queue."""
        run = self._store.run

        def stored(chunk: Chunk) -> tuple[Chunk, _StoredPayload]:
            is_consecutive = chunk.origin.picked is None and not chunk.origin.moved
            payload = chunk.only(self._names) if is_consecutive else self._origins.attach(chunk.only(self._names))
            kept = self._store.keep(compact(payload, run))
            return fetch(chunk.only(keys), run), _StoredPayload(kept, chunk.origin if is_consecutive else None)

        def closing(rest: Iterator[Chunk]) -> Generator[Chunk, None, None]:
            with closing_source(chunks):
                yield from rest

        filled = (chunk for chunk in chunks if chunk.rows)
        for chunk in filled:
            if self._waiting:
                rest = closing(itertools.chain([chunk], filled))
                del chunk
                for key_chunk, payload in run.resources.map(stored, rest, copying_bytes):
                    self._waiting.append(payload)
                    yield key_chunk
                break
            self._waiting.append(chunk.only(self._names))
            yield fetch(chunk.only(keys), run)
        self._has_all = True

    def payloads(self) -> Generator[Chunk, None, None]:
        """Yield the payloads in order. Ask for one only when its keys have been taken."""
        while not self._has_all:
            yield self._load(self._waiting.popleft())
        # Now threads can read ahead what is on disk.
        rest = (self._waiting.popleft() for _ in range(len(self._waiting)))
        yield from self._store.run.resources.map(self._load, rest, lambda payload: payload.nbytes)

    def _load(self, payload: Chunk | _StoredPayload) -> Chunk:
        if isinstance(payload, Chunk):
            return payload
        pool = self._store.run.resources.input_buffers
        chunk = self._store.load(payload.stored, last_use=True, pool=pool)
        return self._origins.detach(chunk) if payload.origin is None else chunk._replace(origin=payload.origin)
