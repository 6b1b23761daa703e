"""Where a loader stands, in its own process and as the workers of a DataLoader see it."""

import multiprocessing.context
import os
import struct
import tempfile
import weakref
from collections import Counter
from typing import Any

from seqtool.api.workers import Turn, worker_info
from seqtool.errors import UsageError

# The notice board is a file without a name, since persistent workers have only a copy of the loader as it once was. It
# has the epoch, the place to resume at, what has happened since that was loaded, the number of loads, and the step at
# which workers began or -1.
_PLACE, _BEGUN = struct.Struct("<5q"), struct.Struct("<q")
# Then each worker that is done appends a line: `LOADS BASE_SEED WORKERS WORKER`. Those of an abandoned pass may still
# be running, and the first two fields tell them apart.
_DONE_AT = _PLACE.size + _BEGUN.size
_FROM_THE_START = (-1, 0)
# Since a state was loaded: nothing; an epoch was set; workers read to the epoch's end, in a loop or after a mere look.
_LOADED, _EPOCH_SET, _IN_DOUBT = range(3)


class Position:
    """A pass begins at the epoch's first step, or where a loaded state says, until a pass has ended that epoch."""

    def __init__(self) -> None:
        self.epoch = 0
        self.next = (0, 0)  # the epoch and the step after the last batch, of whichever pass that was
        self.loads = 0  # lets a pass see that a state has overtaken it
        self.first_step = 0  # of this process's latest pass
        self._resume = _FROM_THE_START
        self._since_load = _EPOCH_SET
        self._owner: int | None = None
        self._announce()

    def set_epoch(self, epoch: int, steps: int) -> None:
        # Workers read ahead, so a look at one batch can take them to the epoch's end. The loop begins only now.
        if self._since_load == _LOADED:
            self._since_load = _EPOCH_SET
        elif self._owner == os.getpid():
            self._note_workers(steps)
        # A loop over all epochs passes through those before a state that was just loaded.
        if epoch > self._resume[0]:
            self._resume = _FROM_THE_START
        self.epoch = epoch
        self._restart(steps)

    def load(self, epoch: int, step: int, steps: int) -> None:
        self.epoch, self._resume = epoch, (epoch, step)
        self.loads += 1
        self._since_load = _LOADED
        self._restart(steps)

    def saved(self, epoch: int, step: int) -> tuple[int, int]:
        """Return the epoch and the step to save, which are never before those that were loaded."""
        return self._resume if epoch < self._resume[0] else (epoch, step)

    def begin(self, steps: int) -> None:
        """Begin a pass, at `first_step`."""
        if self._owner != os.getpid() and worker_info() is not None:
            if self._owner != getattr(multiprocessing.parent_process(), "pid", None):
                hint = "Call loader.set_epoch in the process that has the DataLoader, before its loop."
                raise UsageError("the loader was made in another process than the DataLoader", hint=hint)
            self.epoch, epoch, step, self._since_load, self.loads = _PLACE.unpack(self._read(0, _PLACE.size))
            self._resume = epoch, step
            self._note_workers(steps)
            self.first_step = self._first(steps)
            self._write(_PLACE.size, _BEGUN.pack(self.first_step))
        else:
            if self._owner == os.getpid():
                self._note_workers(steps)
            self._restart(steps)

    def require_certain(self) -> None:
        """Refuse a pass that could be meant to begin either at the loaded place or at the epoch's start."""
        if self._since_load == _IN_DOUBT and self.epoch <= self._resume[0]:
            cause = (
                f"a DataLoader's workers have read to the end of the resumed epoch {self._resume[0]}. They read ahead, "
                "so the loader cannot know whether that pass was only a look"
            )
            hint = "After a look, call load_state_dict again. After a whole pass, call set_epoch with the next epoch."
            raise UsageError(cause, hint=hint)

    def end(self, epoch: int, turn: Turn) -> None:
        """Note that a pass has reached its epoch's end."""
        if epoch != self._resume[0]:
            return
        if self._owner == os.getpid():
            self._resume = _FROM_THE_START
            self._announce()
        elif (worker := worker_info()) is not None:
            with open(self._board, "ab", buffering=0) as board:
                board.write(f"{self.loads} {worker.seed - worker.id} {turn.step} {turn.first}\n".encode())

    def workers_began_at(self) -> int | None:
        """Return the first step of the latest pass, if workers made it."""
        (step,) = _BEGUN.unpack(self._read(_PLACE.size, _BEGUN.size)) if self._owner == os.getpid() else (-1,)
        return None if step < 0 else int(step)

    def _first(self, steps: int) -> int:
        epoch, step = self._resume
        return steps if self.epoch < epoch else step if self.epoch == epoch else 0

    def _restart(self, steps: int) -> None:
        self.first_step = self._first(steps)
        self.next = self.epoch, self.first_step
        self._announce()

    def _note_workers(self, steps: int) -> None:
        """Take in that all workers of a pass have reached the end of the resumed epoch, if they have."""
        lines = set(self._read(_DONE_AT).split(b"\n")[:-1])
        passes = Counter(tuple(map(int, line.split()[:3])) for line in lines)
        if not any(loads == self.loads and done == workers for (loads, _, workers), done in passes.items()):
            return
        # However many batches were left, `prefetch_factor` may have been as high.
        if self._resume[1] in (0, steps):
            self._resume = _FROM_THE_START
        else:
            self._since_load = _IN_DOUBT

    def _announce(self) -> None:
        if self._owner != os.getpid():
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
            weakref.finalize(self, os.close, descriptor).atexit = False
            self._owner, self._board = os.getpid(), f"/proc/{os.getpid()}/fd/{descriptor}"
        self._write(0, _PLACE.pack(self.epoch, *self._resume, self._since_load, self.loads) + _BEGUN.pack(-1))
        os.truncate(self._board, _DONE_AT)

    def _read(self, start: int, size: int = -1) -> bytes:
        with open(self._board, "rb", buffering=0) as board:
            board.seek(start)
            return board.read(size)

    def _write(self, start: int, data: bytes) -> None:
        with open(self._board, "r+b", buffering=0) as board:
            os.pwrite(board.fileno(), data, start)

    def __getstate__(self) -> dict[str, Any]:
        """Only a copy for a process that is being started, such as a worker, keeps the board."""
        return vars(self) | {"_owner": self._owner if multiprocessing.context.get_spawning_popen() else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._owner is None:
            self._announce()
