"""Spells a set of found files as inputs for a command line."""

import fnmatch
import glob
import os
import shlex
from collections.abc import Sequence

SHOWN_FILES = 8


def glob_of_all(folder: str, paths: Sequence[str]) -> str:
    """Return a quoted glob for these files, which are all the data below the folder."""
    start = os.path.join(folder, "")
    extensions = {os.path.splitext(path)[1] for path in paths}
    extension = extensions.pop() if len(extensions) == 1 else ""
    depth = "**/" if any("/" in path[len(start) :] for path in paths) else ""
    return shlex.quote(f"{glob.escape(start)}{depth}*{extension}")


def selecting(wanted: Sequence[str], others: Sequence[str], word: str = "") -> str:
    """Spell the wanted files, and none of the others, as a folder, a glob or a list. `word` may be in their names."""
    start = os.path.commonprefix(list(wanted))  # noqa: RUF071 (part of a name is wanted)
    folder = start[: start.rfind("/") + 1]
    rivals = [path for path in others if path.startswith(folder)]
    if folder and not rivals:
        return shlex.quote(folder)
    if len(wanted) > 1:
        stem = start[len(folder) :].rstrip("0123456789")
        depth = "**/" if any("/" in path[len(folder) :] for path in wanted) else ""
        for name in (f"{glob.escape(stem)}*", f"*{glob.escape(word)}*"):
            if all(_has(path, folder, name) for path in wanted) and not any(_has(p, folder, name) for p in rivals):
                return shlex.quote(f"{glob.escape(folder)}{depth}{name}")
    shown = shlex.join(wanted[:SHOWN_FILES])
    return shown if len(wanted) <= SHOWN_FILES else f"{shown} and so on"


def _has(path: str, folder: str, pattern: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for name in path[len(folder) :].split("/"))
