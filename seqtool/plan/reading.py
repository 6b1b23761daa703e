"""Plans what --null-rows and --null-fill do to the input."""

from typing import Any

from seqtool.data.cell import Cell
from seqtool.errors import UsageError, unknown_column
from seqtool.plan.planner import Planner
from seqtool.plan.values import cell_for, values_by_column
from seqtool.stages.nulls import SettleNulls


def plan_nulls(planner: Planner, rule: str, fill: Any) -> None:
    if rule == "empty":
        for name in planner.sequences():
            field = planner.untouched.get(name)
            if planner.types[name].length and field is not None and field.nullable:
                # An empty row would break the fixed length.
                planner.declare(name, planner.types[name].with_length(None), [name])
    types = {name: planner.types[name] for name in planner.visible}
    planner.add(SettleNulls(planner.step, types, rule, _fills(planner, fill)))


def _fills(planner: Planner, given: Any) -> dict[str, Cell | UsageError]:
    values = values_by_column(given, "--null-fill", planner.visible)
    for name in values.keys() - {None, *planner.visible}:
        raise unknown_column(str(name), planner.visible)
    general: dict[str, Cell | UsageError] = {}
    # A number is not meant for the text beside the numbers, so other columns get their turn only if none takes it.
    for numeric in (True, False) if None in values else ():
        if not any(isinstance(fill, Cell) for fill in general.values()):
            names = [name for name in planner.visible if planner.types[name].is_numeric == numeric]
            general |= {name: _cell_or_error(planner, values[None], name) for name in names}
    if general and not any(isinstance(fill, Cell) for fill in general.values()):
        raise next(fill for fill in general.values() if isinstance(fill, UsageError))
    named = {
        name: cell_for(it, "--null-fill", name, planner.types[name]) for name, it in values.items() if name is not None
    }
    return general | named


def _cell_or_error(planner: Planner, value: Any, name: str) -> Cell | UsageError:
    try:
        return cell_for(value, "--null-fill", name, planner.types[name], planner.visible)
    except UsageError as error:
        error.hint = error.hint or f"Give this column its own: --null-fill {name}=V."
        return error
