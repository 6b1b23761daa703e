from seqtool.compute.key_table import is_key_type
from seqtool.errors import UsageError, shell_word
from seqtool.options.kinds import FILE, INT64_MAX, PATH, option, whole_number
from seqtool.plan.planner import Planner
from seqtool.stages.base import SideOutput
from seqtool.verbs.base import Example, ResultVerb
from seqtool.verbs.categorify.counting import CountValues
from seqtool.verbs.categorify.lookup import LookUpValues
from seqtool.verbs.categorify.vocabulary import id_type, vocabulary_schema


class Categorify(ResultVerb):
    """Replace a column's values, or a sequence's cells, by int32 ids.

    0 is left for padding, and 1 stands for null, rare and unknown values. The others count from 2 by falling frequency,
    and those of equal frequency by value. A vocabulary is a table of `value`, `id` and `count`.
    """

    name = "categorify"
    examples = (Example("categorify", {"x": [["b", "c"], ["c", None, "a"]]}, {"x": [[4, 2], [2, 1, 3]]}),)

    vocab_out: str | None = option(PATH._replace(metavar="F"), "Write the vocabulary here, together with the output.")
    vocab: str | None = option(FILE._replace(metavar="F"), "Take the ids from this vocabulary, and count nothing.")
    min_count: int = option(whole_number(0, INT64_MAX), "A value that comes less often is rare.", default=1)

    def check(self) -> None:
        if self.vocab is not None and self.vocab_out is not None:
            raise UsageError("--vocab and --vocab-out do not go together")

    @property
    def side_paths(self) -> dict[str, str]:
        return {} if self.vocab_out is None else {"--vocab-out": self.vocab_out}

    @property
    def tables_read(self) -> list[tuple[str, str]]:
        return [] if self.vocab is None else [("--vocab", self.vocab)]

    @property
    def takes_several(self) -> bool:
        return False

    def plan(self, planner: Planner) -> None:
        source, *others = self.select(planner, any_kind=True)
        if others:
            hint = "Give each column its own step. To share a vocabulary, write it with --vocab-out in an earlier run."
            raise UsageError(f"categorify takes one column, and {1 + len(others)} are selected", hint=hint)
        kind, target = planner.types[source], self.targets(planner, [source])[source]
        if not is_key_type(kind.element):
            fields = getattr(kind.element, "names", None)
            way_out = f"Choose one field, as in -c {shell_word(f'{source}.{fields[0]}')} --as ids" if fields else None
            raise UsageError(
                f"categorify needs numbers, times or text, and this is {kind}", hint=way_out, column=source
            )
        if self.vocab is not None:
            planner.add(
                LookUpValues(planner.step, source, target, kind, self.vocab, self.min_count), {target: [source]}
            )
            return
        tables = [SideOutput(flag, path, vocabulary_schema(kind.element)) for flag, path in self.side_paths.items()]
        stage = CountValues(planner.step, source, target, id_type(kind), self.min_count, tables)
        planner.add(stage, {target: [source]})
