"""Plans what --null-rows and --null-fill do to the input."""

from collections.abc import Collection, Mapping
from typing import Any

from seqtool.data.cell import Cell
from seqtool.data.from_arrow import column_type
from seqtool.data.nested_lists import inner_axes, tensor_type
from seqtool.data.types import ColumnType, Schema
from seqtool.errors import UsageError, shell_word, unknown_column
from seqtool.plan.planner import Planner, TensorsWanted
from seqtool.plan.values import cell_for, values_by_column
from seqtool.stages.counters import Step
from seqtool.stages.fields import ExtractField, StoreField, crosses_list, struct_fields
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
    after_first = len(planner.stages) + 1
    planner.add(SettleNulls(step, {name: kind for name, kind in columns.items() if name not in tensors}, rule, fills))
    if tensors:
        planner.add(SettleNulls(step, tensors, "keep", fills))

    def settle_field(name: str) -> None:
        """Settle a struct field's nulls before the first step, now that the chain turns out to use it."""
        if name not in fields:
            return
        parent, keys, kind = fields.pop(name)
        # The struct keeps its type, so a field of a fixed length has no empty rows.
        own_rule = "keep" if (rule == "empty" and kind.length) or crosses_list(columns[parent].arrow, keys) else rule
        planner.untouched.pop(parent, None)
        planner.stages[after_first:after_first] = [
            ExtractField(step, parent, keys, name, kind),
            SettleNulls(step, {name: kind}, own_rule, fills),
            StoreField(step, parent, keys, name, columns[parent], revives=True),
        ]

    planner.on_field = settle_field
    for name in filter(None, values):
        settle_field(name)


def want_tensors_to_fill(planner: Planner, source: Schema, reads: list[str], fill: Any, asked: Collection[str]) -> None:
    """Ask to read as tensor cells the nested lists that the run needs, and whose elements the fill is meant for."""
    values = values_by_column(fill, "--null-fill", planner.types)
    for name in reads:
        kind, value = source.types[name], values.get(name, values.get(None))
        if inner_axes(kind) and name not in asked and value is not None and _fits(value, tensor_type(kind, ())):
            planner.begin(Step(0, "reading"))
            raise TensorsWanted(name, may_be_ragged=True)


def fill_written_nulls(planner: Planner, names: list[str], fill: Any) -> None:
    """Fill the nulls that steps have made too, for an output that cannot hold them."""
    values = values_by_column(fill, "--null-fill", planner.types)
    types = {name: planner.types[name] for name in names if planner.types[name].is_numeric}
    chosen = {name: values.get(name, values.get(None)) for name in types if name not in planner.untouched}
    fills = {name: _cell_or_error(value, name, types) for name, value in chosen.items() if value is not None}
    if fills:
        planner.add(SettleNulls(planner.step, {name: types[name] for name in fills}, "keep", fills))


def _fits(value: Any, kind: ColumnType) -> bool:
    return isinstance(_cell_or_error(value, "", {"": kind}), Cell)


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
        error.hint = error.hint or f"Give this column its own: --null-fill {shell_word(name)}=V."
        return error
