"""Plans the column `split`: an output by split needs it, and a folder's splits are not merged without a word."""

from collections.abc import Iterable

import pyarrow as pa

from seqtool.data.types import Schema
from seqtool.errors import UsageError
from seqtool.options.run import MERGE_REFUSAL, SPLIT, RunOptions
from seqtool.plan.planner import Planner
from seqtool.stages.base import Stage

TEXT_TYPES = (pa.string(), pa.large_string())


def with_split(written: list[str], planner: Planner, options: RunOptions) -> list[str]:
    """Return the columns that the output gets: those that it writes, and `split` if it sorts the rows by that."""
    field = planner.untouched.get(SPLIT)
    if field is not None and MERGE_REFUSAL in (field.metadata or {}):
        planner.untouched[SPLIT] = field.remove_metadata()
    if not options.writes_splits or SPLIT in written:
        return written
    if options.names_splits and SPLIT in planner.left_out:
        planner.find(SPLIT)
    if SPLIT in planner.visible and (options.names_splits or planner.types[SPLIT].arrow in TEXT_TYPES):
        return [*written, SPLIT]
    return written


def refuse_merged_splits(source: Schema, stages: Iterable[Stage], written: list[str], options: RunOptions) -> None:
    """Refuse a run on a folder of splits that neither writes, uses nor drops their column."""
    field = source.untouched.get(SPLIT)
    refusal = None if field is None else (field.metadata or {}).get(MERGE_REFUSAL)
    if refusal is None or SPLIT in written or options.drops_split:
        return
    # Step 0 settles nulls, in every column.
    if not any(stage.step.number and SPLIT in stage.reads for stage in stages):
        cause, _, hint = refusal.decode(errors="surrogateescape").partition("\0")
        hint += f"\nOr put {{{SPLIT}}} in -o, keep the column {SPLIT}, or merge them with --drop {SPLIT}."
        raise UsageError(cause, hint=hint)
