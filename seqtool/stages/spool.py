"""Keeps whole columns for a step that needs the end of its input first: in memory up to a budget, then on disk."""

import bisect
import contextlib
import os
from typing import IO

import pyarrow as pa

from seqtool.errors import RunError
from seqtool.runtime.descriptors import scratch_file


class Spool:
    def __init__(self, budget: int) -> None:
        self._room = budget
        self._file: IO[bytes] | None = None

    def keep(self, array: pa.Array) -> "pa.Buffer | tuple[int, int]":
        """A copy, since a slice would hold on to all the memory around it."""
        data = pa.RecordBatch.from_arrays([array], [""]).serialize()
        if data.size <= self._room:
            self._room -= data.size
            return data
        self._file = self._file or scratch_file()
        try:
            start = self._file.tell()
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            hint = "Set TMPDIR to a folder with more room."
            raise RunError(f"cannot keep a temporary copy of the input: {error.strerror}", hint=hint) from error
        return start, data.size

    def fetch(self, kept: "pa.Buffer | tuple[int, int]", kind: pa.DataType) -> pa.Array:
        if isinstance(kept, tuple):
            assert self._file is not None
            data = pa.allocate_buffer(kept[1])
            done = 0
            while done < data.size:
                done += os.preadv(self._file.fileno(), [memoryview(data)[done:]], kept[0] + done)
            kept = data
        return pa.ipc.read_record_batch(kept, pa.schema([("", kind)])).column(0)

    def close(self) -> None:
        if self._file is not None:
            # It would try once more to write what `keep` has reported that it could not.
            with contextlib.suppress(OSError):
                self._file.close()


class Tape:
    """One column in a spool, which can be read from any place."""

    def __init__(self, spool: Spool, kind: pa.DataType) -> None:
        self._spool = spool
        self._kind = kind
        self._pieces: list[pa.Buffer | tuple[int, int]] = []
        self._starts = [0]
        self._last_read: tuple[int, pa.Array] = -1, None

    def __len__(self) -> int:
        return self._starts[-1]

    def append(self, array: pa.Array) -> None:
        if len(array):
            self._pieces.append(self._spool.keep(array))
            self._starts.append(len(self) + len(array))

    def read(self, start: int, most: int) -> pa.Array:
        """From `start`, at least one item, and no further than the end of the piece that it lies in."""
        piece = bisect.bisect_right(self._starts, start) - 1
        if self._last_read[0] != piece:
            self._last_read = piece, self._spool.fetch(self._pieces[piece], self._kind)
        return self._last_read[1].slice(start - self._starts[piece], most)
