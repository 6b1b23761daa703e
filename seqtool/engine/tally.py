"""What an execution has counted, in a form that adds up over the tasks which share a pipeline."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from seqtool.stages.counters import Counters, add_counters


class Tally(NamedTuple):
    """Stages are known by their places in the pipeline."""

    counters: Counters = {}  # noqa: RUF012  # the stages' own
    measured: Mapping[int, Counters] = {}  # around each stream stage
    rows: Mapping[int, int] = {}  # out of each stage that changes the rows
    rows_in: int = 0

    def plus(self, other: "Tally") -> "Tally":
        stages = {*self.measured, *other.measured}
        measured = {stage: _sum(self.measured.get(stage, {}), other.measured.get(stage, {})) for stage in stages}
        rows = Counter(self.rows) + Counter(other.rows)
        return Tally(_sum(self.counters, other.counters), measured, rows, self.rows_in + other.rows_in)

    def completed(self) -> Counters:
        """Return the stages' own counts, completed by what was measured around the stream stages."""
        counters = self.counters.copy()
        for stage in sorted(self.measured):
            for key, measured in self.measured[stage].items():
                counters[key] = counters.get(key, measured).with_losses_dropped()
        return counters


def _sum(one: Counters, other: Counters) -> Counters:
    total = one.copy()
    add_counters(total, other)
    return total
