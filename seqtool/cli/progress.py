"""A progress bar on standard error."""

import contextlib
import functools
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from seqtool.cli.terminal import say, size_text
from seqtool.engine.runner import Observer
from seqtool.stages.base import Advance

if TYPE_CHECKING:
    from rich.progress import Progress

# A log gets a line this often, in place of a bar.
LOG_SECONDS = 10
# A pass that has stood still for this long gives the bar back to an earlier one that still moves.
IDLE_SECONDS = 1


class _Pass:
    def __init__(self, label: str, total: int | None, shards: int | None = None) -> None:
        self.label, self.total, self.shards = label, total, shards
        self.rows = self.bytes = self.shards_done = 0
        self.began = self.moved = time.monotonic()

    def figures(self) -> str:
        total = "" if self.total is None else f" of {self.total:,}"
        shards = "" if self.shards is None else f"{self.shards_done:,} of {self.shards:,} shards, "
        return f"{shards}{self.rows:,}{total} rows, {size_text(self.bytes / max(self.moved - self.began, 1e-3))}/s"


class _Bar(Observer):
    """Shows one pass at a time. Passes overlap, as one step's output is the next one's input, and the latest counts."""

    def __init__(self, progress: "Progress") -> None:
        self._progress = progress
        self._task = progress.add_task("", total=None, figures="", visible=False)
        self._reading = self._shown = _Pass("", None)
        self._counting = threading.Lock()
        self._logged = time.monotonic()

    def begin_pass(self, rows: int | None, is_prepass: bool) -> None:
        self._reading = self._begin(_Pass("first pass" if is_prepass else "", rows))

    def begin_step_pass(self, label: str, rows: int | None) -> Advance:
        if label and not self._progress.console.is_terminal:
            self._log(label)
        return functools.partial(self._advance, self._begin(_Pass(label, rows)))

    def begin_shards(self, count: int, label: str) -> None:
        self._reading = self._begin(_Pass(label, None, count))
        self.advance(0, 0)

    def end_shard(self) -> None:
        self._advance(self._reading, 0, 0, shards=1)

    def advance(self, rows: int, size: int) -> None:
        self._advance(self._reading, rows, size)

    def _begin(self, own: _Pass) -> _Pass:
        with self._counting:
            self._switch_to(own)
        return own

    def _switch_to(self, own: _Pass) -> None:
        self._shown = own
        # Rich's `reset` keeps the old total where the new one is None.
        self._progress.remove_task(self._task)
        self._task = self._progress.add_task(
            own.label, total=own.total if own.shards is None else own.shards, figures=""
        )

    def _advance(self, own: _Pass, rows: int, size: int, shards: int = 0) -> None:
        with self._counting:
            own.rows, own.bytes, own.shards_done = own.rows + rows, own.bytes + size, own.shards_done + shards
            own.moved = now = time.monotonic()
            if own is not self._shown:
                if own.began < self._shown.began and now - self._shown.moved < IDLE_SECONDS:
                    return
                self._switch_to(own)
            completed = own.rows if own.shards is None else own.shards_done
            self._progress.update(self._task, completed=completed, figures=own.figures())
            if not self._progress.console.is_terminal and now - self._logged >= LOG_SECONDS:
                left = self._progress.tasks[0].time_remaining
                parts = own.label, own.figures(), "" if left is None else f"{left:.0f} s left"
                self._log(", ".join(filter(None, parts)))

    def _log(self, line: str) -> None:
        self._logged = time.monotonic()
        say(line, self._progress.console.file)  # type: ignore[arg-type]


@contextlib.contextmanager
def watching(is_shown: bool) -> Iterator[Observer | None]:
    """Show a progress bar, and give the observer that moves it. Off a terminal its last state stays."""
    if not is_shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[figures]}"),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns, console=console, transient=console.is_terminal, redirect_stdout=False, redirect_stderr=False
    ) as progress:
        yield _Bar(progress)
