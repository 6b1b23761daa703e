"""The first rows, for an output that would land on a terminal."""

import re
from collections.abc import Generator, Iterable
from typing import Any

import pyarrow as pa
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from seqtool.cli.terminal import counted, one_line
from seqtool.data.chunk import Chunk
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import ColumnType, Schema
from seqtool.runtime.resources import Resources

ROWS = 10
# Rows that a table would cut are shown one below the other: so many, with so many lines for each value.
RECORDS = 5
LINES = 3
# A longer type is named without its fields.
LONGEST_TYPE = 20
# A result up to this size is read to its end, so that its rows are counted and checked.
WHOLE_BYTES = 32 << 20


class Preview:
    description = "a preview"

    def __init__(self) -> None:
        self.is_whole = True
        self._schema = Schema({}, {}, {})
        self._shown: list[list[pa.Scalar]] = []
        self._rows = 0

    def for_schema(self, schema: Schema) -> "Preview":
        self._schema = schema
        return self

    def write(self, chunks: Iterable[Chunk], resources: Resources) -> int:
        size = 0
        for chunk in chunks:
            part = chunk.slice(0, min(chunk.rows, ROWS - len(self._shown)))
            arrays = [as_arrow(part.columns[name]) for name in self._schema.types]
            self._shown += [[array[row] for array in arrays] for row in range(part.rows)]
            self._rows += chunk.rows
            size += chunk.nbytes
            if size > WHOLE_BYTES and self._rows > ROWS:
                self.is_whole = False
                break
        if isinstance(chunks, Generator):
            chunks.close()
        return 0

    def show(self) -> None:
        console = Console()
        shown, tables = self._shown, self._side_by_side(console.width)
        if not tables:
            shown = shown[:RECORDS]
            tables = [self._record(number, row, console.width) for number, row in enumerate(shown)]
        for table in tables:
            console.print(table)
        total = f"{'' if self.is_whole else 'at least '}{counted(self._rows, 'row')}"
        caption = f"{len(shown)} of {total}" if len(shown) < self._rows else total
        console.print(Text(f"{caption}; -o FILE writes them", "table.caption"))

    def _side_by_side(self, width: int) -> list[Table]:
        """Return the rows as one table, or no table if they do not fit whole."""
        headers = [(one_line(name), _type(kind)) for name, kind in self._schema.types.items()]
        rows = [[one_line(_text(value, 2 * width)) for value in row] for row in self._shown]
        columns = zip(*zip(*headers, strict=True), *rows, strict=True)
        if rows and sum(max(map(cell_len, column)) + 2 for column in columns) - 2 > width:
            return []
        table = Table(box=None, pad_edge=False)
        for name, kind in headers:
            table.add_column(Text.assemble(name, "\n", (kind, "dim not bold")), no_wrap=True)
        for row in rows:
            table.add_row(*map(Text, row))
        return [table]

    def _record(self, number: int, row: list[pa.Scalar], width: int) -> Table:
        table = Table(f"row {number}", "", "", box=None, pad_edge=False)
        headers = [(one_line(name), _type(kind)) for name, kind in self._schema.types.items()]
        used = sum(max(map(cell_len, column)) + 2 for column in zip((f"row {number}", ""), *headers, strict=True))
        table.columns[2].overflow, table.columns[2].width = "fold", max(width // 2, width - used)
        # Wrapping leaves some of each line empty.
        room = LINES * max(8, table.columns[2].width - 6)
        for (name, kind), value in zip(headers, row, strict=True):
            table.add_row(Text(name), Text(kind, "dim"), Text(one_line(_text(value, room))))
        return table


def _type(kind: ColumnType) -> str:
    return one_line(re.sub(r"<.*>", "", str(kind)) if len(str(kind)) > LONGEST_TYPE else str(kind))


def _text(value: pa.Scalar, width: int) -> str:
    """Return a value as text of about this width. A long list shows both its ends, since that is where padding is."""
    if not value.is_valid:
        return "null"
    if not isinstance(value, pa.ListScalar):
        plain: Any = value.as_py()
        text = f"{plain:.6g}" if isinstance(plain, float) else str(plain)
        return text if len(text) <= width else f"{text[: max(1, width - 1)]}…"
    count = len(value)
    ends: tuple[list[str], list[str]] = [], []
    room = width - 2
    for taken in range(count):
        text = _text(value[count - 1 - taken // 2 if taken % 2 else taken // 2], width * 2 // 5)
        room -= len(text) + 1
        if room < (-1 if taken == count - 1 else len(f"…{count}…")):
            return f"[{' '.join([*ends[0], f'…{count - taken}…', *reversed(ends[1])])}]"
        ends[taken % 2].append(text)
    return f"[{' '.join([*ends[0], *reversed(ends[1])])}]"
