"""The command's warnings, for callers in Python."""

import sys
import warnings
from collections.abc import Sequence


class SeqtoolWarning(UserWarning):
    """A result that may not be what was meant. The command prints the same text after `warning:`."""


def warn(messages: Sequence[str]) -> None:
    """Raise each message as a warning from the line that called into seqtool."""
    if not messages:
        return
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("seqtool."):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, SeqtoolWarning, stacklevel=level)
