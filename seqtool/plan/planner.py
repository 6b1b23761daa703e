"""What a verb plans with: the table's columns as they stand before its step, and the stages so far."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool.data import provenance, verbatim
from seqtool.data.annotations import Annotations
from seqtool.data.from_arrow import column_type
from seqtool.data.nested_lists import inner_axes
from seqtool.data.text_key import TextKey
from seqtool.data.types import ColumnType, Schema
from seqtool.errors import UsageError, unknown_column
from seqtool.options.run import SPLIT
from seqtool.plan import globs
from seqtool.stages.base import Stage
from seqtool.stages.counters import Ledger, Step
from seqtool.stages.fused import Fused
from seqtool.stages.program import Number, Op, Program, fixed_length_after

# No step adds more operators than this to a column.
OPS_IN_A_STEP = 7


class LeftOut(NamedTuple):
    """Why a column ends at a step."""

    step: Step
    cause: str
    needs_consent: bool  # whether --keep or --drop must leave it out too


class TensorsWanted(Exception):
    """Asks to plan the step again, with a column of nested lists read as tensor cells."""

    def __init__(self, name: str, may_be_ragged: bool) -> None:
        self.name = name
        self.may_be_ragged = may_be_ragged  # the step then takes the lists as they are


def split_names(words: Iterable[str], known: Collection[str]) -> list[str]:
    """Split words such as `a,b` at their commas, unless a word is itself a known name."""
    return [name for word in words for name in ([word] if word in known else word.split(","))]


class Planner:
    def __init__(self, schema: Schema, facts: Mapping[str, Any]) -> None:
        self.types = dict(schema.types)  # hidden columns too
        self.visible = [name for name in schema.types if not name.startswith(verbatim.PREFIX)]
        self.untouched = dict(schema.untouched)
        self.stages: list[Stage] = []
        self.step = Step(0, "reading")
        # For each step, the columns whose cells went into each column that it wrote.
        self.lineage: dict[int, dict[str, list[str]]] = {}
        self.left_out: dict[str, LeftOut] = {}
        self.annotations = Annotations.read(schema.metadata)
        self.provenance = provenance.read(schema.metadata)
        self.warnings: list[str] = []
        self.source_column: str | None = None  # of --source-as
        self.text_keys: list[TextKey] = []
        # What pre-passes have found so far. A step that lacks a fact adds the aggregate which finds it.
        self.facts = facts
        self.writes_splits = False  # whether rows go to an output for each value of the column `split`
        # Told of each struct field that the chain uses.
        self.on_field: Callable[[str], None] = lambda _: None
        # Sequences that a step works on only if it names them, such as the chats that have been tokenized.
        self.passed_over: set[str] = set()
        # Whether the step leaves each cell in its place, so that it may change one field of a list of structs.
        self.keeps_places = False
        self.looked_at: list[str] = []  # by the step
        # The types of the nested lists that are tensor cells by now, and that no step has changed.
        self.read_as_tensors: dict[str, ColumnType] = {}
        self.lacks_shapes = False  # whether any were, which shows that the input stores no fixed lengths
        self.found_ragged: set[str] = set()  # the nested lists that this step gets as they are, though it has asked
        self.writes_matrix = False  # whether the output is a sparse matrix
        # For such an output: the columns of positions that sparsify has made, with the length of its rows.
        self.matrix_widths: dict[str, int] = {}
        self._hidden = self.types.keys() - set(self.visible)
        # The struct fields that the step uses as columns, each with its column and its path there.
        self.fields: dict[str, tuple[str, list[str]]] = {}

    def begin(self, step: Step) -> None:
        self.step, self.keeps_places, self.looked_at, self.found_ragged = step, False, [], set()

    def has(self, name: str) -> bool:
        """Return whether the user's name is a column's: whole, or as a dotted path into a struct."""
        return name in self.visible or name in self.fields or self._extract_field(name)

    def find(self, name: str) -> ColumnType:
        if self.has(name):
            self.looked_at.append(name)
            return self.types[name]
        if name in self.left_out:
            step, cause, _ = self.left_out[name]
            raise UsageError(
                f"the column ends at {step}: {cause}", hint="Leave it out, or use it earlier.", column=name
            )
        raise unknown_column(name, self.visible)

    def names(self, given: Iterable[str]) -> list[str]:
        """Return the columns in words such as `a,b` or `Jet_*`, each once."""
        return list(dict.fromkeys(self.spelled_out(given)))

    def spelled_out(self, given: Iterable[str]) -> list[str]:
        """Return the columns in these words, with those that repeat."""
        names = []
        for word in split_names(given, self.visible):
            if not globs.is_glob(word) or self.has(word) or word in self.left_out:
                names.append(word)
            elif found := globs.matches(word, self.visible, self.types):
                names += found
            else:
                raise globs.no_match(word, self.visible)
        for name in names:
            self.find(name)
        return names

    def prefer_tensors(self, names: Iterable[str]) -> None:
        """Have those of the columns that are nested lists of one shape read as tensor cells."""
        for name in names:
            if name not in self.found_ragged and inner_axes(self.types[name]):
                raise TensorsWanted(name, may_be_ragged=True)

    def allow_new_field(self, name: str) -> None:
        """Take a name that the step writes for a field, if all before its last dot is a struct or a list of them."""
        if self.has(name) or "." not in name:
            return
        from seqtool.stages.fields import holds_structs

        owner, _, key = name.rpartition(".")
        if key and self.has(owner) and holds_structs(self.types[owner].arrow):
            parent, keys = self.fields.get(owner, (owner, []))
            self.fields[name] = parent, [*keys, key]

    def sequences(self) -> list[str]:
        return [name for name in self.visible if self.types[name].is_sequence and name not in self.passed_over]

    def is_row_tensor(self, name: str) -> bool:
        """Return whether the column holds one tensor for each row, such as a mean of frames, and not a row's cells."""
        return name in self.annotations.row_tensors and self.types[name].length is not None

    def sequence(self, name: str, purpose: str = "the step") -> ColumnType:
        kind = self.find(name)
        if not kind.is_sequence:
            hint = f"The sequence columns are: {', '.join(map(repr, self.sequences())) or 'none'}."
            if "string" in str(kind):
                hint += " If its lists were stored as JSON text, parse them when the file is written."
            raise UsageError(f"{purpose} needs a sequence, and this has one {kind} a row", hint=hint, column=name)
        return kind

    def row_number(self, number: int | str, flag: str) -> int | str:
        """Check the N|COL of an option."""
        if isinstance(number, str):
            kind = self.find(number)
            if kind.is_sequence or not kind.is_integer:
                raise UsageError(f"{flag} needs one integer a row, and this is {kind}", column=number)
        return number

    def split_type(self, touched: Collection[str]) -> ColumnType | None:
        """Return the type of `split` if a step that moves cells between rows must keep the splits apart.

        It need not if the output is not written by split, or if that column is among the step's own, the `touched`.
        """
        has_splits = self.writes_splits and SPLIT in self.visible and SPLIT not in touched
        return self.types[SPLIT] if has_splits and not self.types[SPLIT].is_sequence else None

    def note_key(self, name: str, is_ordered: bool) -> None:
        """Note that the step orders or hashes by a column. If it is text, the input is asked whether rightly so."""
        sources = [name] if self.types[name].element == pa.string() else []
        for stage in reversed(self.stages):
            # A column that the stage reads and writes is made of itself.
            made = [source for source in sources if source in stage.writes and source not in stage.reads]
            if made:
                sources = [*(source for source in sources if source not in made), *stage.reads]
        self.text_keys += [TextKey(source, str(self.step), is_ordered) for source in dict.fromkeys(sources)]

    def new_name(self, name: str, replace: bool) -> str:
        if name in self.lineage.get(self.step.number, {}):
            raise UsageError(f"the step writes {name!r} twice")
        if self.has(name) and not replace:
            raise UsageError(f"the column {name!r} exists", hint="Choose another name, or add --replace.")
        return name

    def hidden(self, purpose: str) -> str:
        """Return a name for a column that only stages see."""
        name = f"<{purpose}, step {self.step.number}>"
        while name in self.visible:
            name += "'"
        self._hidden.add(name)
        return name

    def declare(self, name: str, kind: ColumnType, sources: Sequence[str] = (), hidden: bool = False) -> None:
        """Note that this step writes a column, whose cells come from `sources`."""
        source_types = {source: self.types.get(source, kind) for source in sources}
        self.types[name] = kind
        self.read_as_tensors.pop(name, None)
        self.matrix_widths.pop(name, None)
        if not hidden:
            self.untouched.pop(name, None)
            self.passed_over.discard(name)
            written = self.lineage.setdefault(self.step.number, {})
            # A step of several stages may go on from its own result.
            earlier = written.get(name, [name])
            written[name] = [origin for source in sources for origin in (earlier if source == name else [source])]
            if name not in self.visible and name not in self.fields:
                self.visible.append(name)
            if self.step.number:
                self.annotations.note_result(name, kind, source_types)

    def add(
        self, stage: Stage, sources: Mapping[str, Sequence[str]] | None = None, hidden: bool = False, drops: bool = True
    ) -> None:
        """Append a stage, and declare the columns that it writes.

        Unless `sources` says otherwise, an overwritten column comes from itself, and a new sequence from the sequences
        that the stage reads. Cells that go in and do not come out count as dropped. Without `drops` they are no data,
        such as padding, and the stage is not counted for.
        """
        self.stages.append(stage)
        read = [name for name in stage.reads if self._is_user_sequence(name)]
        own_sources: dict[str, Sequence[str]] = {}
        for name, kind in stage.writes.items():
            new_sources = read if kind.is_sequence else []
            own_sources[name] = (sources or {}).get(name, [name] if name in self.types else new_sources)
            self.declare(name, kind, own_sources[name], hidden)
        # The rows after a limit are never read, so they cannot be counted.
        may_lose_cells = not stage.only_reorders and stage.row_limit is None
        if drops and may_lose_cells and self.step.number:
            stage.ledger = Ledger(own_sources, self._hidden)

    def _is_user_sequence(self, name: str) -> bool:
        return name not in self._hidden and name in self.types and self.types[name].is_sequence

    def keep_only(self, names: Sequence[str], cause: str, unasked: Collection[str] = ()) -> None:
        """End the other columns, at a step whose rows are not its input's. To lose the `unasked` needs consent."""
        for name in self.visible:
            if name not in names and not (name in self.left_out and self.left_out[name].needs_consent):
                self.left_out[name] = LeftOut(self.step, cause, name in unasked)
        self.visible = list(names)
        self.fields.clear()

    def fuse(self, sources: Iterable[str], operands: Iterable[Number | None] = ()) -> Fused:
        """Return the fused stage for this step: the last one, if it can take the step. Call it once, before `moved`."""
        last = self.stages[-1] if self.stages else None
        columns = [name for name in operands if isinstance(name, str)]
        if not (isinstance(last, Fused) and last.can_extend(sources, columns, OPS_IN_A_STEP)):
            last = Fused(self.step)
            self.stages.append(last)
        return last

    def moved(self, source: str | Program, target: str, *ops: Op) -> Program:
        """Return the program of a column, or a program, with more operators. Only `assign` writes it."""
        if isinstance(source, str):
            source = self._fused.programs.get(source) or Program(source, self.types[source])
        stamped = tuple(op._replace(step=self.step, column=target) for op in ops)
        kind = source.type.with_length(fixed_length_after(source.type.length, stamped))
        return source._replace(type=kind, ops=source.ops + stamped)

    def assign(self, name: str, program: Program, sources: Sequence[str] = ()) -> None:
        self._fused.assign(self.step, name, program)
        self.declare(name, program.type, sources)

    def move(self, targets: Mapping[str, str], ops: Mapping[str, Sequence[Op]]) -> None:
        """Plan a step that only runs operators on each source column."""
        if self.stages and self.stages[-1].absorb(self.step, targets, ops):
            for source, target in targets.items():
                self.declare(target, self.stages[-1].writes[target], [source])
            return
        self.fuse(targets, (number for each in ops.values() for op in each for number in (op.a, op.b)))
        for source, target in targets.items():
            self.assign(target, self.moved(source, target, *ops[source]), [source])

    def longest(self, programs: Mapping[str, Program]) -> dict[str, int | None]:
        """Return each program's longest row over the whole input, or None until a pre-pass has found it."""
        lengths = {key: program.type.length for key, program in programs.items()}
        names = {key: self.hidden(f"lengths of {key}") for key, length in lengths.items() if length is None}
        if any(name not in self.facts for name in names.values()):
            from seqtool.stages.aggregates import Longest

            # The programs start from the input of the fused stage, which is the last.
            self.stages.insert(-1, Longest(self.step, {name: programs[key] for key, name in names.items()}))
        return lengths | {key: self.facts.get(name) for key, name in names.items()}

    def may_have_length(self, name: str, length: int) -> bool:
        """Return whether a ragged column may be one of this fixed length, in an input that could not say so.

        That is False until a pre-pass has looked at its rows.
        """
        fact = f"<rows of {length} in {name}, {self.step}>"
        if self.lacks_shapes and fact not in self.facts:
            from seqtool.stages.nested_lists import HasLength

            self.stages.append(HasLength(self.step, fact, name, length))
        return bool(self.facts.get(fact))

    @property
    def _fused(self) -> Fused:
        assert isinstance(self.stages[-1], Fused), "call fuse() first"
        return self.stages[-1]

    def _extract_field(self, name: str) -> bool:
        for parent in sorted(
            (column for column in self.visible if name.startswith(column + ".")), key=len, reverse=True
        ):
            from seqtool.stages.fields import ExtractField, field_type

            keys = name[len(parent) + 1 :].split(".")
            found = field_type(self.types[parent].arrow, keys)
            if found is not None:
                self.add(ExtractField(self.step, parent, keys, name, column_type(found)), hidden=True)
                self.fields[name] = parent, keys
                self.on_field(name)
                return True
        return False
