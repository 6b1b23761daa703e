"""A chain in a text file: a step a line, and `#` for comments."""

import codecs
from typing import Any

from seqtool import syntax
from seqtool.errors import RunError, SeqtoolError, UsageError
from seqtool.verbs import VERBS
from seqtool.verbs.base import Verb

_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF32_BE: "utf-32", codecs.BOM_UTF16_LE: "utf-16"}
_MARKS[codecs.BOM_UTF16_BE] = "utf-16"
MAX_RECIPE_BYTES = 1 << 20


def read_recipe(path: str) -> list[Verb]:
    """A line that ends in a backslash goes on. `-c` before the first verb is the default for each step."""
    verbs: list[Verb] = []
    default: dict[str, Any] = {}
    words: list[str] = []
    for number, line in enumerate([*_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n"), ""], 1):
        try:
            goes_on = line.rstrip().endswith("\\") and not line.lstrip().startswith("#")
            words += _words(line.rstrip().removesuffix("\\") if goes_on else line)
            if goes_on or not words or (not verbs and words[0].startswith("-") and not set(words) & set(VERBS)):
                continue
            parsed = syntax.parse(words[words[0] == "then" : len(words) - (words[-1] == "then" and _ends_step(words))])
            verbs += syntax.with_default_columns(parsed.verbs, parsed.default_columns if verbs else {})
            default = default if len(verbs) > len(parsed.verbs) else parsed.default_columns
            words = []
        except (SeqtoolError, syntax.HelpWanted) as error:
            cause, hint = (error.cause, error.hint) if isinstance(error, SeqtoolError) else ("--help is no step", None)
            raise UsageError(cause, hint=hint, path=f"{path}, line {number}") from None
    if not verbs:
        raise UsageError("the recipe has no step", hint="It needs a step a line, such as: pad --to 128", path=path)
    return syntax.with_default_columns(verbs, default)


def _ends_step(words: list[str]) -> bool:
    """Whether a last `then` is a separator, and not an option's value."""
    try:
        syntax.parse(words[words[0] == "then" : -1])
    except SeqtoolError:
        return False
    return True


def _words(line: str) -> list[str]:
    """As in a shell, `#` starts a comment only at the start of a word, which shlex does not know."""
    for at, character in enumerate(line):
        if character == "#" and (at == 0 or line[at - 1].isspace()):
            try:
                return syntax.split(line[:at])
            except UsageError:
                continue  # inside quotes
    return syntax.split(line)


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
        text = data.decode(next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(
            f"byte {error.start} of the recipe is not UTF-8", hint="Save it as UTF-8.", path=path
        ) from None
    if "\0" in text:
        raise UsageError("the recipe is not text", hint="Save it as UTF-8.", path=path)
    return text
