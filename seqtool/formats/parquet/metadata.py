"""Writes a footer, in Thrift's compact protocol."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from seqtool import __version__
from seqtool.formats.parquet import tables
from seqtool.formats.parquet.footer import Footer, Leaf, SchemaNode, chunk_starts

I32, I64, BINARY, LIST, STRUCT = 5, 6, 8, 9, 12
# Other readers trust statistics only from a writer that names itself in this form.
WRITER = f"seqtool version {__version__} (build pyarrow-{pa.__version__})".encode()
FORMAT_VERSION = 2
# Fields of a SchemaElement.
NAME, CONVERTED_TYPE, LOGICAL_TYPE = 4, 6, 10

# Its id, its type and its value's bytes.
Field = tuple[int, int, bytes]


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
        facts = (int(chunk[name]) for name in ("codec", "encodings", "entries", "plain"))
        dictionary_size = int(chunk["data_offset"] - chunk_starts(chunk))
        codec, encodings, entries, plain = facts
        return cls(data, codec, encodings, entries, plain, dictionary_size, footer.statistics(group, leaf))


def statistics(nulls: int, least: bytes | None, greatest: bytes | None) -> bytes:
    if least is None or greatest is None:
        return _struct((3, I64, _integer(nulls)))
    return _struct((3, I64, _integer(nulls)), (5, BINARY, _binary(greatest)), (6, BINARY, _binary(least)))


def row_group(leaves: Sequence[Leaf], chunks: Sequence[ColumnChunk], rows: int, start: int) -> bytes:
    """For chunks that follow each other from `start`."""
    described, position = [], start
    for leaf, chunk in zip(leaves, chunks, strict=True):
        described.append(_struct((2, I64, _integer(0)), (3, STRUCT, _chunk(leaf, chunk, position))))
        position += len(chunk.data)
    return _struct(
        (1, LIST, _list(STRUCT, described)),
        (2, I64, _integer(sum(chunk.plain for chunk in chunks))),
        (3, I64, _integer(rows)),
        (5, I64, _integer(start)),
        (6, I64, _integer(position - start)),
    )


def file_footer(template: Footer, groups: Sequence[bytes], rows: int) -> bytes:
    """`template` is that of a file with the same schema and metadata."""
    order = _struct((tables.TYPE_ORDER, STRUCT, _struct()))
    return _struct(
        (1, I32, _integer(FORMAT_VERSION)),
        (2, LIST, template.part("schema")),
        (3, I64, _integer(rows)),
        (4, LIST, _list(STRUCT, groups)),
        (5, LIST, template.part("metadata")),
        (6, BINARY, _binary(WRITER)),
        (7, LIST, _list(STRUCT, [order] * template.chunks.shape[1])),
    )


def annotated_tail(footer: bytes, node: SchemaNode, converted: int, logical: bytes) -> tuple[bytes, int]:
    """New bytes for what follows the name in a SchemaElement of pyarrow's, and where the old ones end."""
    fields: dict[int, Field] = {}
    number, position = NAME, node.name_stop
    while header := footer[position]:
        number, start = number + (header >> 4), position + 1
        if number == LOGICAL_TYPE:
            position = node.logical_stop
        else:
            # All the others are integers, which end with a byte under 128.
            position = next(at for at in range(start, len(footer)) if footer[at] < 128) + 1
        fields[number] = (number, header & 15, footer[start:position])
    fields[CONVERTED_TYPE] = (CONVERTED_TYPE, I32, _integer(converted) if converted >= 0 else b"")
    fields[LOGICAL_TYPE] = (LOGICAL_TYPE, STRUCT, logical)
    return _struct(*sorted(fields.values()), last=NAME), position + 1


def _chunk(leaf: Leaf, chunk: ColumnChunk, start: int) -> bytes:
    encodings = [_integer(bit) for bit in range(chunk.encodings.bit_length()) if chunk.encodings >> bit & 1]
    return _struct(
        (1, I32, _integer(leaf.form.physical)),
        (2, LIST, _list(I32, encodings)),
        (3, LIST, _list(BINARY, [_binary(name) for name in leaf.path])),
        (4, I32, _integer(chunk.codec)),
        (5, I64, _integer(chunk.entries)),
        (6, I64, _integer(chunk.plain)),
        (7, I64, _integer(len(chunk.data))),
        (9, I64, _integer(start + chunk.dictionary_size)),
        (11, I64, _integer(start) if chunk.dictionary_size else b""),
        (12, STRUCT, chunk.statistics),
    )


def _struct(*fields: Field, last: int = 0) -> bytes:
    """A field with no bytes is left out. Ids rise by less than 16, from `last`."""
    parts = bytearray()
    for number, kind, value in fields:
        if value:
            parts.append((number - last) << 4 | kind)
            parts += value
            last = number
    return bytes(parts) + b"\0"


def _list(kind: int, items: Sequence[bytes]) -> bytes:
    header = bytes([len(items) << 4 | kind]) if len(items) < 15 else bytes([0xF0 | kind]) + _varint(len(items))
    return header + b"".join(items)


def _binary(value: bytes) -> bytes:
    return _varint(len(value)) + value


def _integer(number: int) -> bytes:
    return _varint(number << 1 ^ number >> 63)


def _varint(number: int) -> bytes:
    groups = bytearray()
    while number > 127:
        groups.append(number & 127 | 128)
        number >>= 7
    groups.append(number)
    return bytes(groups)
