import numpy as np

from seqtool.data.types import DTYPES
from seqtool.errors import UsageError
from seqtool.expression.tree import Node, column_node
from seqtool.options.kinds import choice, option
from seqtool.plan.planner import Planner
from seqtool.stages.evaluation import Expression
from seqtool.stages.formula import Compute, Copy
from seqtool.verbs.base import Example, ResultVerb

_NAMES = [dtype.name for dtype in DTYPES.values()]


class Cast(ResultVerb):
    """Change a column's type. A value that is out of range, or a fraction in an integer type, is an error."""

    name = "cast"
    examples = (Example("cast --to float32", {"x": [[5, 6], [7]]}, {"x": [[5.0, 6.0], [7.0]]}),)

    to: str = option(choice(*_NAMES)._replace(metavar="DTYPE"), f"One of {', '.join(_NAMES)}.")

    def check(self) -> None:
        self.require("to")

    def plan(self, planner: Planner) -> None:
        planner.keeps_places = True
        for name, target in self.targets(planner, self.select(planner, any_kind=True)).items():
            kind = planner.types[name]
            if not kind.is_computable:
                raise UsageError(f"only numbers, bools and times can be cast, and this is {kind}", column=name)
            tree = Node("cast", np.dtype(self.to), column_node(name, kind))
            result = tree.column_type(planner.types)
            if result != kind:
                stage = Compute(Expression(tree, planner.step, name), target, result, f"{self.to}({name!r})")
                planner.add(stage, {target: [name]})
            elif target != name:
                planner.add(Copy(planner.step, name, target, kind), {target: [name]})
