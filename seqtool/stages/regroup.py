"""What stages share that make new rows out of aligned columns' cells."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from seqtool.data.chunk import Chunk
from seqtool.data.from_arrow import row_offsets
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST
from seqtool.errors import DataError, RunError
from seqtool.stages.base import Run, StreamStage
from seqtool.stages.tally import Step, Tally, add_tally
from seqtool.stages.work import ALIGNMENT_HINT, Work


class Task(NamedTuple):
    """Makes some of the output, on the host, beside other tasks. `size` bounds the bytes that it takes."""

    make: Callable[[Device], tuple[list[Chunk], Tally]]
    size: int

    @classmethod
    def counting(cls, tally: Tally) -> "Task":
        return cls(lambda _: ([], tally), 0)


class Regroup(StreamStage):
    """It cuts its work by the bytes that come out, which only the rows' lengths can tell."""

    changes_rows = True
    # The option that makes a task smaller.
    size_flag: str

    def __init__(self, step: Step, names: Sequence[str], writes: Mapping[str, ColumnType], by_default: bool) -> None:
        """With `by_default`, the user did not name the columns, so those that nothing needs are left out."""
        super().__init__(step, names, writes)
        self._by_default = by_default

    def narrow(self, needed: list[str]) -> list[str] | None:
        if self._by_default:
            self.reads = [name for name in self.reads if name in needed] or self.reads
        return super().narrow(needed)

    @property
    def moved(self) -> list[str]:
        return [name for name in self.reads if name in self.needed_after]

    @abstractmethod
    def tasks(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Task]: ...

    def check(self, work: Work) -> None:
        if found := work.misalignment({name: row_offsets(work.columns[name]) for name in self.reads}):
            raise work.error(self.step, *found, ALIGNMENT_HINT)

    def require_room(self, size: int, what: str, run: Run) -> int:
        if size > run.resources.memory:
            cause = f"{what} needs at least {size:,} bytes, and the memory budget is {run.resources.memory:,}"
            raise RunError(cause, hint=f"Raise --memory, or lower {self.size_flag}.", step=str(self.step))
        return size

    def stream(self, chunks: Iterator[Chunk], run: Run) -> Iterator[Chunk]:
        tasks = self.tasks((part for chunk in chunks for part in self._checked(chunk)), run)
        results = run.resources.map(lambda task: self._make(task, run.get_device()), tasks, lambda task: task.size)
        del chunks, tasks
        with contextlib.closing(results):
            for made, tally in results:
                add_tally(run.tally, tally)
                yield from made

    def _checked(self, chunk: Chunk) -> Iterator[Chunk]:
        """The rows before a bad one come first, since they may satisfy a `head`."""
        work = Work(chunk, HOST)
        try:
            self.check(work)
        except DataError:
            if work.failed_row:
                yield from self._checked(chunk.slice(0, work.failed_row))
            raise
        yield chunk

    def _make(self, task: Task, device: Device) -> tuple[list[Chunk], Tally]:
        try:
            with device.working():
                return task.make(device)
        except MemoryError as error:
            cause = f"its rows do not fit in the memory of {device.description}"
            hint = f"Lower {self.size_flag} or --chunk-rows, raise --device-memory, or use --device cpu."
            raise RunError(cause, hint=hint, step=str(self.step)) from error
