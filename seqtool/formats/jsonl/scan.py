"""The first pass over JSON: its rows' count and types, in memory that free-form keys cannot blow up."""

from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.jsonl.inference import NULL, Shape, arrow_type, key_count, merged, shape_of_type, shape_of_value
from seqtool.formats.jsonl.lines import Lines, Place
from seqtool.formats.jsonl.parsing import parse_fast, parse_line

# pyarrow keeps a slot for every key in every object, whether or not the object has it. It may infer this many at once.
MAX_SLOTS = 1 << 20
# Up to this many keys are read however rare each is. More must be fewer than an average row has bytes.
FEW_KEYS = 1024
# Keys are no longer collected once there are this many more than in any one row.
MAX_KEYS = 16_384
# A read can begin about this often, or at each block where those are larger.
PLACE_BYTES = 64 << 10


class Found(NamedTuple):
    """What one block holds."""

    shape: dict[str, Shape]
    rows: int
    nbytes: int
    most_keys: int  # in one row, at most
    place: Place | None
    bad_lines: list[int]  # that are passed over, and not among the rows


class Scan:
    """What all the blocks of one version of a file hold."""

    def __init__(self, version: object, blocks: Iterable[Found]) -> None:
        self.version = version
        self.places = [Place()]  # where a read can begin
        self.columns: dict[str, Shape] = {}
        self.rows = 0
        self.bad_lines = array("q")
        self._nbytes = 0
        self._most_keys = 0
        self._overflowed: set[str] = set()
        self.lacks_columns = False
        for found in blocks:
            self._add(found)

    def _add(self, found: Found) -> None:
        if (
            found.place
            and self.rows > self.places[-1].row
            and found.place.offset >= self.places[-1].offset + PLACE_BYTES
        ):
            self.places.append(found.place._replace(row=self.rows))
        self.bad_lines.extend(found.bad_lines)
        self.rows += found.rows
        self._nbytes += found.nbytes
        self._most_keys = max(self._most_keys, found.most_keys)
        limit = MAX_KEYS + self._most_keys
        for name, shape in found.shape.items():
            if name not in self.columns and len(self.columns) >= limit:
                self.lacks_columns = True
            elif name not in self._overflowed:
                self.columns[name] = merged(self.columns.get(name, NULL), shape)
                if key_count(self.columns[name]) > limit:
                    self._overflowed.add(name)

    def are_free_form(self, keys: int) -> bool:
        """Return whether the nulls of that many keys would far outweigh the text."""
        return keys > FEW_KEYS and keys * self.rows > self._nbytes

    def has_free_form_keys(self, name: str) -> bool:
        return name in self._overflowed or self.are_free_form(key_count(self.columns[name]))


def infer_block(lines: Lines, skips_bad_rows: bool = False) -> Found:
    """Find a type for all the lines that parse. The others, unless skipped, fail only a run that gets that far."""
    if lines.first_row == 0 and not skips_bad_rows:
        # A file that is not JSON at all is refused as that, and not for a missing column.
        parse_line(lines, 0)
    shape, most_keys, bad_lines = _infer_all(lines.outlines())
    # An outline does not show a fault inside a value.
    if skips_bad_rows and (bad_lines or not _holds(shape, lines)):
        shape, most_keys, bad_lines = _infer_all(lines)
    skipped = bad_lines if skips_bad_rows else []
    return Found(shape, lines.rows - len(skipped), len(lines.text) - lines.rows, most_keys, lines.place, skipped)


def _infer_all(lines: Lines) -> tuple[dict[str, Shape], int, list[int]]:
    """Return the shape of the lines that parse, a bound on the keys of one, and the numbers of the others."""
    keys = [text.count(b":") for text in lines.texts()]
    shape: dict[str, Shape] = {}
    bad_lines: list[int] = []
    for index, (part, fits) in enumerate(_parts(lines, keys)):
        # In most files the first rows show every key, and then the rest is checked at once.
        if index == 1 and _holds(shape, lines.slice(part.first_row - lines.first_row, len(keys))):
            break
        merged(shape, _infer(part, fits, bad_lines))
    return shape, max(keys), bad_lines


def _parts(lines: Lines, keys: list[int]) -> Iterator[tuple[Lines, bool]]:
    """Yield runs of lines, and whether each fits in MAX_SLOTS. Only a single line may not."""
    start = run_keys = run_objects = 0
    for index, text in enumerate(lines.texts()):
        objects = text.count(b"{")
        if index > start and (run_keys + keys[index]) * (run_objects + objects) > MAX_SLOTS:
            yield lines.slice(start, index), run_keys * run_objects <= MAX_SLOTS
            start, run_keys, run_objects = index, 0, 0
        run_keys += keys[index]
        run_objects += objects
    yield lines.slice(start, len(keys)), run_keys * run_objects <= MAX_SLOTS


def _holds(shape: dict[str, Shape], lines: Lines) -> bool:
    """Return whether the shape holds these lines as it is. Say no, untried, if its nulls would outweigh their text."""
    objects = int(np.count_nonzero(lines.text == ord("{")))
    if key_count(shape) * objects > MAX_SLOTS + len(lines.text):
        return False
    return parse_fast(lines, pa.schema(list(arrow_type(shape))), "error") is not None


def _infer(lines: Lines, fits: bool, bad_lines: list[int]) -> Shape:
    """Return the shape of the lines that parse, and add the numbers of the others to `bad_lines`."""
    table = parse_fast(lines, None, "infer") if fits else None
    if table is not None:
        return shape_of_type(pa.struct(table.schema))
    shape: dict[str, Shape] = {}
    for index in range(lines.rows):
        try:
            merged(shape, shape_of_value(parse_line(lines, index)))
        except DataError:
            bad_lines.append(int(lines.numbers[index]))
    return shape
