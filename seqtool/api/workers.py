"""Shares a stream of batches among the workers of a PyTorch DataLoader.

A dataset may have divided the work itself, by rank or by files, and to divide it again would lose rows. One worker
cannot see that. So each writes its requests to a shared log, and they split the batches only if all ask for the same.
"""

import contextlib
import functools
import hashlib
import os
import sys
import time
import traceback
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from seqtool.engine.warning import warn
from seqtool.errors import UsageError

# How long a worker waits for another that may still be starting, or may have been given no files.
PATIENCE_SECONDS = 20.0
POLL_SECONDS = 0.005
HINT = (
    "Give batches split_workers=True if all workers ask for the same batches, and each should yield a part of them, "
    "or split_workers=False if the dataset divides the work itself."
)


class Turn(NamedTuple):
    """A process yields every `step`-th batch, from the `first`."""

    first: int = 0
    step: int = 1

    def takes(self, batch: int) -> bool:
        return batch % self.step == self.first


def worker_info() -> Any:
    data = sys.modules.get("torch.utils.data")
    return None if data is None else data.get_worker_info()


def worker_turn(request: tuple[object, ...], salt: str, split: bool | None) -> Turn:
    """Return which batches this process yields. `request` has the verbs, the paths and whatever else decides them."""
    worker = worker_info()
    if worker is None or worker.num_workers == 1:
        return Turn()
    if split is None:
        # Any other dataset's workers are each asked for different items.
        is_iterable = isinstance(worker.dataset, sys.modules["torch.utils.data"].IterableDataset)
        verbs, paths, *rest = request
        # The same files in another order are no worker's own files, and yet give other batches.
        asked, details = _digest((verbs, sorted(cast(Sequence[str], paths)), rest)), _digest((salt, paths))
        split = is_iterable and _team(worker.id, worker.num_workers).splits(asked, details)
    return Turn(worker.id, worker.num_workers) if split else Turn()


class Team:
    """One worker's view of its DataLoader's log, whose lines are `WORKER CALL REQUEST SALT`, or `timeout`.

    Appends are atomic, so all workers read the lines in one order and come to one verdict.
    """

    def __init__(self, path: str, worker: int, size: int) -> None:
        self._path, self._worker, self._size = path, worker, size
        self._log = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        self._bytes_read = 0
        self._calls = 0
        self._first_requests: list[str] = []
        self._asked_in_call: dict[str, list[str]] = {}
        self._has_strayed = False
        self._verdict: bool | None = None

    def splits(self, request: str, salt: str) -> bool:
        """Whether the workers share this call's batches. The first call decides for all later ones."""
        if self._verdict is False:
            return False
        is_first = self._verdict is None
        self._write(f"{self._worker} {self._calls} {request} {salt}")
        self._calls += 1
        self._read()
        if is_first:
            self._await_verdict()
        if self._verdict and self._has_strayed:
            ways = "their seed, the order of their files or a later call"
            cause = f"the DataLoader's workers began with the same rows, but differ in {ways}"
            raise UsageError(cause, hint=HINT)
        if is_first and self._verdict and _caller_knows_its_worker():
            warn([f"each worker gets only its part of the batches, so the dataset must not skip any itself. {HINT}"])
        return bool(self._verdict)

    def remove_log(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)

    def _await_verdict(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._verdict is None:
            if time.monotonic() > deadline:
                self._write("timeout")
                warn([f"not every worker called batches within {PATIENCE_SECONDS:g} s, so none are split. {HINT}"])
            time.sleep(POLL_SECONDS)
            self._read()
        if len(self._first_requests) == self._size:
            # All have it open.
            self.remove_log()
            if not self._verdict and len(set(self._first_requests)) == 1:
                raise UsageError("this worker started too late to share the batches with the others", hint=HINT)

    def _write(self, line: str) -> None:
        os.write(self._log, f"{line}\n".encode())

    def _read(self) -> None:
        news = os.pread(self._log, os.fstat(self._log).st_size - self._bytes_read, self._bytes_read)
        whole_lines = news[: news.rfind(b"\n") + 1]
        self._bytes_read += len(whole_lines)
        for line in whole_lines.decode().splitlines():
            if line != "timeout":
                _, call, *asked = line.split()
                self._has_strayed |= self._asked_in_call.setdefault(call, asked) != asked
                if call == "0":
                    self._first_requests.append(asked[0])
            if self._verdict is None:
                if line == "timeout" or len(set(self._first_requests)) > 1:
                    self._verdict = False
                elif len(self._first_requests) == self._size:
                    self._verdict = True


@functools.cache
def _team(worker: int, size: int) -> Team:
    import multiprocessing.util
    import tempfile

    # A DataLoader makes its workers one after another, and a process's identity ends in its number among its siblings.
    process: Any = multiprocessing.current_process()
    parent: Any = multiprocessing.parent_process()
    loader = _digest((bytes(process.authkey), parent.pid, process._identity[-1] - worker))
    team = Team(os.path.join(tempfile.gettempdir(), f"seqtool-workers-{loader}"), worker, size)
    # A forked worker runs no atexit handlers.
    multiprocessing.util.Finalize(None, team.remove_log, exitpriority=0)
    return team


def _caller_knows_its_worker() -> bool:
    """Whether the dataset's code asks which worker it is, as it does to keep every Nth batch."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith("torch.utils.data._utils"):
            break
        if not module.startswith("seqtool.") and "get_worker_info" in frame.f_code.co_names:
            return True
    return False


def _digest(value: object) -> str:
    # A step's option may be an array, which NumPy would abbreviate.
    with np.printoptions(threshold=sys.maxsize):
        text = repr(value)
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]
