"""A plan in words, for --explain."""

from seqtool.data.types import Schema
from seqtool.plan.plan import Plan
from seqtool.stages.base import StreamStage


def explain(plan: Plan, source: Schema, reading: str, writing: str, device: str) -> str:
    lines = [f"read {reading}", *(f"  {name!r}: {source.types[name]}" for name in plan.reads)]
    if plan.needs_survey:
        lines.append("read it once more beforehand, to find the longest row")
    lines.append(f"device {device}")
    for number, stage in enumerate(plan.stages, 1):
        title, *details = stage.describe().split("\n")
        order = ", in order" if isinstance(stage, StreamStage) else ""
        lines.append(f"stage {number} ({' + '.join(step.verb for step in stage.steps)}{order}): {title}")
        lines += [f"  {line}" for line in details]
    lines += [f"write {writing}", *(f"  {name!r}: {kind}" for name, kind in plan.schema.types.items())]
    return "\n".join(lines)
