"""Reads an input once, in bounded memory, and gives its facts as plain data."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from seqtool.api.info.columns import Counts, count
from seqtool.api.info.lengths import LengthStatistics
from seqtool.data.chunk import Chunk
from seqtool.data.types import ColumnType
from seqtool.engine.alignment import aligned_groups
from seqtool.engine.runner import Observer, Runner
from seqtool.options.run import RunOptions
from seqtool.plan.plan import make_plan


def describe(
    paths: Sequence[str],
    options: RunOptions,
    pad_to: Sequence[int] = (),
    observer: Observer | None = None,
    tokenizer: str | None = None,
) -> dict[str, Any]:
    """Return what `seqtool info --json` prints. `options.keep` chooses the columns."""
    with Runner(options, observer) as runner, runner.open((), paths) as source:
        plan = make_plan((), source.schema, options)
        types, rows = plan.schema.types, 0
        totals = {name: Counts(Counter()) for name in types}
        groups = [[name for name, kind in types.items() if kind.is_sequence]]
        tokens = None
        if tokenizer is not None:
            from seqtool.api.info.tokens import Tokens

            tokens = Tokens(tokenizer, plan.schema)

        def counted(chunk: Chunk) -> tuple[Chunk, dict[str, Counts], Any]:
            return (
                chunk,
                {name: count(column) for name, column in chunk.columns.items()},
                tokens and tokens.count(chunk),
            )

        _, chunks = runner.start(plan.main, source)
        for chunk, counts, token_counts in runner.resources.map(counted, chunks, lambda chunk: chunk.nbytes):
            if tokens:
                tokens.add(chunk, token_counts)
            rows += chunk.rows
            totals = {name: total.plus(counts[name]) for name, total in totals.items()}
            groups = [part for group in groups if len(group) > 1 for part in aligned_groups(group, chunk)]
        return {
            "input": source.description,
            "bytes": source.size,
            "rows": rows,
            **({"bad_rows": source.bad_rows.lines} if options.bad_rows == "skip" else {}),
            "columns": {name: _facts(types[name], total, pad_to) for name, total in totals.items()},
            "aligned": [group for group in groups if len(group) > 1 and rows],
            **({"tokens": tokens.facts()} if tokens else {}),
        }


def _facts(kind: ColumnType, counts: Counts, pad_to: Sequence[int]) -> dict[str, Any]:
    facts: dict[str, Any] = {"type": str(kind), "is_sequence": kind.is_sequence, "null_rows": counts.null_rows}
    if kind.is_numeric:
        # JSON has no infinity.
        least, greatest = [end if math.isfinite(end) else str(end) for end in counts.extremes] or (None, None)
        facts |= {"min": least, "max": greatest, "nans": counts.nans}
    if kind.is_sequence:
        lengths = LengthStatistics(counts.lengths) if counts.lengths else None
        facts |= {
            "cells": lengths.cells if lengths else 0,
            "null_cells": counts.null_cells,
            "empty_rows": counts.lengths[0],
            "lengths": lengths.summary() if lengths else None,
            "histogram": lengths.histogram() if lengths else [],
            "padding": lengths.padding(pad_to) if lengths else [],
        }
    return facts
