"""Jinja's sandbox, which keeps a template from Python's objects, with limits that stop one that runs away."""

import threading
from collections.abc import Iterable, Sized
from typing import Any

from jinja2 import Template, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

# For one chat. Some published templates loop over all messages for each message.
MAX_STEPS = 20_000_000
# A call takes about as long as so many turns of a loop.
CALL_STEPS = 20
# Of a value that a template makes or keeps, in characters or items, and of a number.
MAX_SIZE = 1 << 26
MAX_BITS = 1 << 12


class _Generation(Extension):
    """Renders a {% generation %} block as its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
        self._verdicts: dict[tuple[type, str], bool] = {}
        self._thread = threading.local()
        self.filters |= {"counted": self._counted, "bounded": _bounded, "argument": _argument}

    def load(self, source: str) -> Template:
        tree = self.parse(source)
        for used in list(tree.find_all(nodes.Filter)):
            used.args = [_filtered(argument, "argument") for argument in used.args]
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = _filtered(loop.iter, "counted")
        for assignment in list(tree.find_all(nodes.Assign)):
            assignment.node = _filtered(assignment.node, "bounded")
        tree.set_environment(self)
        template = self.from_string(tree)
        # Each call copies them, and a plain dict is copied many times faster than Jinja's chain of two.
        template.globals = dict(template.globals)
        return template

    def render(self, template: Template, **variables: Any) -> str:
        self._thread.steps = 0
        return template.render(variables)

    def concat(self, parts: Iterable[str]) -> str:
        """Join what a template, a macro or a block writes."""
        kept, size = [], 0
        for part in parts:
            kept.append(part)
            size += len(part)
            if size > MAX_SIZE:
                raise SecurityError(f"it writes more than {MAX_SIZE:,} characters")
        return "".join(kept)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Cache the verdicts, which follow from a type and a name, and took half of a rendering's time."""
        key = type(obj), attr
        if key not in self._verdicts:
            self._verdicts[key] = super().is_safe_attribute(obj, attr, value)
        return self._verdicts[key]

    def call(self, context: Context, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        self._spend(CALL_STEPS)
        return _bounded(super().call(context, function, *map(_argument, arguments), **keywords))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for count, other in ((right, left), (left, right)):
            if isinstance(count, int) and isinstance(other, Sized):
                _check_size(count * len(other), MAX_SIZE)
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length()
            _check_size(bits * right if operator == "**" else bits + right.bit_length(), MAX_BITS)
        return super().call_binop(context, operator, left, right)

    def _counted(self, items: Iterable[Any]) -> Iterable[Any]:
        items = items if hasattr(items, "__len__") else list(items)
        self._spend(len(items))  # type: ignore[arg-type]
        return items

    def _spend(self, steps: int) -> None:
        self._thread.steps += steps
        if self._thread.steps > MAX_STEPS:
            raise SecurityError(f"it takes more than {MAX_STEPS:,} steps for one chat")


def _filtered(value: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(value, name, [], [], None, None, lineno=value.lineno)


def _bounded(value: Any) -> Any:
    if isinstance(value, (str, list, tuple)):
        _check_size(len(value), MAX_SIZE)
    return value


def _argument(value: Any) -> Any:
    """Check a value as `_bounded` does, or a number, which may be a width to fill."""
    if isinstance(value, int):
        _check_size(value, MAX_SIZE)
    return _bounded(value)


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise SecurityError("it makes a value that is too large")
