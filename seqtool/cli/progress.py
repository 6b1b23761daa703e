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


class _Bar(Observer):
    def __init__(self, progress: "Progress") -> None:
        self._progress = progress
        self._task = progress.add_task("", total=None, figures="", visible=False)
        self._total: int | None = None
        self._rows = self._bytes = 0
        self._shards: int | None = None
        self._shards_done = 0
        self._passes = 0  # that steps have begun since the reading did
        self._counting = threading.Lock()
        self._began = self._logged = time.monotonic()

    def begin_pass(self, rows: int | None, is_prepass: bool) -> None:
        self._total, self._passes = rows, 0
        self._restart("first pass" if is_prepass else "", rows)

    def begin_step_pass(self, label: str, rows: int | None) -> Advance:
        """Show this pass in place of the one before, which may still go on."""
        with self._counting:
            self._total, self._shards = rows, None
            self._passes += 1
            self._restart(label, rows)
            if not self._progress.console.is_terminal:
                self._log(label)
            return functools.partial(self._advance, self._passes)

    def begin_shards(self, count: int, label: str) -> None:
        self._shards, self._shards_done, self._total, self._passes = count, 0, None, 0
        self._restart(label, count)
        self._show()

    def _restart(self, label: str, total: int | None) -> None:
        self._rows, self._bytes, self._began = 0, 0, time.monotonic()
        # Rich's `reset` keeps the old total where the new one is None.
        self._progress.remove_task(self._task)
        self._task = self._progress.add_task(label, total=total, figures="")

    def end_shard(self) -> None:
        with self._counting:
            self._shards_done += 1
            self._show()

    def advance(self, rows: int, size: int) -> None:
        self._advance(0, rows, size)

    def _advance(self, number: int, rows: int, size: int) -> None:
        with self._counting:
            if number == self._passes:
                self._rows += rows
                self._bytes += size
                self._show()

    def _show(self) -> None:
        now = time.monotonic()
        total = "" if self._total is None else f" of {self._total:,}"
        figures = f"{self._rows:,}{total} rows, {size_text(self._bytes / max(now - self._began, 1e-3))}/s"
        if self._shards is not None:
            figures = f"{self._shards_done:,} of {self._shards:,} shards, {figures}"
        completed = self._rows if self._shards is None else self._shards_done
        self._progress.update(self._task, completed=completed, figures=figures)
        if not self._progress.console.is_terminal and now - self._logged >= LOG_SECONDS:
            task = self._progress.tasks[0]
            left = "" if task.time_remaining is None else f", {task.time_remaining:.0f} s left"
            self._log(f"{task.description}, {figures}{left}".removeprefix(", "))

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
        TextColumn("{task.description}"),
        BarColumn(),
        TextColumn("{task.fields[figures]}"),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns, console=console, transient=console.is_terminal, redirect_stdout=False, redirect_stderr=False
    ) as progress:
        yield _Bar(progress)
