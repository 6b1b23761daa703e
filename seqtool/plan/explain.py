"""A plan in words, for --explain."""

from collections.abc import Mapping

from seqtool.data.types import Schema
from seqtool.plan.plan import Plan
from seqtool.stages.base import StreamStage


def explain(
    plan: Plan,
    source: Schema,
    reading: str,
    writing: str,
    device: str,
    ways: tuple[Mapping[str, str], Mapping[str, str]],
) -> str:
    """`ways` says how columns are read, and how they are written."""
    lines = [f"read {reading}", *(_column(name, source, ways[0]) for name in plan.reads)]
    if plan.needs_prepass:
        lines.append("read it once more beforehand, to find the longest row")
    lines.append(f"device {device}")
    for number, stage in enumerate(plan.stages, 1):
        title, *details = stage.describe().split("\n")
        order = ", in order" if isinstance(stage, StreamStage) else ""
        lines.append(f"stage {number} ({' + '.join(step.verb for step in stage.steps)}{order}): {title}")
        lines += [f"  {line}" for line in details]
    lines += [f"write {writing}", *(_column(name, plan.schema, ways[1]) for name in plan.schema.types)]
    return "\n".join(lines)


def _column(name: str, schema: Schema, ways: Mapping[str, str]) -> str:
    return f"  {name!r}: {schema.types[name]}" + (f", {ways[name]}" if name in ways else "")
