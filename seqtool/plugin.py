"""Write a verb of your own, for the command line and for Python alike. docs/plugins.md has the rules."""

import inspect
import pathlib
import types
import typing
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, dataclass_transform

import pyarrow as pa

from seqtool.errors import UsageError
from seqtool.options import kinds
from seqtool.options.kinds import Kind
from seqtool.plan.planner import Planner
from seqtool.verbs import BUILTIN
from seqtool.verbs.base import Example, Verb
from seqtool.verbs.batch import plan_batches
from seqtool.verbs.code_version import code_version

__all__ = ["BatchVerb", "Example", "option"]

_NO_DEFAULT: Any = object()
_RESERVED_FLAGS = ("--help", "-h", "--input", "-i", "--output", "-o")


class _Declaration(NamedTuple):
    help: str
    default: Any
    short: str | None


def option(help: str, *, default: Any = _NO_DEFAULT, short: str | None = None) -> Any:
    """Declare an option of a `BatchVerb`. Its annotation says what it takes, and without a default it is required.

    The annotation is int, float, str, bool, Path, a Literal, a list of one of these, or any of them `| None`.
    """
    return _Declaration(help, default, short)


@dataclass_transform(kw_only_default=True, frozen_default=True)
class BatchVerb(Verb):
    """A step that turns each batch of rows into another. A subclass has a `name`, options and `apply`."""

    _required: ClassVar[tuple[str, ...]] = ()

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return the result for a batch. Several threads call it at once, with batches of any size.

        It first gets an empty batch, and every later result must have the columns and types of that one's.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define apply(self, batch)")

    def __init_subclass__(cls) -> None:
        name = getattr(cls, "name", None)
        if isinstance(name, str) and name in BUILTIN:
            raise UsageError(f"{cls.__name__} takes the name of the built-in verb {name!r}", hint="Choose another.")
        declared = {field: value for field, value in vars(cls).items() if isinstance(value, _Declaration)}
        # Any other attribute is a constant of the class, and must not become a field.
        cls.__annotations__ = {field: hint for field, hint in inspect.get_annotations(cls).items() if field in declared}
        hints = typing.get_type_hints(cls)
        required = [field for field in cls._required if field not in declared]
        for field, declaration in declared.items():
            try:
                _check_spelling(field, declaration.short)
                kind, default = _kind_and_default(hints.get(field), declaration.default)
            except ValueError as error:
                raise UsageError(f"the option {field!r} of {cls.__name__} {error}") from None
            help = declaration.help
            if default is _NO_DEFAULT:
                required.append(field)
                help, default = f"{help} [required]", None
            setattr(cls, field, kinds.option(kind, help, default=default, short=declaration.short))
        cls._required = tuple(required)
        super().__init_subclass__()

    def __post_init__(self) -> None:
        if not isinstance(getattr(self, "name", None), str):
            raise UsageError(f"{type(self).__name__} has no name", hint='Give the class one, as in: name = "scale"')
        self.require(*self._required)
        super().__post_init__()

    def __getstate__(self) -> dict[str, Any]:
        """Return the options alone, so that a worker loads for itself what a cached property holds."""
        return {declared.field: getattr(self, declared.field) for declared in self.options()}

    def plan(self, planner: Planner) -> None:
        plan_batches(planner, self.apply)

    @property
    def results_version(self) -> str:
        return code_version(type(self), BatchVerb)


def _check_spelling(field: str, short: str | None) -> None:
    if hasattr(BatchVerb, field) or field == "name":
        raise ValueError(f"hides an attribute of every verb; call it {field}_, which is spelled {kinds.flag_of(field)}")
    if short is not None and not (len(short) == 2 and short[0] == "-" and short[1].isalpha()):
        raise ValueError(f"needs a short form such as '-n', not {short!r}")
    for flag in (kinds.flag_of(field), short):
        if flag in _RESERVED_FLAGS:
            raise ValueError(f"is spelled {flag}, which belongs to the command")


def _kind_and_default(annotation: Any, default: Any) -> tuple[Kind, Any]:
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        alternatives = [each for each in typing.get_args(annotation) if each is not types.NoneType]
        if len(alternatives) == 1:
            return _kind_and_default(alternatives[0], None if default is _NO_DEFAULT else default)
    if annotation is bool and default in (_NO_DEFAULT, False):
        return kinds.FLAG, False
    kind = _kind_of(annotation)
    if default is _NO_DEFAULT or default is None:
        return kind, default
    try:
        return kind, kind.convert(default)
    except ValueError as error:
        raise ValueError(f"takes {error}, and has the default {default!r}") from None


def _kind_of(annotation: Any) -> Kind:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return _one_of({str(value): value for value in arguments})
    if origin in (list, Sequence) and arguments:
        return _list_of(_kind_of(arguments[0]))
    if annotation is bool:
        return _one_of({"true": True, "false": False})
    if annotation is pathlib.Path:
        return kinds.FILE._replace(convert=lambda value: pathlib.Path(kinds.FILE.convert(value)))
    if annotation in (int, float, str):
        return {int: kinds.INTEGER, float: kinds.NUMBER, str: kinds.text("TEXT")}[annotation]
    raise ValueError("needs one of these annotations: int, float, str, bool, Path, Literal[...], list[...], ... | None")


def _one_of(values: dict[str, Any]) -> Kind:
    words = kinds.choice(*values)
    return words._replace(convert=lambda given: given if given in values.values() else values[words.convert(given)])


def _list_of(item: Kind) -> Kind:
    """Return the kind of a list whose entries are given between commas, or by repeating the option."""
    entries = kinds.list_of(item)

    def convert(value: Any) -> list[Any]:
        joined = ",".join(value) if isinstance(value, kinds.Repeated) else value
        return [] if isinstance(joined, str) and not joined else list(entries.convert(joined))

    return item._replace(metavar=entries.metavar, convert=convert, repeats=True)
