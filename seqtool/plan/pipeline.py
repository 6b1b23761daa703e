"""One pass over the input: the columns that it reads, its stages, and where their results go."""

import copy
import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from seqtool.stages.base import Aggregate, ChunkStage, Stage, StreamStage


class Pipeline(NamedTuple):
    """A blocking stage among its `stages` is the sink of those before it, and the source of those after."""

    reads: list[str]
    stages: list[Stage]
    aggregate: Aggregate[Any] | None = None  # the sink of a pre-pass; None for the run's output

    @property
    def row_limit(self) -> int | None:
        """How many of the input's rows can matter."""
        for stage in self.stages:
            if stage.row_limit is not None or stage.changes_rows or not isinstance(stage, ChunkStage):
                return stage.row_limit
        return None

    @property
    def later_passes(self) -> float:
        """The work that follows the reading, in multiples of it: the stages' own passes, and a pre-pass's main pass."""
        return sum(stage.later_passes for stage in self._dataset_stages) + (self.aggregate is not None)

    @property
    def may_share_devices(self) -> bool:
        """Whether the CPU may go on beside a GPU that has joined."""
        # With 16 cores helping an H200, dataset steps took 1.2 to 1.3 times as long as on the GPU alone.
        return not self._dataset_stages

    @property
    def _dataset_stages(self) -> list[StreamStage]:
        """The stages of steps over the whole dataset."""
        return [stage for stage in self.stages if isinstance(stage, StreamStage) and stage.waits_for_rows]

    def numbered_levels(self) -> list[int]:
        """Return the levels at which a stage uses the rows' numbers. A stage that changes the rows begins a level."""
        levels = itertools.accumulate((stage.changes_rows for stage in self.stages), initial=0)
        return sorted({level for level, stage in zip(levels, self.stages, strict=False) if stage.scope == "numbered"})

    def counting_rows(self, level: int) -> "Pipeline":
        """Return the pre-pass that counts the rows at this level."""
        from seqtool.stages.aggregates import RowCount

        ends = [0, *(index + 1 for index, stage in enumerate(self.stages) if stage.changes_rows)]
        return prepass(self.reads, self.stages[: ends[min(level, len(ends) - 1)]], RowCount(level))


def project(columns: Sequence[str], stages: Sequence[Stage], needed: list[str]) -> Pipeline:
    """Return the stages and the input's columns that it takes to give the `needed` columns."""
    kept = []
    for stage in reversed(stages):
        before = stage.push_projection(needed)
        if before is not None:
            needed = before
            kept.append(stage)
    return Pipeline([name for name in columns if name in needed], kept[::-1])


def prepass(columns: Sequence[str], stages: Sequence[Stage], aggregate: Aggregate[Any]) -> Pipeline:
    """Return the pipeline that feeds an aggregate, made of copies of the main pass's stages before it."""
    copies, order_matters = [], any(stage.scope != "row" for stage in aggregate.stages)
    for stage in reversed(stages):
        if not isinstance(stage, Aggregate) and (order_matters or not stage.only_reorders):
            copies.append(copy.copy(stage))
            order_matters |= stage.scope != "row"
    feeding = project(columns, copies[::-1], aggregate.reads)
    return Pipeline(feeding.reads, [*feeding.stages, *aggregate.stages], aggregate)


class Group(NamedTuple):
    """Stages that run as one: a stream stage, or chunk stages. Without stages it is a transfer to the host."""

    stages: list[Stage]
    resident: Collection[str]  # the columns whose cells chunk stages, or a transfer, leave on a GPU
    keeps_scalars: bool = True  # whether those may be of one value a row

    @property
    def changes_rows(self) -> bool:
        return any(stage.changes_rows for stage in self.stages)


def place_transfers(stages: Sequence[Stage], resident: Collection[str], has_gpu: bool) -> list[Group]:
    """Group the stages, and bring cells to the host where they are needed. The sink takes `resident` ones on a GPU."""
    groups: list[Group] = []
    may_be_on_gpu = has_gpu  # the reader or a stream stage may leave any column's cells there
    neighbours = _neighbours(stages)
    for members, following in itertools.zip_longest(neighbours, neighbours[1:]):
        last = members[-1]
        if may_be_on_gpu and not last.works_on_device:
            groups.append(Group([], ()))
        elif may_be_on_gpu and not last.takes_device_scalars:
            groups.append(Group([], {*last.reads, *last.needed_after}, keeps_scalars=False))
        if following is None:
            groups.append(Group(members, resident))
        else:
            stays = last.needed_after if following[0].works_on_device else ()
            groups.append(Group(members, stays, following[0].takes_device_scalars))
        may_be_on_gpu = has_gpu and isinstance(last, StreamStage) and last.works_on_device
    return [*groups, Group([], resident)] if may_be_on_gpu else groups


def _neighbours(stages: Sequence[Stage]) -> list[list[Stage]]:
    """Cut the stages into stream stages, and runs of chunk stages on one device in which only the last changes rows."""
    runs: list[list[Stage]] = []
    for last, stage in itertools.pairwise([None, *stages]):
        assert stage is not None
        joins = isinstance(last, ChunkStage) and not last.changes_rows and last.works_on_device == stage.works_on_device
        if joins and isinstance(stage, ChunkStage):
            runs[-1].append(stage)
        else:
            runs.append([stage])
    return runs
