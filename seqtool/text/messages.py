"""Brings a row's messages to the form that chat templates read."""

import json
from typing import Any, TypeAlias

from seqtool.errors import DataError

Message: TypeAlias = dict[str, Any]

ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool", "ipython")}
ROLES |= {"human": "user", "gpt": "assistant", "function_call": "assistant", "observation": "tool"}  # ShareGPT's
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")


def read_messages(given: list[Any]) -> list[Message]:
    if not given:
        raise DataError("the chat has no messages", hint="Drop such rows first: filter --where 'len(COLUMN) > 0'")
    return [entry if _is_plain(entry) else _message(entry, number) for number, entry in enumerate(given)]


def _is_plain(given: Any) -> bool:
    """Return whether a message is in its form already, as most are."""
    is_pair = isinstance(given, dict) and len(given) == 2
    return is_pair and given.get("role") in ("user", "assistant", "system") and isinstance(given.get("content"), str)


def read_tools(given: Any) -> Any:
    """Return a row's tool definitions, which may be stored as JSON text, or None if it has none."""
    if isinstance(given, str):
        return (_parsed(given, "the list of tools") if given else None) or None
    tools = [_parsed(tool, "a tool") if isinstance(tool, str) else _without_nulls(tool) for tool in given or ()]
    return tools or None


def _message(given: Any, number: int) -> Message:
    message = _parsed(given, f"message {number}") if isinstance(given, str) else _without_nulls(given)
    if not isinstance(message, dict):
        raise DataError(f"message {number} is {'null' if message is None else 'not an object'}")
    message = {key: value for key, value in message.items() if value is not None}
    if "role" not in message and "from" in message:
        message |= {"role": message.pop("from"), "content": message.pop("value", None)}
    role = message.get("role")
    if not isinstance(role, str) or role not in ROLES:
        cause = f"message {number} has " + ("no role" if role is None else f"the unknown role {role!r}")
        raise DataError(cause, hint=f"The roles are: {', '.join(ROLES)}.")
    message["role"] = ROLES[role]
    if role == "function_call":
        calls = _parsed(message.get("content") or "", f"the call in message {number}")
        calls = calls if isinstance(calls, list) else [calls]
        message |= {"content": "", "tool_calls": [{"type": "function", "function": call} for call in calls]}
    if message.setdefault("content", None) is None and not message.get("tool_calls"):
        raise DataError(f"message {number} has no content")
    for key in _REASONING_KEYS:
        if message.get(key) is not None:
            return {"thinking": message[key], **message, "reasoning_content": message[key]}
    return message


def _without_nulls(value: Any) -> Any:
    """Drop null fields, since a column gives each object the fields of all the others."""
    if isinstance(value, dict):
        return {key: _without_nulls(entry) for key, entry in value.items() if entry is not None}
    return [_without_nulls(entry) for entry in value] if isinstance(value, list) else value


def _parsed(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError) as error:
        raise DataError(f"{what} is not JSON: {error}") from None
