"""Which columns go from the input to the output unopened, and which may reach the output on the GPU."""

from collections.abc import Collection, Mapping

from seqtool.formats.writer import SinkCapabilities
from seqtool.plan.plan import Plan
from seqtool.stages.base import ChunkStage


def capabilities_of(sink: object) -> SinkCapabilities:
    """Return what the sink takes. One that does not say takes decoded columns on the host."""
    capabilities: SinkCapabilities = getattr(sink, "capabilities", SinkCapabilities((), {}, {}))
    return capabilities


def copied_columns(plan: Plan, capabilities: SinkCapabilities, watched: Collection[str]) -> Mapping[str, object]:
    """Return the pass-through columns, which no stage looks at, with the form in which the output takes each.

    A run that changes nothing is asked to write the data anew, so it copies nothing.
    """
    # Step 0 settles nulls, in every column.
    if not plan.stages or any(
        stage.changes_rows or not isinstance(stage, ChunkStage) or not stage.step.number for stage in plan.stages
    ):
        return {}
    used = {name for stage in plan.stages for name in (*stage.reads, *stage.writes)} | set(watched)
    passing = [name for name in plan.reads if name in plan.schema.untouched and name not in used]
    return {name: capabilities.copied[name] for name in passing if name in capabilities.copied}
