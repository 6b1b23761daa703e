"""Notices written columns whose rows had equal lengths in the input, and no longer have."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from seqtool.compute.rows import first_unequal_row
from seqtool.data.chunk import Chunk
from seqtool.data.column import Column
from seqtool.data.from_arrow import row_offsets
from seqtool.data.types import Schema
from seqtool.devices.base import Device
from seqtool.plan.plan import Plan


class AlignmentWatch:
    def __init__(self, plan: Plan, source: Schema) -> None:
        both = [name for name in plan.reads if name in plan.schema.types]
        names = [name for name in both if source.types[name].is_sequence and plan.schema.types[name].is_sequence]
        is_changed = any(name in written for written in plan.lineage.values() for name in names)
        # Groups of columns that have been aligned in every chunk so far.
        self._before = [names] if is_changed and len(names) > 1 else []
        self._after = list(self._before)
        self.names = [name for group in self._before for name in group]

    def watch_input(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        return _refining(self._before, chunks) if self._before else chunks

    @property
    def input_groups(self) -> list[list[str]]:
        return self._before

    def add_input(self, groups: list[list[str]]) -> None:
        """Take account of rows that another watch has seen, by its `input_groups`."""
        common = ([name for name in mine if name in theirs] for mine in self._before for theirs in groups)
        self._before[:] = [group for group in common if len(group) > 1]

    def watch_output(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        return _refining(self._after, chunks) if self._after else chunks

    def warnings(self) -> list[str]:
        parted = [group for group in self._before if not any(set(group) <= set(after) for after in self._after)]
        return _warnings(parted)


def alignment_warnings(
    names: list[str], before: Mapping[str, Column], after: Mapping[str, Column], device: Device
) -> list[str]:
    """Return the warnings of an AlignmentWatch with these `names`, for whole columns on a device."""

    def groups(group: list[str], columns: Mapping[str, Column]) -> list[list[str]]:
        return _partition(group, lambda one, other: _have_equal_lengths(columns[one], columns[other], device))

    # The results come first: their types often show that they are aligned, and then a GPU is not waited for.
    if len(groups(names, after)) == 1:
        return []
    return _warnings([group for group in groups(names, before) if len(groups(group, after)) > 1])


def _have_equal_lengths(one: Column, other: Column, device: Device) -> bool:
    if len(one.values) != len(other.values):
        return False
    if one.type.length is not None and other.type.length is not None:
        return True
    return first_unequal_row(device, one.offsets, other.offsets) is None


def _warnings(parted: list[list[str]]) -> list[str]:
    if not parted:
        return []
    names = "; ".join(", ".join(map(repr, group)) for group in parted)
    return [f"{names} had equal lengths in the input and no longer have. To change them alike, select all with -c."]


def _refining(groups: list[list[str]], chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        groups[:] = [part for group in groups for part in aligned_groups(group, chunk) if len(part) > 1]
        yield chunk


def aligned_groups(group: list[str], chunk: Chunk) -> list[list[str]]:
    """Split sequence columns by their rows' lengths in a chunk on the host."""
    offsets = {name: row_offsets(chunk.columns[name]) for name in group}
    return _partition(group, lambda one, other: np.array_equal(offsets[one], offsets[other]))


def _partition(names: list[str], are_alike: Callable[[str, str], bool]) -> list[list[str]]:
    parts: list[list[str]] = []
    for name in names:
        for part in parts:
            if are_alike(part[0], name):
                part.append(name)
                break
        else:
            parts.append([name])
    return parts
