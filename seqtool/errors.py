"""The errors that seqtool raises on purpose, each with the exit status that the command gives it."""

import re
from collections.abc import Iterable

# USER:PASSWORD in an address. An AWS secret may have a slash.
CREDENTIALS = r"(?<=://)[^\s/:@]+:[^\s@]+(?=@)"


class SeqtoolError(Exception):
    """A failure with a known cause. `hint` is the way out, and the other fields say where it happened."""

    status = 1

    def __init__(
        self,
        cause: str,
        *,
        hint: str | None = None,
        path: str | None = None,
        row: int | None = None,
        column: str | None = None,
        step: str | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.hint = hint
        self.path = path
        self.row = row
        self.column = column
        self.step = step

    def __str__(self) -> str:
        place = [
            self.path,
            None if self.row is None else f"row {self.row}",
            None if self.column is None else f"column {self.column!r}",
            self.step,
        ]
        where = ", ".join(part for part in place if part)
        message = f"{where}: {self.cause}" if where else self.cause
        return re.sub(CREDENTIALS, "***", f"{message}\n{self.hint}" if self.hint else message)


class RunError(SeqtoolError):
    """The run failed for a reason outside the command and the data: I/O, the device or memory."""

    status = 1


class UsageError(SeqtoolError):
    """The command is wrong, or does not fit the input's schema."""

    status = 2


class DataError(SeqtoolError):
    """The input is damaged, or holds a value that a step or the output cannot take."""

    status = 3


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence, with a space after it, that suggests the closest choice; empty where none is close."""
    import difflib

    close = difflib.get_close_matches(word, list(choices), n=1)
    return f"Did you mean {close[0]!r}? " if close else ""


def shell_word(text: str) -> str:
    """Return a name or an expression as a hint must spell it for a shell."""
    import shlex

    return shlex.quote(text)


def in_expression(name: str) -> str:
    """Return a column's name as an expression spells it."""
    return name if all(map(str.isidentifier, name.split("."))) else f'col("{name}")'


def null_hint(name: str) -> str:
    """Return the way out of a null in a column that may be the input's or a step's."""
    spelled = in_expression(name)
    step = shell_word(f"{name}=where({spelled} is null, V, {spelled})")
    return f"--null-fill V gives the input's nulls a value. For those of an earlier step, put this between: set {step}"


def unknown_column(name: str, known: Iterable[str]) -> UsageError:
    names = list(known)
    listing = ", ".join(map(repr, names)) or "none"
    return UsageError(f"there is no column {name!r}", hint=f"{did_you_mean(name, names)}The columns are: {listing}.")
