"""Which files an output has, for each column, split and part."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from seqtool.datasets.output_names import COLUMN, NUMBER, SPLIT_FIELD, NamePattern, file_name, filled, part_name
from seqtool.formats.writer import Target, Writer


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

    def patterns(self, column: str | None, split: str | None) -> list[NamePattern]:
        """Return a pattern for each of a part's files."""
        target = self.targets[column]
        templates = [*self.writer.files(target), *self.writer.lengths_files(target)]
        return [NamePattern(template, self.values(column, split)) for template in templates]
