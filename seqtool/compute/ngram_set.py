"""A set of runs of cells, and which rows contain one."""

from collections.abc import Collection, Iterable

import numpy as np

from seqtool._native import NGRAM_TILE
from seqtool.compute.digest_table import MOST_LOAD
from seqtool.compute.digests import HashableRows
from seqtool.compute.layout import blocks_for, template
from seqtool.compute.row_index import make_row_index
from seqtool.compute.scratch_file import NO_FILE, ScratchFile
from seqtool.data.column import HostArray
from seqtool.devices.base import Argument, Device
from seqtool.devices.cpu import HOST
from seqtool.devices.gpu import Gpu

_SOURCE = '#include "cuda/ngram_set.cuh"\n'


class NgramSet:
    """N-grams, and whole rows of the `short_lengths`.

    First `add_runs` fills its filters. Then it gets the digests: as a `table` in memory, or through `write_table`.
    """

    def __init__(self, ngram: int, short_lengths: Collection[int], filter_bytes: Iterable[int]) -> None:
        """`filter_bytes` are those for the N-grams, and those for the short rows."""
        self.table: HostArray | None = None  # the slots of a DigestTable
        self._file: ScratchFile | None = None
        self._file_slots = 0
        self._suits_gpu: bool | None = None
        self._lengths = ngram, min(short_lengths, default=0)
        self._weights: HostArray = np.empty((ngram, 2), np.uint64)
        HOST.call("PlaceWeights", ngram, self._weights)
        self._has_length: HostArray = np.zeros(ngram + 1, np.uint8)
        self._has_length[[ngram, *short_lengths]] = 1
        self._filters: list[HostArray] = [np.zeros(max(1, nbytes // 8), np.uint64) for nbytes in filter_bytes]

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return sum(words.nbytes for words in self._filters) + (0 if self.table is None else self.table.nbytes)

    def suits(self, device: Device) -> bool:
        """Return whether a device that is `working` can look runs up. A GPU needs the table in its own memory."""
        if not isinstance(device, Gpu):
            return True
        # Asked once, since the copy there takes from the spare memory.
        if self._suits_gpu is None:
            self._suits_gpu = self.table is not None and self.nbytes <= device.spare_memory()
        return self._suits_gpu

    def add_runs(self, rows: HashableRows, first: int, last: int) -> HostArray:
        """Add to the filters the runs that start at cells [first, last), and return their digests. Any thread may."""
        digests, listed = np.empty((last - first, 2), np.uint64), np.zeros(1, np.int64)
        HOST.call("ListRuns", *self._run_arguments(HOST, rows), first, last, digests, listed)
        return digests[: listed[0]]

    def write_table(self, parts: Iterable[HostArray], count: int, spill_dir: str | None) -> None:
        """Lay out the table in a file, from its start to its end, for `count` distinct digests in rising order."""
        self._file, bits = ScratchFile(spill_dir), int(count / MOST_LOAD).bit_length() or 1
        self._file_slots, written = 1 << bits, 0
        for digests in parts:
            # Each goes to its home slot, or else right after the one before it.
            numbers = np.arange(len(digests))
            homes = np.maximum((digests[:, 0] >> 64 - bits).astype(np.int64) - written, 0)
            places = np.maximum.accumulate(homes - numbers) + numbers
            slots = np.zeros((places[-1] + 1, 2), np.uint64)
            slots[places] = digests
            self._file.append([slots.reshape(-1).view(np.uint8)])
            written += len(slots)

    def matches(self, device: Device, rows: HashableRows) -> HostArray:
        """Return on the host whether each row contains a run of the set."""
        matched, cells = device.zeros(rows.rows, np.bool_), len(rows.cells)
        table = (None, self._file_slots) if self.table is None else (device.constant(self.table), len(self.table))
        arguments = (*self._run_arguments(device, rows), device.constant(self._has_length), *table, matched)
        if not isinstance(device, Gpu):
            HOST.call("MatchRows", *arguments, *(NO_FILE if self._file is None else self._file.words))
            if self._file is not None:
                self._file.check()
        elif cells:
            kernel, index = template("MatchRows", rows.kind), make_row_index(device, rows.offsets, cells)
            device.launch(kernel, blocks_for(cells, NGRAM_TILE), *arguments, cells, *index, source=_SOURCE)
        return device.get(matched)

    def _run_arguments(self, device: Device, rows: HashableRows) -> tuple[Argument, ...]:
        filters = (field for words in self._filters for field in (device.constant(words), len(words)))
        return rows.rows, *rows, *self._lengths, device.constant(self._weights), *filters
