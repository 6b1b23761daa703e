"""Cells that `pack` holds until more have come: on the GPU while they are few, then on the host, and then on disk."""

import os
import weakref
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from seqtool.compute.join import join_pieces, stack_cells, stack_offsets
from seqtool.compute.layout import cell_bytes
from seqtool.data.column import Column, HostArray
from seqtool.data.types import ColumnType
from seqtool.devices.base import Device
from seqtool.devices.cpu import HOST, Cpu
from seqtool.errors import RunError
from seqtool.runtime.descriptors import scratch_file
from seqtool.stages.base import Run


class Part(NamedTuple):
    """Some rows of aligned columns, with their offsets on the host."""

    offsets: HostArray
    columns: Mapping[str, Column]

    @property
    def cells(self) -> int:
        return int(self.offsets[-1])

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())

    @property
    def is_on_device(self) -> bool:
        return any(column.is_on_device for column in self.columns.values())

    def between(self, start: int, stop: int) -> "Part":
        """Cells [start, stop), in what they leave of their rows."""
        inside = self.offsets[np.searchsorted(self.offsets, start, "right") : np.searchsorted(self.offsets, stop)]
        columns = {name: column.cells_between(start, stop) for name, column in self.columns.items()}
        return Part(np.concatenate([[start], inside, [stop]]) - start, columns)


class Held:
    """Parts that are all on a GPU, or all on the host."""

    def __init__(self, run: Run) -> None:
        self.parts: list[Part] = []
        self.cells = 0
        self.nbytes = 0
        self._run = run
        self._on_device = 0  # how many parts are, which is all or none

    def add(self, part: Part) -> None:
        self.parts.append(part)
        self.cells, self.nbytes = self.cells + part.cells, self.nbytes + part.nbytes
        if (offload := self._run.resources.offload) is None:
            return
        # More than this would keep the steps before it from finding room.
        is_small = self.nbytes <= offload.window_bytes
        is_whole = all(column.is_on_device for column in part.columns.values())
        if is_small and is_whole and self._on_device == len(self.parts) - 1:
            self._on_device += 1
        else:
            self._fetch(0 if self._on_device else len(self.parts) - 1)

    def _fetch(self, first: int) -> None:
        device = self._run.get_device()
        with device.working():
            for index in range(first, len(self.parts)):
                offsets, columns = self.parts[index]
                self.parts[index] = Part(offsets, {name: it.map_buffers(device.get) for name, it in columns.items()})
        self._on_device = 0


class Buffer(Held):
    """Rows whose pieces are taken in any order. Beyond a share of the memory they are spooled, unless pooled."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._spooled: dict[str, _SpooledColumn] = {}
        self._parts_spooled = 0
        self._sources: dict[str, list[Column]] = {}

    def add(self, part: Part) -> None:
        super().add(part)
        if self._spooled or self.nbytes > self._run.resources.share:
            self._fetch(self._parts_spooled)
            for index in range(self._parts_spooled, len(self.parts)):
                self.parts[index] = self._spool(self.parts[index])
            self._parts_spooled = len(self.parts)

    def _spool(self, part: Part) -> Part:
        for name, column in part.columns.items():
            if not column.type.is_dictionary:
                if name not in self._spooled:
                    self._spooled[name] = _SpooledColumn(column.type)
                self._spooled[name].append(column)
        return Part(part.offsets, {name: it for name, it in part.columns.items() if name not in self._spooled})

    def close(self) -> HostArray:
        """Gives the offsets of all the rows, after the last has come. Pooled columns get one pool."""
        self._sources = {name: [part.columns[name] for part in self.parts] for name in self.parts[0].columns}
        for name, columns in self._sources.items():
            if columns[0].type.is_dictionary:
                self._sources[name] = [stack_cells(HOST, columns)]
        offsets, self.parts = stack_offsets([part.offsets for part in self.parts]), []
        return offsets

    def pieces(self, device: Device, starts: HostArray, ends: HostArray) -> dict[str, Column]:
        """Cells on the host are picked out there, which costs no more than staging them for a GPU would."""
        host = Cpu(self._run.resources.buffers)
        side = device if self._on_device else host
        cells = {name: join_pieces(side, columns, starts, ends) for name, columns in self._sources.items()}
        return cells | {name: column.pieces(host, starts, ends) for name, column in self._spooled.items()}


class _SpooledColumn:
    """Its values and its nulls, each in a file. Where no nulls were written, the file reads as zeros."""

    def __init__(self, kind: ColumnType) -> None:
        self._kind = kind
        self._cells = 0
        self._values = _BufferFile()
        self._nulls: _BufferFile | None = None

    def append(self, column: Column) -> None:
        self._values.write(self._cells, column.values)
        if column.nulls is not None:
            self._nulls = self._nulls or _BufferFile()
            self._nulls.write(self._cells, column.nulls)
        self._cells += len(column.values)

    def pieces(self, host: Cpu, starts: HostArray, ends: HostArray) -> Column:
        shape = (int((ends - starts).sum()), *self._kind.cell_shape)
        values = self._values.read(starts, ends, host.empty(shape, self._kind.dtype))
        nulls = None if self._nulls is None else self._nulls.read(starts, ends, host.zeros(shape, np.uint8))
        return Column(self._kind, values, nulls=nulls)


class _BufferFile:
    def __init__(self) -> None:
        self._file = scratch_file()
        weakref.finalize(self, self._file.close)

    def write(self, cell: int, buffer: HostArray) -> None:
        data, at = buffer.reshape(-1).view(np.uint8).data, cell * cell_bytes(buffer)
        try:
            while data:
                done = os.pwrite(self._file.fileno(), data, at)
                data, at = data[done:], at + done
        except OSError as error:
            hint = "Set TMPDIR to a folder with more room, raise --memory, or lower --buffer-rows."
            raise RunError(f"cannot keep the rows to be packed in a file: {error.strerror}", hint=hint) from error

    def read(self, starts: HostArray, ends: HostArray, out: HostArray) -> HostArray:
        """Leaves alone what would come from past the end of the file."""
        room, size, descriptor = out.reshape(-1).view(np.uint8).data, cell_bytes(out), self._file.fileno()
        for at, length in zip((starts * size).tolist(), ((ends - starts) * size).tolist(), strict=True):
            piece, room = room[:length], room[length:]
            while piece and (done := os.preadv(descriptor, [piece], at)):
                piece, at = piece[done:], at + done
        return out
