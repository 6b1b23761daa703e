import math

from seqtool.errors import UsageError
from seqtool.expression.parse import draws_numbers
from seqtool.options.kinds import EXPRESSION, NAME, SEED, option
from seqtool.plan.planner import Planner
from seqtool.stages.formula import FilterCells, FilterRows
from seqtool.verbs.base import Example, ResultVerb
from seqtool.verbs.expression_verb import condition_of, over_cells


class Filter(ResultVerb):
    """Keep the cells, or the rows, where an expression holds.

    It keeps cells if the expression has a value for each cell, by default in every sequence column that is needed
    afterwards. It keeps whole rows if there is a value for each row. Null counts as false. For expressions, see
    seqtool set --help.
    """

    name = "filter"
    examples = (
        Example(
            "filter --where 'x > 5'",
            {"x": [[5, 6, 7], [1]], "y": [[10, 20, 30], [40]]},
            {"x": [[6, 7], []], "y": [[20, 30], []]},
        ),
        Example("filter --where 'len(x) > 1'", {"x": [[5, 6, 7], [1]]}, {"x": [[5, 6, 7]]}),
    )

    where: str = option(EXPRESSION, "What to keep. Quote it for the shell.")
    indices_as: str | None = option(NAME, "Add the positions, or row numbers, that were kept, as int64.")
    seed: int = option(SEED, "For random and randint.", default=0)

    def check(self) -> None:
        self.require("where")

    @property
    def results_version(self) -> int:
        return int(draws_numbers(self.where))

    def plan(self, planner: Planner) -> None:
        condition = condition_of(planner, self.where, self.seed, [self.as_] if self.as_ else [])
        if not condition.tree.extent.guides and math.prod(condition.tree.extent.shape) != 1:
            condition = over_cells(condition)
        guides, shape = condition.tree.extent
        if math.prod(shape) != 1:
            raise UsageError(f"--where needs one bool for each cell or row, and this has {list(shape)} of them")
        indices = None if self.indices_as is None else planner.new_name(self.indices_as, self.replace)
        if not guides:
            self.only_with(False, "an expression with a value for each cell", "as_")
            planner.names(self.columns)
            planner.add(FilterRows(condition, self.where, indices), {indices or "": []})
            return
        names = (
            self.select(planner, indices, all_by_default=True)
            if self.columns or set(planner.sequences()) - {indices}
            else []
        )
        if not self.columns:
            # A struct that the expression looks into is filtered whole, and a list inside a struct by itself.
            names += [
                name
                for name in guides
                if name not in planner.visible and not any(name.startswith(parent + ".") for parent in names)
            ]
            names += [name for name in guides if planner.is_row_tensor(name) and name not in names]
        sources = {target: source for source, target in self.targets(planner, names).items()}
        if indices in sources:
            raise UsageError(f"the step writes {indices!r} twice")
        stage = FilterCells(condition, self.where, sources, planner.types, indices, by_default=not self.columns)
        planner.add(stage, {indices or "": []} | {target: [source] for target, source in sources.items()})
