"""Notices written columns whose rows had equal lengths in the input, and no longer have."""

from collections.abc import Iterator

import numpy as np

from seqtool.data.chunk import Chunk
from seqtool.data.from_arrow import row_offsets
from seqtool.data.types import Schema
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

    def watch_output(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        return _refining(self._after, chunks) if self._after else chunks

    def warnings(self) -> list[str]:
        parted = [group for group in self._before if not any(set(group) <= set(after) for after in self._after)]
        if not parted:
            return []
        names = "; ".join(", ".join(map(repr, group)) for group in parted)
        return [f"{names} had equal lengths in the input and no longer have. To change them alike, select all with -c."]


def _refining(groups: list[list[str]], chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        groups[:] = [part for group in groups for part in aligned_groups(group, chunk) if len(part) > 1]
        yield chunk


def aligned_groups(group: list[str], chunk: Chunk) -> list[list[str]]:
    """Splits sequence columns by their rows' lengths in a chunk on the host."""
    offsets = {name: row_offsets(chunk.columns[name]) for name in group}
    parts: list[list[str]] = []
    for name in group:
        if (part := next((it for it in parts if np.array_equal(offsets[it[0]], offsets[name])), None)) is None:
            parts.append(part := [])
        part.append(name)
    return parts
