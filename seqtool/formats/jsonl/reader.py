"""Reads JSON Lines in two passes, since a key or a float may first show on the last line."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from seqtool.errors import DataError
from seqtool.formats.jsonl.inference import widened
from seqtool.formats.jsonl.lines import MAX_LINE_BYTES, Lines, line_blocks
from seqtool.formats.jsonl.parsing import parse, parse_line, row_type
from seqtool.formats.reader import Batch, Piece, Reader, Request
from seqtool.formats.source import Source
from seqtool.runtime.resources import Resources

BLOCK_BYTES = 2 << 20
# The parser's memory for a byte of text, at worst: "1," becomes an offset, an index and an int64.
BYTES_PER_CHARACTER = 8


class JsonLinesReader(Reader):
    kind = "JSON Lines"
    is_inferred = True

    def __init__(
        self,
        source: Source,
        resources: Resources | None,
        codec: str | None = None,
        encoding: str | None = None,
        may_be_empty: bool = False,
    ) -> None:
        super().__init__(source.name, source.size)
        self._blocks = partial(line_blocks, source, codec, encoding)
        blocks = self._blocks(*((BLOCK_BYTES, MAX_LINE_BYTES) if resources is None else _sizes(resources)))
        kind, rows = pa.struct([]), 0
        for found, count in map(_survey, blocks) if resources is None else resources.map(_survey, blocks, _weight):
            kind, rows = widened(kind, found), rows + count
        if not rows and not may_be_empty:
            raise DataError("the input is empty but for white space")
        self.schema, self.rows = pa.schema(list(kind)), rows

    def pieces(self, request: Request) -> Iterator[Piece]:
        # Other files may have shown wider types.
        schema = pa.schema(
            [(name, widened(self.schema.field(name).type, kind.arrow)) for name, kind in request.types.items()]
        )
        for lines in self._blocks(*_sizes(request.resources)):
            if request.limit is not None:
                lines = lines.first(request.limit - lines.first_row)
            yield Piece(len(lines.texts), _weight(lines), partial(_load, lines, schema))


def _sizes(resources: Resources) -> tuple[int, int]:
    """Of a block, and of the longest line."""
    return min(BLOCK_BYTES, max(1024, resources.chunk_bytes // BYTES_PER_CHARACTER)), resources.memory


def _weight(lines: Lines) -> int:
    return BYTES_PER_CHARACTER * sum(map(len, lines.texts))


def _survey(lines: Lines) -> tuple[pa.StructType, int]:
    if lines.first_row == 0:
        # A file that is not JSON Lines at all is refused as that, and not for a missing column.
        parse_line(lines, 0)
    return row_type(lines), len(lines.texts)


def _load(lines: Lines, schema: pa.Schema) -> list[Batch]:
    return [Batch(parse(lines, schema), len(lines.texts))]
