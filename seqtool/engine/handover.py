"""Which columns go from the input to the output unopened, and which may reach the output on the GPU."""

from collections.abc import Collection, Mapping

from seqtool.formats.writer import SinkCapabilities
from seqtool.plan.plan import Plan
from seqtool.stages.base import ChunkStage


def capabilities_of(sink: object) -> SinkCapabilities:
    """A sink that says nothing takes decoded columns on the host."""
    capabilities: SinkCapabilities = getattr(sink, "capabilities", SinkCapabilities((), {}, {}))
    return capabilities


def copied_columns(plan: Plan, capabilities: SinkCapabilities, watched: Collection[str]) -> Mapping[str, object]:
    """Those that no stage looks at, with the form in which the output would take them.

    A run that changes nothing is asked to write the data anew, so it copies nothing.
    """
    # Step 0 settles nulls, in every column.
    if not plan.stages or any(
        it.changes_rows or not isinstance(it, ChunkStage) or not it.step.number for it in plan.stages
    ):
        return {}
    used = {name for stage in plan.stages for name in (*stage.reads, *stage.writes)} | set(watched)
    passing = [name for name in plan.reads if name in plan.schema.untouched and name not in used]
    return {name: capabilities.copied[name] for name in passing if name in capabilities.copied}
