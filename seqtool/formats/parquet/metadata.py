"""Writes a footer, in Thrift's compact protocol."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool import __version__
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.footer import Footer, Leaf, chunk_starts
from seqtool.formats.parquet.thrift import BINARY, I32, I64, LIST, STRUCT, binary, integer, list_of, struct

# Other readers trust statistics only from a writer that names itself in this form.
WRITER = f"seqtool version {__version__} (build pyarrow-{pa.__version__})".encode()
FORMAT_VERSION = 2


class ColumnChunk(NamedTuple):
    """One leaf's pages in one row group, ready to be placed anywhere in a file."""

    data: Any
    codec: int
    encodings: int  # a bit for each
    entries: int
    plain: int  # its size before compression
    dictionary_size: int
    statistics: bytes

    @classmethod
    def stored_in(cls, footer: Footer, group: int, leaf: int, data: Any) -> "ColumnChunk":
        chunk = footer.chunks[group, leaf]
        codec, encodings, entries, plain = (int(chunk[name]) for name in ("codec", "encodings", "entries", "plain"))
        dictionary_size = int(chunk["data_offset"] - chunk_starts(chunk))
        return cls(data, codec, encodings, entries, plain, dictionary_size, footer.statistics(group, leaf))


def statistics(nulls: int, least: bytes | None, greatest: bytes | None) -> bytes:
    if least is None or greatest is None:
        return struct((3, I64, integer(nulls)))
    return struct((3, I64, integer(nulls)), (5, BINARY, binary(greatest)), (6, BINARY, binary(least)))


def row_group(leaves: Sequence[Leaf], chunks: Sequence[ColumnChunk], rows: int, start: int) -> bytes:
    """Encode the description of a row group whose chunks follow each other from `start`."""
    described, position = [], start
    for leaf, chunk in zip(leaves, chunks, strict=True):
        described.append(struct((2, I64, integer(0)), (3, STRUCT, _chunk(leaf, chunk, position))))
        position += len(chunk.data)
    return struct(
        (1, LIST, list_of(STRUCT, described)),
        (2, I64, integer(sum(chunk.plain for chunk in chunks))),
        (3, I64, integer(rows)),
        (5, I64, integer(start)),
        (6, I64, integer(position - start)),
    )


def file_footer(template: Footer, groups: Sequence[bytes], rows: int) -> bytes:
    """Encode a footer. `template` is that of a file with the same schema and metadata."""
    order = struct((tables.TYPE_ORDER, STRUCT, struct()))
    return struct(
        (1, I32, integer(FORMAT_VERSION)),
        (2, LIST, template.part("schema")),
        (3, I64, integer(rows)),
        (4, LIST, list_of(STRUCT, groups)),
        (5, LIST, template.part("metadata")),
        (6, BINARY, binary(WRITER)),
        (7, LIST, list_of(STRUCT, [order] * template.chunks.shape[1])),
    )


def _chunk(leaf: Leaf, chunk: ColumnChunk, start: int) -> bytes:
    encodings = [integer(bit) for bit in range(chunk.encodings.bit_length()) if chunk.encodings >> bit & 1]
    return struct(
        (1, I32, integer(leaf.form.physical)),
        (2, LIST, list_of(I32, encodings)),
        (3, LIST, list_of(BINARY, [binary(name) for name in leaf.path])),
        (4, I32, integer(chunk.codec)),
        (5, I64, integer(chunk.entries)),
        (6, I64, integer(chunk.plain)),
        (7, I64, integer(len(chunk.data))),
        (9, I64, integer(start + chunk.dictionary_size)),
        (11, I64, integer(start) if chunk.dictionary_size else b""),
        (12, STRUCT, chunk.statistics),
    )
