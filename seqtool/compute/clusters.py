"""Joins rows with similar MinHash signatures into clusters. What does not fit in memory is in temporary files."""

from collections.abc import Iterable

import numpy as np

from seqtool._native import WINDOW_WORDS
from seqtool.compute.scratch_file import NO_FILE, ScratchFile
from seqtool.data.column import HostArray, offsets_of
from seqtool.devices.base import Argument
from seqtool.devices.cpu import HOST
from seqtool.runtime.budget import Reservation


class Signatures:
    """All rows' signatures: in memory until the reservation is refused, and from then on in a file."""

    def __init__(self, reservation: Reservation, spill_dir: str | None) -> None:
        self.rows = 0
        self.file: ScratchFile | None = None
        self._reservation, self._spill_dir = reservation, spill_dir
        self._blocks: list[HostArray] = []

    def append(self, block: HostArray) -> None:
        self.rows += len(block)
        if self.file is None and self._reservation.try_grow(block.nbytes):
            self._blocks.append(block)
            return
        self.file = self.file or ScratchFile(self._spill_dir)
        self.file.append([block.reshape(-1).view(np.uint8)])

    def words(self) -> tuple[Argument, ...]:
        """Return the fields of the kernels' Signatures."""
        first_rows = offsets_of(np.array([len(block) for block in self._blocks], np.int64))
        addresses = np.array([HOST.address(block) for block in self._blocks], np.uint64)
        return len(self._blocks), first_rows, addresses, *(NO_FILE if self.file is None else self.file.words)


class BucketCounts:
    """Tells the rows that are surely alone in their bucket of one band from the candidates."""

    def __init__(self, keys: Iterable[HostArray], nbytes: int) -> None:
        self._words = np.zeros(max(1, nbytes // 8), np.uint64)
        for part in keys:
            HOST.call("CountBandKeys", self._words, len(self._words), len(part), part)

    def list_candidates(self, keys: HostArray, first_row: int, entries: HostArray) -> int:
        """Write each candidate's key and row to `entries`, which has room for all rows. Return their number."""
        listed = np.zeros(1, np.int64)
        HOST.call("ListCandidates", self._words, len(self._words), len(keys), keys, first_row, entries, listed)
        return int(listed[0])


def sort_candidates(entries: HostArray) -> None:
    HOST.call("SortCandidates", len(entries), entries)


class Clusters:
    """A union-find forest over rows. Threads may join different bands at once if it `is_in_memory`."""

    ROW_BYTES = 8

    def __init__(self, rows: int, is_in_memory: bool, spill_dir: str | None) -> None:
        self._file = None if is_in_memory else ScratchFile(spill_dir)
        self._words = (np.zeros(rows, np.int64), *NO_FILE) if self._file is None else (None, *self._file.words)

    def join_band(self, parts: Iterable[HostArray], signatures: Signatures, most_differences: int) -> None:
        """Join the similar rows among a band's candidates, which come sorted by key and row."""
        window, stored = np.zeros(WINDOW_WORDS, np.uint64), signatures.words()
        for entries in parts:
            HOST.call("JoinCandidates", len(entries), entries, window, most_differences, *stored, *self._words)
            _check(signatures.file, self._file)

    def first_rows(self, start: int, stop: int) -> HostArray:
        """Return the first row of the cluster of each of the rows [start, stop)."""
        roots = np.empty(stop - start, np.int64)
        HOST.call("FindRoots", *self._words, start, len(roots), roots)
        _check(self._file)
        return roots


def _check(*files: ScratchFile | None) -> None:
    for file in filter(None, files):
        file.check()
