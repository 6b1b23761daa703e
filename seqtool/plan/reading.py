"""Plans what --null-rows and --null-fill do to the input."""

from collections.abc import Mapping
from typing import Any

from seqtool.data.cell import Cell
from seqtool.data.from_arrow import column_type
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError, unknown_column
from seqtool.plan.planner import Planner
from seqtool.plan.values import cell_for, values_by_column
from seqtool.stages.fields import ExtractField, StoreField, struct_fields
from seqtool.stages.nulls import SettleNulls


def plan_nulls(planner: Planner, rule: str, fill: Any) -> None:
    if rule == "empty":
        for name in planner.sequences():
            field = planner.untouched.get(name)
            if planner.types[name].length and field is not None and field.nullable and not planner.is_row_tensor(name):
                # An empty row would break the fixed length.
                planner.declare(name, planner.types[name].with_length(None), [name])
    step, columns = planner.step, {name: planner.types[name] for name in planner.visible}
    fields = {}
    for parent, kind in columns.items():
        for keys, arrow in struct_fields(kind.arrow):
            name = ".".join([parent, *keys])
            if name not in columns:
                fields[name] = parent, keys, column_type(arrow)
    types = columns | {name: kind for name, (*_, kind) in fields.items()}
    values = values_by_column(fill, "--null-fill", types)
    fills = _fills(values, types)
    # Like any other value for each row, a row tensor cannot be empty.
    tensors = {name: kind for name, kind in columns.items() if rule == "empty" and planner.is_row_tensor(name)}
    planner.add(SettleNulls(step, {name: kind for name, kind in columns.items() if name not in tensors}, rule, fills))
    if tensors:
        planner.add(SettleNulls(step, tensors, "keep", fills))

    def settle_field(name: str) -> None:
        """Settle a struct field's nulls before the first step, now that the chain turns out to use it."""
        if name not in fields:
            return
        parent, keys, kind = fields.pop(name)
        # The struct keeps its type, so a field of a fixed length has no empty rows.
        own_rule = "keep" if rule == "empty" and kind.length else rule
        planner.untouched.pop(parent, None)
        planner.stages[1:1] = [
            ExtractField(step, parent, keys, name, kind),
            SettleNulls(step, {name: kind}, own_rule, fills),
            StoreField(step, parent, keys, name, columns[parent], revives=True),
        ]

    planner.on_field = settle_field
    for name in filter(None, values):
        settle_field(name)


def _fills(values: Mapping[str | None, Any], types: Mapping[str, ColumnType]) -> dict[str, Cell | UsageError]:
    for name in values.keys() - {None, *types}:
        raise unknown_column(str(name), list(types))
    general: dict[str, Cell | UsageError] = {}
    # A number is not meant for the text beside the numbers, so other columns get their turn only if none takes it.
    for numeric in (True, False) if None in values else ():
        if not any(isinstance(fill, Cell) for fill in general.values()):
            names = [name for name, kind in types.items() if kind.is_numeric == numeric]
            general |= {name: _cell_or_error(values[None], name, types) for name in names}
    if general and not any(isinstance(fill, Cell) for fill in general.values()):
        raise next(fill for fill in general.values() if isinstance(fill, UsageError))
    named = {
        name: cell_for(value, "--null-fill", name, types[name]) for name, value in values.items() if name is not None
    }
    return general | named


def _cell_or_error(value: Any, name: str, types: Mapping[str, ColumnType]) -> Cell | UsageError:
    try:
        return cell_for(value, "--null-fill", name, types[name], types)
    except UsageError as error:
        error.hint = error.hint or f"Give this column its own: --null-fill {name}=V."
        return error
