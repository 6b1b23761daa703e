"""What verbs share: how they choose their columns and name their results."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from seqtool.data.cell import Cell
from seqtool.data.types import ColumnType
from seqtool.errors import UsageError, shell_word
from seqtool.options.kinds import COLUMNS, FLAG, NAME, Options, flag_of, option
from seqtool.plan import values
from seqtool.plan.planner import Planner
from seqtool.runtime.resources import Resources


class Example(NamedTuple):
    """A step and the columns before and after it. It is shown in the help, and the tests run it."""

    step: str
    before: dict[str, list[Any]]
    after: dict[str, list[Any]]


class Verb(Options):
    """One step of a chain. The docstring is its help."""

    name: ClassVar[str]
    examples: ClassVar[tuple[Example, ...]] = ()
    # Whether it may end the reading early. Like `reads_twice`, it is asked before the input is opened.
    stops_early: ClassVar[bool] = False
    # Whether it has a `warm_up`, for which the input's size is looked up.
    warms_up: ClassVar[bool] = False

    def plan(self, planner: Planner) -> None:
        """Check the step against the columns, and add its stages."""
        raise NotImplementedError

    def warm_up(self, input_bytes: int, resources: Resources) -> None:
        """Begin slow work that needs no column, since opening a text input takes a pass over it."""

    @property
    def reads_twice(self) -> bool:
        """Whether it may need a pre-pass, for which a pipe is copied to disk."""
        return False

    @property
    def side_paths(self) -> dict[str, str]:
        """The paths of its stages' side outputs, by the option that names each."""
        return {}

    @property
    def tables_read(self) -> list[tuple[str, str]]:
        """The option and the path of each table that it reads besides its rows: a file, a folder or a glob."""
        return []

    @property
    def results_version(self) -> int | str:
        """A mark that changes with this step's results, so that --resume does not mix old shards with new."""
        return 0

    def words(self) -> list[str]:
        return [self.name, *super().words()]

    def require(self, *fields: str) -> None:
        for field in fields:
            if getattr(self, field) is None:
                raise UsageError(f"{flag_of(field)} is required")

    def require_one_of(self, *groups: str | tuple[str, ...]) -> None:
        """Require options of exactly one group. Those of one group go together."""
        fields = [(group,) if isinstance(group, str) else group for group in groups]
        flags_by_group = [self.given(*group) for group in fields]
        given = [flags[0] for flags in flags_by_group if flags]
        if len(given) > 1:
            raise UsageError(f"{given[0]} and {given[1]} do not go together")
        if not given:
            raise UsageError(f"one of {', '.join(flag_of(field) for group in fields for field in group)} is required")

    def only_with(self, condition: object, reason: str, *fields: str) -> None:
        """Refuse these options unless the condition holds."""
        flags = self.given(*fields)
        if flags and not condition:
            raise UsageError(f"{flags[0]} needs {reason}")

    def warn_if_idle(self, planner: Planner, condition: object, reason: str, field: str) -> None:
        """Warn of an option that has no effect unless the condition holds, where existing commands may give it."""
        if not condition and self.given(field):
            planner.warnings.append(f"{planner.step}: {flag_of(field)} has no effect without {reason}")


class ColumnVerb(Verb):
    """A verb that works on selected columns."""

    columns: Sequence[str] = option(COLUMNS, "The columns to work on.", default=(), short="-c")
    all_columns: bool = option(FLAG, "Work on every sequence column.", default=False)

    @property
    def takes_several(self) -> bool:
        """Whether the step could work on several columns."""
        return True

    def select(
        self, planner: Planner, *besides: object, any_kind: bool = False, all_by_default: bool = False
    ) -> list[str]:
        """Return the columns that -c names, or else the default ones.

        `besides` are the step's other columns, such as its --lengths. With `any_kind`, -c may name any column.
        """
        if self.columns:
            if self.all_columns:
                raise UsageError("-c and --all-columns do not go together")
            names = planner.names(self.columns)
            for name in () if any_kind else names:
                planner.sequence(name)
            return names
        names = [name for name in planner.sequences() if name not in besides]
        names = [name for name in names if not planner.is_row_tensor(name)] or names
        if not names and any_kind and len(planner.visible) == 1:
            return list(planner.visible)
        if not names:
            listing = ", ".join(f"{name!r} ({planner.types[name]})" for name in planner.visible) or "none"
            hint = f"The columns are: {listing}. "
            hint += "Flat values need --lengths-from or --npy-as row, and a field of a struct needs -c."
            if any("string" in str(planner.types[name]) for name in planner.visible):
                hint += " If lists were stored as JSON text, parse them when the file is written."
            raise UsageError("there is no sequence column to work on", hint=hint)
        if len(names) > 1 and not (self.all_columns or all_by_default):
            besides_one = ", or take them all with --all-columns" if self.takes_several else ""
            hint = f"Choose with -c {shell_word(names[0])}{besides_one}."
            raise UsageError(f"there are several sequence columns: {', '.join(map(repr, names))}", hint=hint)
        return names

    def cells(self, planner: Planner, names: Sequence[str], field: str, for_each: bool = False) -> dict[str, Cell]:
        selected = {name: planner.types[name] for name in names}
        return values.cells(getattr(self, field), flag_of(field), selected, planner.visible, for_each)

    def fills(self, planner: Planner, names: Sequence[str], field: str = "fill") -> dict[str, Cell]:
        # The default is 0 for tensor cells, and null for ragged lists.
        planner.prefer_tensors(names if getattr(self, field) is None and len(names) == 1 else ())
        selected = {name: planner.types[name] for name in names}
        return values.fills(getattr(self, field), flag_of(field), selected, planner.visible)


class ResultVerb(ColumnVerb):
    """A verb that has a result for each selected column."""

    as_: str | None = option(NAME, "Write the result to a new column.")
    replace: bool = option(FLAG, "Let a new column replace one of its name.", default=False)

    @property
    def takes_several(self) -> bool:
        return self.as_ is None

    def targets(self, planner: Planner, names: Sequence[str]) -> dict[str, str]:
        """Return the column that each selected column's result goes to."""
        if self.as_ is None:
            return {name: name for name in names}
        if len(names) > 1:
            raise UsageError(f"--as names one result, and {len(names)} columns are selected")
        return {names[0]: planner.new_name(self.as_, self.replace)}


def axis_of(axis: int, name: str, kind: ColumnType) -> int:
    """Check an axis, and return it counted from the first."""
    if not -kind.ndim <= axis < kind.ndim:
        raise UsageError(f"there is no axis {axis}: with its rows, {kind} has axes 0 to {kind.ndim - 1}", column=name)
    return axis % kind.ndim
