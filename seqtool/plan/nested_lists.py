"""Plans which nested lists are read as tensor cells.

A step gets them so if it refuses them as they are, or if it asks. The chain is then planned anew, with the conversion
before that step, so that a verb sees one type throughout. The cells' shape is a fact, which a pre-pass finds.
"""

from seqtool.data.nested_lists import inner_axes, tensor_type
from seqtool.errors import UsageError
from seqtool.plan.planner import Planner, TensorsWanted
from seqtool.stages.nested_lists import InnerShape, Relist


def wish_after(planner: Planner, error: UsageError) -> TensorsWanted | None:
    """Return the nested lists that a step may have refused: those that its error names, or that it looked at last."""
    for name in (error.column, *reversed(planner.looked_at)):
        if name is not None and name in planner.types and inner_axes(planner.types[name]):
            return TensorsWanted(name, may_be_ragged=False)
    return None


def read_as_tensors(planner: Planner, name: str, may_be_ragged: bool) -> bool:
    """Add the conversion. Return False, after adding the pre-pass, if the shape is still to be found."""
    if not planner.has(name) or not inner_axes(planner.types[name]):
        return True
    kind = planner.types[name]
    fact = f"<{'even shape' if may_be_ragged else 'shape'} of {name}, {planner.step}>"
    if fact not in planner.facts:
        planner.stages.append(InnerShape(planner.step, fact, name, inner_axes(kind), may_be_ragged))
        return False
    if planner.facts[fact] is not None:
        planner.types[name] = tensor_type(kind, planner.facts[fact])
        planner.stages.append(Relist(planner.step, name, planner.types[name]))
        planner.read_as_tensors[name], planner.lacks_shapes = kind, True
    return True


def restore_lists(planner: Planner, names: list[str]) -> None:
    """Give those of the columns that steps have only read their own type back."""
    for name in names:
        if name in planner.read_as_tensors:
            planner.types[name] = planner.read_as_tensors.pop(name)
            planner.stages.append(Relist(planner.step, name, planner.types[name]))
