"""Which files an output has, and the fields that name them: {col}, {split} and {n}."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from seqtool.errors import UsageError
from seqtool.formats.writer import Target, Writer
from seqtool.storage import filesystem
from seqtool.storage.protocol import Tree

COLUMN, SPLIT_FIELD, NUMBER = FIELDS = ("{col}", "{split}", "{n}")
FIELD = r"(\{col\}|\{split\}|\{n\})"
DIGITS = 5


def check_fields(path: str) -> None:
    """Refuse a `{name}` that would end up in a file's name as it stands."""
    if "{" not in path:
        return
    for field in re.findall(r"\{[^{}/]*\}", path):
        if field not in FIELDS:
            hint = "The fields are {col}, {split} and {n}, for a part's number. -o DIR/ writes a file for each input."
            raise UsageError(f"there is no field {field} for an output's name", hint=hint, path=path)


def file_name(text: str) -> str:
    """Return the text with %XX for whatever could lead out of its folder, hide the file or mean standard output."""
    return re.sub(r"^[.-]|[%/\\\x00-\x1f\x7f]", lambda found: f"%{ord(found[0]):02X}", text) or "%"


def text_of(name: str) -> str:
    """Return the text that a name with %XX stands for."""
    return "" if name == "%" else re.sub(r"%([0-9A-F]{2})", lambda found: chr(int(found[1], 16)), name)


def part_name(number: int) -> str:
    return f"{number:0{DIGITS}d}"


def filled(template: str, values: Mapping[str, str]) -> str:
    """Replace the given fields in one pass, so that a value which spells a field stays as it is."""
    return re.sub(FIELD, lambda field: values.get(field[0], field[0]), template) if values else template


def root_of(template: str) -> str:
    """Return the folder above the first field, with its last slash. It is empty for the working folder."""
    start = re.split(FIELD, template)[0]
    return start[: start.rfind("/") + 1]


class NamePattern:
    """The paths that a template gives. A field without a value stands for any."""

    def __init__(self, template: str, values: Mapping[str, str]) -> None:
        self.template, self.values = template, values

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
        for piece in re.split(FIELD, template):
            if piece == NUMBER:
                first = rf"(?P<n>[0-9]{{{DIGITS}}}|[1-9][0-9]{{{DIGITS},}})"
                pieces.append("(?P=n)" if first in pieces else first)
            elif piece in FIELDS:
                pieces.append(re.escape(self.values[piece]) if piece in self.values else "[^/]+")
            else:
                pieces.append(re.escape(piece))
        return re.compile("".join(pieces))


class PartLimit(NamedTuple):
    """How large a part may be. At most one field is set."""

    rows: int | None = None
    cells: int | None = None
    nbytes: int | None = None


class OutputLayout(NamedTuple):
    """An output's format and targets, whose paths still have their fields."""

    writer: type[Writer[Any]]
    targets: Mapping[str | None, Target]  # by the column that {col} stands for, or under None
    limit: PartLimit = PartLimit()
    by_split: bool = False
    is_dataset_dict: bool = False

    @property
    def template(self) -> str:
        return next(iter(self.targets.values())).path

    @property
    def is_set(self) -> bool:
        """Whether the number of files depends on the rows."""
        return self.by_split or any(self.limit)

    @property
    def cuts_rows(self) -> bool:
        """Whether parts end after an exact number of cells. A size cannot say that for a file of lengths too."""
        has_lengths = any(target.lengths_out for target in self.targets.values())
        return self.writer.flat_header is not None and bool(self.limit.cells or (self.limit.nbytes and not has_lengths))

    def values(self, column: str | None, split: str | None) -> dict[str, str]:
        """Return what {col} and {split} stand for."""
        values = {} if column is None else {COLUMN: file_name(column)}
        return values if split is None else {**values, SPLIT_FIELD: split}

    def target(self, column: str | None, split: str | None, number: int) -> Target:
        """Return the target of one part."""
        values = self.values(column, split)
        if any(self.limit):
            values[NUMBER] = part_name(number)
        target = self.targets[column]
        lengths_out = target.lengths_out and filled(target.lengths_out, values)
        return target._replace(path=filled(target.path, values), lengths_out=lengths_out)

    def patterns(self, split: str | None, columns: Iterable[str | None] = ()) -> list[NamePattern]:
        """Return a pattern for each file of a part, for these columns or else for all."""
        patterns = []
        for column in columns or self.targets:
            target = self.targets[column]
            templates = [*self.writer.files(target), *self.writer.lengths_files(target)]
            patterns += [NamePattern(template, self.values(column, split)) for template in templates]
        return patterns
