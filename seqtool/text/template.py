"""Renders a chat template as `transformers` does, in Jinja's sandbox, since a template is somebody else's program."""

import datetime
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from seqtool.errors import DataError, UsageError
from seqtool.text.extra import library
from seqtool.text.messages import Message


class Template:
    def __init__(self, source: str, origin: str, tokens: Mapping[str, str]) -> None:
        """`tokens` are variables such as `eos_token`, and `origin` names the template in errors."""
        jinja2 = library("jinja2")
        self.source = source
        environment = library("jinja2.sandbox").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_generation_tag(), "jinja2.ext.loopcontrols"]
        )
        environment.is_safe_attribute = _remembered(environment.is_safe_attribute)
        environment.filters["tojson"] = _to_json
        environment.globals |= {"raise_exception": _raise, "strftime_now": datetime.datetime.now().strftime}
        environment.globals |= {"documents": None, **tokens}
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise UsageError(f"the chat template is wrong at line {error.lineno}: {error}", path=origin) from None
        # Each call copies them, and a plain dict is copied many times faster than Jinja's chain of two.
        self._template.globals = dict(self._template.globals)

    def render(self, messages: Sequence[Message], tools: Any = None, prompt: bool = False) -> str:
        """Return a chat's text. With `prompt`, it ends in what opens the assistant's next turn."""
        try:
            return str(self._template.render(messages=messages, tools=tools, add_generation_prompt=prompt))
        except Exception as error:
            raise DataError(f"the chat template fails: {error}") from error


def _remembered(is_safe: Callable[[Any, str, Any], bool]) -> Callable[[Any, str, Any], bool]:
    """Cache the sandbox's verdicts, which follow from a type and a name, and took half of a rendering's time."""
    verdicts: dict[tuple[type, str], bool] = {}

    def is_safe_attribute(owner: Any, name: str, value: Any) -> bool:
        key = type(owner), name
        if key not in verdicts:
            verdicts[key] = is_safe(owner, name, value)
        return verdicts[key]

    return is_safe_attribute


def _generation_tag() -> type:
    """Return the extension that renders a {% generation %} block as its body."""

    def parse(_: object, parser: Any) -> Any:
        line = next(parser.stream).lineno
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return library("jinja2.nodes").Scope(body, lineno=line)

    return type("Generation", (library("jinja2.ext").Extension,), {"tags": {"generation"}, "parse": parse})


def _to_json(value: Any, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    """Jinja's own filter would sort the keys and escape HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
