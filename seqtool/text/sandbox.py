"""Jinja's sandbox, which keeps a template from Python's objects, with limits that stop one that runs away."""

import functools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any

from jinja2 import Template, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from seqtool.text.metering import Metering
from seqtool.text.sizes import REPEATS, added_size, formatted_size, text_size

# For one chat. Some published templates loop over all messages for each message.
MAX_STEPS = 20_000_000
# A call takes about as long as so many turns of a loop.
CALL_STEPS = 20
# Of a value that a template makes or keeps, in characters or items, and of a number.
MAX_SIZE = 1 << 26
MAX_BITS = 1 << 12
# Of all values that it makes for one chat, in characters. A list's item takes about as much memory as ITEM_CHARACTERS.
MAX_TOTAL = 1 << 30
ITEM_CHARACTERS = 64
_GROWING = {*REPEATS, "format", "format_map"}


class _Generation(Extension):
    """Renders a {% generation %} block as its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _Namespace(Namespace):
    def __repr__(self) -> str:
        """Jinja's own would spell out all that it holds, which nothing bounds."""
        return "<Namespace>"


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**", "%"])

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
        self._verdicts: dict[tuple[type, str], bool] = {}
        self._thread = threading.local()
        self.filters |= {"counted": self._counted, "bounded": _bounded}
        self.filters |= {"made": self._made, "added": self._added, "spelled": self._spelled}
        self.globals["namespace"] = _Namespace
        del self.globals["lipsum"]

    def load(self, source: str) -> Template:
        tree = Metering().visit(self.parse(source))
        self.filters |= {name: _guarded(name, own) for name, own in self.filters.items() if name in _GROWING}
        tree.set_environment(self)
        template = self.from_string(tree)
        # Each call copies them, and a plain dict is copied many times faster than Jinja's chain of two.
        template.globals = dict(template.globals)
        return template

    def render(self, template: Template, **variables: Any) -> str:
        self._thread.steps = self._thread.total = 0
        return template.render(variables)

    def concat(self, parts: Iterable[str]) -> str:
        """Join what a template, a macro or a block writes."""
        kept, size = [], 0
        for part in parts:
            kept.append(part)
            size += len(part)
            if size > MAX_SIZE:
                raise SecurityError(f"it writes more than {MAX_SIZE:,} characters")
        self._add_to_total(size)
        return "".join(kept)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Cache the verdicts, which follow from a type and a name, and took half of a rendering's time."""
        key = type(obj), attr
        if key not in self._verdicts:
            self._verdicts[key] = super().is_safe_attribute(obj, attr, value)
        return self._verdicts[key]

    def call(self, context: Context, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        self._spend(CALL_STEPS)
        # Jinja wraps `format`.
        method = function if hasattr(function, "__self__") else getattr(function, "__wrapped__", function)
        name, subject = getattr(method, "__name__", None), getattr(method, "__self__", None)
        if name in _GROWING and subject is not None:
            own = {key: value for key, value in keywords.items() if key not in ("_loop_vars", "_block_vars")}
            if name == "join" and arguments:
                arguments = (list(arguments[0]), *arguments[1:])
                _check_growth(name, arguments[0], [subject], own)
            else:
                _check_growth(name, subject, arguments, own)
        result = _bounded(super().call(context, function, *arguments, **keywords))
        if isinstance(subject, str | bytes) and isinstance(result, list | tuple):
            # The pieces of a text are new too.
            self._add_to_total(len(subject))
        return self._made(result)

    def call_filter(self, *arguments: Any, **keywords: Any) -> Any:
        """Apply a filter for `map`."""
        return self._made(super().call_filter(*arguments, **keywords))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%":
            if isinstance(left, str | bytes):
                _check_growth("format", left, [right], {})
            return left % right
        for count, other in ((right, left), (left, right)):
            if isinstance(count, int) and isinstance(other, Sized):
                _check_size(count * text_size(other, MAX_SIZE), MAX_SIZE)
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length()
            _check_size(bits * right if operator == "**" else bits + right.bit_length(), MAX_BITS)
        return super().call_binop(context, operator, left, right)

    def _counted(self, items: Iterable[Any]) -> Iterable[Any]:
        items = items if hasattr(items, "__len__") else list(items)
        self._spend(len(items))  # type: ignore[arg-type]
        return items

    def _made(self, value: Any) -> Any:
        """Count a new value towards the total. What a list holds has been counted, or is the chat's own."""
        if isinstance(value, (str, bytes)):
            self._add_to_total(len(value))
        elif isinstance(value, (list, tuple, dict)):
            self._add_to_total(ITEM_CHARACTERS * len(value))
        return value

    def _added(self, result: Any, *others: Any) -> Any:
        for other in others:
            result = _bounded(result + other)
        return self._made(result)

    def _spelled(self, value: Any) -> Any:
        """Count a value that is about to become part of a text."""
        self._add_to_total(ITEM_CHARACTERS + (len(value) if isinstance(value, str) else text_size(value, MAX_TOTAL)))
        return value

    def _add_to_total(self, size: int) -> None:
        self._thread.total += size
        if self._thread.total > MAX_TOTAL:
            raise SecurityError(f"its values for one chat have more than {MAX_TOTAL:,} characters in all")

    def _spend(self, steps: int) -> None:
        self._thread.steps += steps
        if self._thread.steps > MAX_STEPS:
            raise SecurityError(f"it takes more than {MAX_STEPS:,} steps for one chat")


def _bounded(value: Any) -> Any:
    if isinstance(value, str):
        _check_size(len(value), MAX_SIZE)
    elif isinstance(value, (list, tuple, dict)):
        _check_size(text_size(value, MAX_SIZE), MAX_SIZE)
    return value


def _guarded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the filter with a check before it, which holds under `map` too."""
    # Jinja gives some filters its context first.
    skipped = int(hasattr(function, "jinja_pass_arg"))

    @functools.wraps(function)
    def guarded(*given: Any, **keywords: Any) -> Any:
        subject, *arguments = given[skipped:]
        subject = list(subject) if name == "join" else subject
        _check_growth(name, subject, arguments, keywords)
        return function(*given[:skipped], subject, *arguments, **keywords)

    return guarded


def _check_growth(name: str, subject: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """Refuse an operation that would make too large a value, before it asks for the memory."""
    _bounded(subject)
    if name in REPEATS:
        _check_size(added_size(name, subject, arguments, keywords, MAX_SIZE), MAX_SIZE)
    else:
        _check_size(formatted_size(subject, _bounded([*arguments, *keywords.values()]), MAX_SIZE), MAX_SIZE)


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise SecurityError("it makes a value that is too large")
