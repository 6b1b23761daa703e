"""A chain in a text file: a step a line, and `#` for comments."""

import json
import re
import unicodedata
from typing import Any

from seqtool.errors import RunError, SeqtoolError, UsageError
from seqtool.options.run import RunOptions
from seqtool.syntax import grammar
from seqtool.verbs import is_verb
from seqtool.verbs.base import Verb

MAX_RECIPE_BYTES = 1 << 20
# Quoted or escaped text, the start of a comment, or what a word processor makes of a space, a dash or a quote.
_TOKEN = re.compile(
    r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)(?P<comment>#)|(?P<typeset>[\xa0\u202f\u2013\u2014\u2018\u2019\u201c\u201d])"""
)


def read_recipe(path: str) -> list[Verb]:
    """Return a recipe's steps. A backslash continues a line, and `-c` before the first verb is every step's default."""
    verbs: list[Verb] = []
    default: dict[str, Any] = {}
    words: list[str] = []
    for number, line in enumerate([*re.split(r"\r\n?|\n", _text(path)), ""], 1):
        try:
            code = _without_comment(line).rstrip()
            words += grammar.split(code.removesuffix("\\"))
            is_comment = line.lstrip().startswith("#")
            awaits_verb = not verbs and words and words[0].startswith("-") and not any(map(is_verb, words))
            if code.endswith("\\") or is_comment or not words or awaits_verb:
                continue
            parsed = _parse(words)
            if not verbs:
                default = parsed.default_columns
            verbs += grammar.with_default_columns(parsed.verbs, parsed.default_columns or default)
            words = []
        except UsageError as error:
            raise UsageError(error.cause, hint=error.hint, path=f"{path}, line {number}") from None
    if not verbs:
        raise UsageError("the recipe has no step", hint="It needs a step a line, such as: pad --to 128", path=path)
    return verbs


def _without_comment(line: str) -> str:
    """Return the line without its comment. As in a shell, and unlike in shlex, `#` must begin a word."""
    for token in _TOKEN.finditer(line):
        if token["comment"]:
            return line[: token.start()]
        character = token["typeset"]
        if character:
            cause = f"the line has U+{ord(character):04X} ({unicodedata.name(character).lower()})"
            raise UsageError(cause, hint="Type a plain space, dash or quote. If it is meant, put it inside quotes.")
    return line


def _parse(words: list[str]) -> grammar.Line:
    """Parse one line, ignoring a `then` at either end."""
    if words[0] == "then":
        words = words[1:]
    if words[:1] == ["seqtool"]:
        raise UsageError("a recipe holds only steps", hint="Leave out 'seqtool', the files and the run options.")
    try:
        return grammar.parse(words[:-1] if words[-1:] == ["then"] and _is_whole(words[:-1]) else words)
    except grammar.HelpWanted:
        raise UsageError("--help is no step") from None
    except UsageError as error:
        flag = error.cause.removeprefix("unknown option ")
        if flag in ("-i", "--input", "-o", "--output", *(option.flag for option in RunOptions.options())):
            raise UsageError(f"{flag} belongs on the command line", hint="A recipe holds only steps.") from None
        raise


def _is_whole(words: list[str]) -> bool:
    """Return whether the words parse. If not, a `then` after them may be an option's value."""
    try:
        grammar.parse(words)
    except SeqtoolError:
        return False
    return True


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_RECIPE_BYTES + 1)
    except FileNotFoundError:
        raise UsageError("the recipe does not exist", path=path) from None
    except OSError as error:
        raise RunError(f"cannot read the recipe: {error.strerror}", path=path) from error
    if len(data) > MAX_RECIPE_BYTES:
        raise UsageError(f"a recipe may have at most {MAX_RECIPE_BYTES} bytes", path=path)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise UsageError(
            f"byte {error.start} of the recipe is not UTF-8", hint="Save it as UTF-8.", path=path
        ) from None
    if "\0" in text:
        raise UsageError("the recipe is not text", hint="Save it as UTF-8.", path=path)
    return text
