"""The first rows as a table, for an output that would land on a terminal."""

from collections.abc import Generator, Iterable
from typing import Any

import pyarrow as pa
from rich.console import Console
from rich.table import Table
from rich.text import Text

from seqtool.cli.terminal import counted, one_line
from seqtool.data.chunk import Chunk
from seqtool.data.to_arrow import as_arrow
from seqtool.data.types import Schema
from seqtool.runtime.resources import Resources

ROWS = 10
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
        total = f"{'' if self.is_whole else 'at least '}{counted(self._rows, 'row')}"
        caption = f"{len(self._shown)} of {total}" if len(self._shown) < self._rows else total
        table = Table(box=None, pad_edge=False)
        wide = [kind.is_sequence or kind.is_dictionary for kind in self._schema.types.values()]
        width = max(16, (console.width - 14 * wide.count(False)) // max(1, wide.count(True)) - 2)
        for name, kind in self._schema.types.items():
            header = Text.assemble(one_line(name), "\n", (one_line(str(kind)), "dim not bold"))
            table.add_column(header, no_wrap=True, max_width=width)
        for row in self._shown:
            table.add_row(*(Text(one_line(_text(value, width))) for value in row))
        console.print(table)
        console.print(Text(f"{caption}; -o FILE writes them", "table.caption"))


def _text(value: pa.Scalar, width: int) -> str:
    """Return a value as text of about this width. A long list shows both its ends, since that is where padding is."""
    if not value.is_valid:
        return "null"
    if not isinstance(value, pa.ListScalar):
        plain: Any = value.as_py()
        return f"{plain:.6g}" if isinstance(plain, float) else str(plain)[: 4 * width]
    count = len(value)
    ends: tuple[list[str], list[str]] = [], []
    room = width - 2
    for taken in range(count):
        text = _text(value[count - 1 - taken // 2 if taken % 2 else taken // 2], width // 2)
        room -= len(text) + 1
        if room < (-1 if taken == count - 1 else len(f"…{count}…")):
            return f"[{' '.join([*ends[0], f'…{count - taken}…', *reversed(ends[1])])}]"
        ends[taken % 2].append(text)
    return f"[{' '.join([*ends[0], *reversed(ends[1])])}]"
