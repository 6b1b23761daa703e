from seqtool.data.types import MAX_ROW_CELLS
from seqtool.errors import UsageError
from seqtool.plan.planner import Planner, split_names
from seqtool.verbs.base import Example, ResultVerb
from seqtool.verbs.concat.stage import ConcatStage


class Concat(ResultVerb):
    """Join the cells of several columns within each row.

    The columns come in the order of -c, which may name one twice. A row that is null in any of them is null.
    """

    name = "concat"
    examples = (
        Example(
            "concat -c a,b --as ab",
            {"a": [[1, 2], []], "b": [[3], [4]]},
            {"a": [[1, 2], []], "b": [[3], [4]], "ab": [[1, 2, 3], [4]]},
        ),
    )

    def check(self) -> None:
        self.require("as_")

    def plan(self, planner: Planner) -> None:
        names = self.select(planner)
        # Unlike `select`, this keeps a name that repeats.
        parts = split_names(self.columns, names) or names
        kinds = [planner.types[name] for name in parts]
        for name, kind in zip(parts, kinds, strict=True):
            if (kind.element, kind.cell_shape) != (kinds[0].element, kinds[0].cell_shape):
                castable = kind.is_numeric and kinds[0].is_numeric and kind.cell_shape == kinds[0].cell_shape
                hint = f"Put this first: cast -c {name} --to {kinds[0].dtype} then ..." if castable else None
                raise UsageError(f"this is {kind}, but {parts[0]!r} is {kinds[0]}", hint=hint, column=name)
        lengths = [kind.length for kind in kinds if kind.length is not None]
        if sum(lengths) > MAX_ROW_CELLS:
            raise UsageError(f"a row can have at most {MAX_ROW_CELLS} cells, and these would have {sum(lengths)}")
        length = sum(lengths) if len(lengths) == len(kinds) else None
        joined = kinds[0]._replace(length=length, large=any(kind.large for kind in kinds))
        target = planner.new_name(self.as_ or "", self.replace)
        planner.add(ConcatStage(planner.step, parts, target, joined), {target: parts})
