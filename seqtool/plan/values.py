"""The rules for an option that takes a value for each selected column, such as --fill."""

from collections.abc import Collection, Mapping
from typing import Any

from seqtool.data.cell import Cell
from seqtool.data.types import ColumnType
from seqtool.data.values import cell_of, default_fill
from seqtool.errors import UsageError, did_you_mean, shell_word
from seqtool.options.kinds import Repeated


def values_by_column(given: Any, flag: str, names: Collection[str]) -> dict[str | None, Any]:
    """Return the values by column, with the one for all under None. `COL=V` needs COL to be a column."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return dict(given)
    if not isinstance(given, Repeated | str):
        return {None: given}
    values: dict[str | None, Any] = {}
    for word in [given] if isinstance(given, str) else given:
        name = max((name for name in names if word.startswith(name + "=")), key=len, default=None)
        if name in values:
            raise UsageError(f"{flag} is given twice", hint=f"For one column, write {flag} COL=V.", column=name)
        values[name] = word if name is None else word[len(name) + 1 :]
    return values


def cell_for(value: Any, flag: str, name: str, kind: ColumnType, names: Collection[str] = ()) -> Cell:
    try:
        return cell_of(value, kind)
    except UsageError as error:
        hint = error.hint
        if isinstance(value, str) and "=" in value and names:
            hint = f"{did_you_mean(value.partition('=')[0], names)}The columns are: {', '.join(map(repr, names))}."
        raise UsageError(f"{flag}: {error.cause}", hint=hint, path=error.path, column=name) from None


def cells(
    given: Any, flag: str, selected: Mapping[str, ColumnType], known: Collection[str], for_each: bool = False
) -> dict[str, Cell]:
    """Return the cell of each selected column that has one. With `for_each`, no value may serve several."""
    values = values_by_column(given, flag, [*known, *selected])
    stray = [name for name in values if name is not None and name not in selected]
    if stray:
        raise UsageError(f"{flag} names {stray[0]!r}, which the step does not select", hint="Add it to -c.")
    if for_each and values and len(selected) > 1 and (None in values or selected.keys() - values.keys()):
        example = " ".join(f"{flag} {shell_word(name)}=V" for name in selected)
        raise UsageError(f"with several columns, {flag} must be stated for each", hint=f"Write {example}.")
    chosen = {name: values.get(name, values.get(None)) for name in selected if name in values or None in values}
    return {name: cell_for(value, flag, name, selected[name], known) for name, value in chosen.items()}


def fills(given: Any, flag: str, selected: Mapping[str, ColumnType], known: Collection[str]) -> dict[str, Cell]:
    """Return a cell for every selected column. A lone column has a default; several seldom want the same."""
    stated = cells(given, flag, selected, known)
    missing = [name for name in selected if name not in stated]
    if missing and len(selected) > 1:
        hint = f"Give {flag} V for all, or {flag} {shell_word(missing[0])}=V for each."
        raise UsageError(f"with several columns, {flag} must be stated", hint=hint, column=missing[0])
    return {name: stated.get(name) or default_fill(kind) for name, kind in selected.items()}
