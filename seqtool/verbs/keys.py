"""Chooses the columns by which dedup, decontaminate and split compare rows."""

from collections.abc import Collection, Sequence

from seqtool._native import MAX_NGRAM
from seqtool.data.arrow_buffers import TEXTS
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError, shell_word
from seqtool.options.kinds import whole_number
from seqtool.plan.planner import Planner

NGRAM = whole_number(1, MAX_NGRAM)


def key_columns(
    planner: Planner, given: Sequence[str], flag: str, besides: Collection[str | None] = ()
) -> dict[str, ColumnType]:
    """Return the given columns. The default is the only sequence column, and where there is none, all columns."""
    names = planner.names(given)
    if not names:
        # Equal rows of two inputs are equal, whatever those are called.
        others = [name for name in planner.visible if name not in (*besides, planner.source_column)]
        sequences = _only_sequence(planner, [name for name in others if planner.types[name].is_sequence], flag)
        names = sequences or others
    if not names:
        raise UsageError("there is no column to compare the rows by")
    return {name: planner.types[name] for name in names}


def ngram_column(planner: Planner, given: Sequence[str], purpose: str) -> dict[str, ColumnType]:
    """Return the one sequence column whose N-grams are compared."""
    names = planner.names(given) or _only_sequence(planner, planner.sequences(), "-c")
    if len(given) and len(names) > 1:
        hint = "Choose one, or join them first with concat."
        raise UsageError(f"{purpose} compares the cells of one column, and {len(names)} are selected", hint=hint)
    if not names or not planner.types[names[0]].is_sequence:
        text = next((name for name in names or planner.visible if planner.types[name].element in TEXTS), None)
        if text is not None:
            hint = "Put tokenize before this step, and compare its tokens."
            raise UsageError(f"{purpose} compares runs of cells, and this is text", hint=hint, column=text)
    if not names:
        raise UsageError(f"{purpose} compares runs of cells, and there is no sequence column")
    return {names[0]: planner.sequence(names[0], purpose)}


def _only_sequence(planner: Planner, sequences: list[str], flag: str) -> list[str]:
    names = [name for name in sequences if not planner.is_row_tensor(name)] or sequences
    if len(names) > 1:
        hint = f"Choose with {flag} {shell_word(names[0])}."
        raise UsageError(f"there are several sequence columns: {', '.join(map(repr, names))}", hint=hint)
    return names
