"""What a run did."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from seqtool.plan.plan import Plan
from seqtool.stages.tally import Cells, Tally


class StepReport(NamedTuple):
    verb: str
    rows_in: int
    rows_out: int
    columns: Mapping[str, Cells]


class Report(NamedTuple):
    """`dropped` has, for each written column that lost cells, the share that it lost, from 0 to 1."""

    device: str
    device_description: str
    seconds: float
    rows_in: int
    rows_out: int
    bytes_out: int
    steps: list[StepReport]
    dropped: Mapping[str, float]
    warnings: list[str]
    shards: Mapping[str, int] | None = None  # of a folder: how many were `written`, `skipped` and `failed`

    def to_dict(self) -> dict[str, Any]:
        """What --report writes."""

        def counts(cells: Cells) -> dict[str, int]:
            return dict(zip(("cells_in", "cells_out", "cells_dropped", "cells_padded"), cells, strict=True))

        steps = [step._asdict() | {"columns": {k: counts(v) for k, v in step.columns.items()}} for step in self.steps]
        return {name: value for name, value in self._asdict().items() if value is not None} | {"steps": steps}


def step_reports(plan: Plan, tally: Tally, rows_after: Callable[[int], int]) -> list[StepReport]:
    reports = []
    for number, verb in plan.steps:
        # A column that the step wrote is listed even if no row came.
        columns = {
            name: Cells()
            for name, sources in plan.lineage.get(number, {}).items()
            if sources and not rows_after(number - 1)
        }
        columns |= {name: cells for (step, name), cells in tally.items() if step == number}
        reports.append(StepReport(verb, rows_after(number - 1), rows_after(number), columns))
    return reports


def dropped_shares(plan: Plan, tally: Tally) -> dict[str, float]:
    """Follows each written column back through the steps, each of which keeps a share of the cells that it gets."""
    kept: dict[str, float] = {}
    for step in plan.steps:
        counts = {name: cells for (number, name), cells in tally.items() if number == step.number}
        lineage = {name: [name] for name in counts} | dict(plan.lineage.get(step.number, {}))
        after = {}
        for name, sources in lineage.items():
            # Columns that are joined count by their sizes, where the step counted them.
            weights = [counts[source].cells_in if len(sources) > 1 and source in counts else 1 for source in sources]
            total = sum(weight * kept.get(source, 1.0) for weight, source in zip(weights, sources, strict=True))
            cells = counts.get(name, Cells())
            after[name] = (total / sum(weights) if sum(weights) else 1.0) * (1 - cells.dropped / (cells.cells_in or 1))
        kept |= after
    return {name: 1 - kept[name] for name in plan.schema.types if kept.get(name, 1.0) < 1}
