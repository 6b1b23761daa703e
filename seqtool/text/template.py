"""Renders a chat template as `transformers` does, in Jinja's sandbox, since a template is somebody else's program."""

import datetime
import json
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from seqtool.errors import DataError, UsageError
from seqtool.text.extra import library
from seqtool.text.messages import Message


class Template:
    def __init__(self, source: str, origin: str, tokens: Mapping[str, str]) -> None:
        """`tokens` are variables such as `eos_token`, and `origin` names the template in errors."""
        jinja2 = library("jinja2")
        from seqtool.text.sandbox import Sandbox

        self.source = source
        self._sandbox = sandbox = Sandbox()
        sandbox.filters["tojson"] = _to_json
        sandbox.globals |= {"raise_exception": _raise, "strftime_now": datetime.datetime.now().strftime}
        sandbox.globals |= {"documents": None, **tokens}
        try:
            self._template = sandbox.load(source)
        except jinja2.TemplateSyntaxError as error:
            raise UsageError(f"the chat template is wrong at line {error.lineno}: {error}", path=origin) from None
        except (RecursionError, SyntaxError) as error:
            raise UsageError(f"the chat template cannot be compiled: {error}", path=origin) from None

    def render(self, messages: Sequence[Message], tools: Any = None, prompt: bool = False) -> str:
        """Return a chat's text. With `prompt`, it ends in what opens the assistant's next turn."""
        try:
            return self._sandbox.render(self._template, messages=messages, tools=tools, add_generation_prompt=prompt)
        except Exception as error:
            raise DataError(f"the chat template fails: {error}") from error


def _to_json(value: Any, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    """Jinja's own filter would sort the keys and escape HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
