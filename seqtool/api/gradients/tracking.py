"""Runs a plan stage by stage, and keeps a tensor in PyTorch's graph for each column that needs gradients."""

from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from seqtool.api.frameworks import Place
from seqtool.api.gradients.autograd import linked
from seqtool.api.gradients.maps import Linker
from seqtool.api.tables import MemoryInput, refuse_bfloat16
from seqtool.data.chunk import Chunk
from seqtool.data.column import ArrowColumn
from seqtool.data.rows import joined_chunks
from seqtool.data.types import Schema
from seqtool.engine.context import ShardContext
from seqtool.engine.executor import can_run_inline, final_plan, run_inline
from seqtool.engine.runner import Runner
from seqtool.options.run import RunOptions
from seqtool.plan.pipeline import Pipeline
from seqtool.plan.plan import Plan
from seqtool.stages.base import Stage
from seqtool.stages.chunk_context import ChunkContext


def run_tracked(
    plan_with: Callable[[Mapping[str, Any]], Plan], chunk: Chunk, tensors: Mapping[str, Any], place: Place, salt: str
) -> tuple[Plan, Chunk, dict[str, Any]]:
    """Return the final plan, its result, and the `tensors` that have become of these, which hold columns' values."""
    device = place.device

    def run(stage: Stage, before: Chunk) -> Chunk:
        pipeline = Pipeline(list(before.columns), [stage])
        if can_run_inline(pipeline):
            context = run_inline(pipeline, before, device, salt)
            return context.finish(context.columns)
        return _streamed(pipeline, before.fetched(device.get), salt)

    def state_of(prepass: Pipeline) -> Any:
        assert prepass.aggregate is not None
        result = chunk
        for stage in prepass.stages:
            result = run(stage, result)
        return prepass.aggregate.partial(result.only(prepass.aggregate.columns).fetched(device.get))

    plan, linker, tracked = final_plan(plan_with, state_of), Linker(device, run), dict(tensors)
    for stage in plan.stages:
        after = run(stage, chunk)
        links, results = linker.links(stage, chunk, after, tracked), ChunkContext(after, device)
        made = {}
        for target, sources, linear in links:
            inputs = [tracked[name] for name in sources]
            made[target] = inputs[0] if linear is None else linked(results[target], linear, inputs, place)
        kept = {name: tensor for name, tensor in tracked.items() if name in after.columns and name not in stage.writes}
        chunk, tracked = after, made if stage.changes_rows else kept | made
    return plan, chunk, tracked


def _streamed(pipeline: Pipeline, chunk: Chunk, salt: str) -> Chunk:
    """Run one stage that works on a stream, on the host."""
    refuse_bfloat16(chunk)
    (stage,) = pipeline.stages
    types = {name: column.type for name, column in chunk.columns.items()}
    source = MemoryInput(Schema(types, {}, {}), [chunk])
    with Runner(RunOptions(device="cpu")) as runner, runner.results(pipeline, source, ShardContext(salt=salt)) as parts:
        chunks = [part.only(stage.needed_after) for part in parts]
    types |= stage.writes
    empty = {name: ArrowColumn(types[name], pa.nulls(0, types[name].arrow)) for name in stage.needed_after}
    return joined_chunks(chunks) if chunks else Chunk(empty, 0)
