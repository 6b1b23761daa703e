"""A plan in words, for --explain."""

import itertools
from collections.abc import Iterator, Mapping

from seqtool.data.types import Schema
from seqtool.plan.plan import Plan
from seqtool.stages.base import BlockingStage, Stage, StreamStage


def explain(
    plan: Plan,
    schemas: tuple[Schema, Schema],
    reading: str,
    writing: str,
    device: str,
    ways: tuple[Mapping[str, str], Mapping[str, str]],
) -> str:
    """Return the plan as text. `schemas` and `ways` each have what is read, and then what is written."""
    source, output = schemas
    lines = [f"read {reading}", *(_column(name, source, ways[0]) for name in plan.reads)]
    lines += [f"device {device}", *_pipelines(plan)]
    lines += [f"write {writing}", *(_column(name, output, ways[1]) for name in output.types)]
    return "\n".join(lines)


def _pipelines(plan: Plan) -> Iterator[str]:
    """Yield the stages, under a heading for each pipeline if there are several."""
    pipelines, numbers = itertools.count(1), itertools.count(1)
    for reads, stages, aggregate in (*plan.prepasses, plan.main):
        if aggregate is not None:
            yield f"pipeline {next(pipelines)}, a pre-pass over {', '.join(map(repr, reads)) or 'the rows'}"
        elif plan.prepasses or any(isinstance(stage, BlockingStage) for stage in stages):
            yield f"pipeline {next(pipelines)}, from the input"
        for stage in stages if aggregate is None else [*stages, aggregate]:
            yield _stage(next(numbers), stage)
            if isinstance(stage, BlockingStage):
                yield f"pipeline {next(pipelines)}, from the rows that {stage.step.verb} has collected"


def _stage(number: int, stage: Stage) -> str:
    verbs = " + ".join(step.verb for step in stage.steps)
    order = ", in order" if isinstance(stage, StreamStage) else ""
    return f"stage {number} ({verbs}{order}): " + stage.describe().replace("\n", "\n  ")


def _column(name: str, schema: Schema, ways: Mapping[str, str]) -> str:
    return f"  {name!r}: {schema.types[name]}" + (f", {ways[name]}" if name in ways else "")
