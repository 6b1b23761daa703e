"""Text for people. What comes from a file, such as a column's name, can never steer the terminal."""

import sys
from collections.abc import Sequence
from typing import TextIO

from seqtool.errors import UsageError


def printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def say(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def require_input(paths: Sequence[str]) -> None:
    if not paths and is_terminal(sys.stdin):
        raise UsageError("there is no input", hint="Name a file, or pipe one in.")


def size_text(size: float) -> str:
    power = min(4, max(0, (int(size).bit_length() - 1) // 10))
    return f"{size / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{size:.0f} B"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def percent_text(part: int, whole: int) -> str:
    """Return a share as a percentage, which is never rounded to 0% or 100%."""
    if part in (0, whole):
        return "100%" if part else "0%"
    if part * 1000 < whole:
        return "<0.1%"
    return ">99.9%" if part * 1000 > whole * 999 else f"{part / whole:.1%}"
