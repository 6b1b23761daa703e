"""--exclude: the globs that leave files out."""

import fnmatch
import os
import re
import shlex
from collections.abc import Sequence

from seqtool.storage import filesystem

GLOB = re.compile(r"[*?[]")


def is_excluded(patterns: Sequence[str], path: str, relative: str) -> bool:
    """Return whether a glob matches the name, the path below the input, or the whole path."""
    return any(_matches(pattern.rstrip("/"), path, relative) for pattern in patterns)


def _matches(pattern: str, path: str, relative: str) -> bool:
    pairs = [(os.path.basename(relative), pattern), (relative, pattern.removeprefix("./"))]
    if pattern.startswith("**/"):
        pairs.append((relative, pattern.removeprefix("**/")))
    # A leading wildcard would also match the folders above the input.
    if "/" in pattern and not GLOB.match(pattern):
        absolute = filesystem.of(path).absolute
        pairs.append((absolute(path), absolute(pattern)))
    return any(text == wanted or fnmatch.fnmatchcase(text, wanted) for text, wanted in pairs)


def exclude_option(path: str) -> str:
    """Return the option that leaves this path out, ready for a shell."""
    return f"--exclude {shlex.quote(path)}"
