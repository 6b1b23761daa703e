"""The fields of an output's name: {col}, {split} and {n}."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from seqtool.errors import UsageError
from seqtool.storage import filesystem
from seqtool.storage.protocol import Tree

COLUMN, SPLIT_FIELD, NUMBER = FIELDS = ("{col}", "{split}", "{n}")
FIELD = re.compile(r"(\{col\}|\{split\}|\{n\})")
DIGITS = 5


def check_fields(path: str) -> None:
    """Refuse a `{name}` that would end up in a file's name as it stands."""
    for field in re.findall(r"\{[^{}/]*\}", path):
        if field not in FIELDS:
            hint = "The fields are {col}, {split} and {n}, for a part's number. -o DIR/ writes a file for each input."
            raise UsageError(f"there is no field {field} for an output's name", hint=hint, path=path)


def file_name(text: str) -> str:
    """Return the text with %XX for whatever could lead out of its folder, hide the file or mean standard output."""
    return re.sub(r"^[.-]|[%/\\\x00-\x1f\x7f]", lambda found: f"%{ord(found[0]):02X}", text) or "%"


def part_name(number: int) -> str:
    return f"{number:0{DIGITS}d}"


def filled(template: str, values: Mapping[str, str]) -> str:
    """Replace the given fields in one pass, so that a value which spells a field stays as it is."""
    return FIELD.sub(lambda field: values.get(field[0], field[0]), template)


def root_of(template: str) -> str:
    """Return the folder above the first field, with its last slash. It is empty for the working folder."""
    start = FIELD.split(template)[0]
    return start[: start.rfind("/") + 1]


class NamePattern(NamedTuple):
    """The paths that a template gives. A field without a value stands for any."""

    template: str
    values: Mapping[str, str]

    def path(self, number: int = 0) -> str:
        return filled(self.template, {**self.values, NUMBER: part_name(number)})

    def matches(self, path: str) -> bool:
        root = root_of(self.template)
        start = os.path.join(filesystem.real(root), "")
        path = filesystem.real(path)
        return path.startswith(start) and bool(self._regex(self.template[len(root) :]).fullmatch(path[len(start) :]))

    def existing(self, tree: Tree) -> dict[int, str]:
        """Return the files that are there, by their part's number. Only {n} may lack a value."""
        if NUMBER not in self.template:
            return {0: self.path()} if tree.exists(self.path()) else {}
        before, _, after = self.template.partition(NUMBER)
        folder = before[: before.rfind("/") + 1]
        name = self._regex(before[len(folder) :] + NUMBER + after.partition("/")[0])
        matches = map(name.fullmatch, tree.entries(filled(folder, self.values)))
        found: dict[int, str] = {}
        for number in sorted(int(match["n"]) for match in matches if match):
            path = self.path(number)
            # A longer number is a part only if the count got there. Otherwise it may be a date.
            if (number < 10**DIGITS or number - 1 in found) and tree.exists(path) and not tree.is_folder(path):
                found[number] = path
        return found

    def _regex(self, template: str) -> re.Pattern[str]:
        pieces = []
        for piece in FIELD.split(template):
            if piece == NUMBER:
                first = rf"(?P<n>[0-9]{{{DIGITS}}}|[1-9][0-9]{{{DIGITS},}})"
                pieces.append("(?P=n)" if first in pieces else first)
            elif piece in FIELDS:
                pieces.append(re.escape(self.values[piece]) if piece in self.values else "[^/]+")
            else:
                pieces.append(re.escape(piece))
        return re.compile("".join(pieces))
