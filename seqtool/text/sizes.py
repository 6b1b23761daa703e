"""About how many characters a chat template's operation would make, as known before it runs."""

import re
from collections.abc import Callable, ItemsView, Mapping, Sequence, ValuesView
from typing import Any

# For an item's separator, and for one that is no text.
_ITEM_SIZE = 4


def text_size(value: Any, most: int) -> int:
    """Return a value's size as text, or some size past `most`. What a list holds many times counts each time."""
    size, waiting = 0, [value]
    while waiting and size <= most:
        part = waiting.pop()
        if isinstance(part, str | bytes):
            size += len(part)
        elif isinstance(part, list | tuple | dict | ItemsView | ValuesView):
            size += _ITEM_SIZE * len(part)
            waiting += [*part, *part.values()] if isinstance(part, dict) else part
    return size


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _replacements(text: Any, arguments: Sequence[Any]) -> int:
    return _text(text).count(_text(arguments[0]) if arguments else "")


# The methods and filters that fill a width or repeat an argument. For each, how often at most, from its subject and its
# positional arguments.
REPEATS: Mapping[str, Callable[[Any, Sequence[Any]], int]] = {
    "replace": _replacements,
    "join": lambda items, _: len(items),
    "indent": lambda text, _: len(_text(text).splitlines()) + 1,
    "expandtabs": lambda text, _: _text(text).count("\t"),
    **dict.fromkeys(["tojson", "translate", "urlize", "wordwrap"], lambda value, _: len(_text(value))),
    **dict.fromkeys(["batch", "slice"], lambda *_: 1),
    **dict.fromkeys(["center", "ljust", "rjust", "zfill", "to_bytes", "round"], lambda *_: 1),
}


def added_size(name: str, subject: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], most: int) -> int:
    """Return a bound on what one of REPEATS adds to its subject. A number counts as a width."""
    # What `replace` looks for is not in its result.
    used = [*(arguments[1:2] if name == "replace" else arguments), *keywords.values()]
    widest = max((abs(each) if isinstance(each, int) else text_size(each, most) for each in used), default=0)
    return widest and widest * REPEATS[name](subject, arguments)


def formatted_size(pattern: Any, values: Sequence[Any], most: int) -> int:
    """Return a bound on the fields of a pattern of `%` or of `format`."""
    pattern = _text(pattern)
    fields = re.findall(r"%(?:\(.*?\))?[-+ #\d.*]*|\{[^}]*", pattern, re.DOTALL)
    widths = [int(digits[:20]) for field in fields for digits in re.findall(r"[1-9]\d*", field)]
    if any("*" in field or "{" in field.lstrip("{") for field in fields):
        # A width is among the values.
        widths += [int(digits[:20]) for digits in re.findall(r"[1-9]\d*", str(values))]
    return len(fields) * (max(widths, default=0) + text_size(values, most))
