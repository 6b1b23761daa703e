"""Files with pages that no writer of today makes, built byte by byte, of lists of int32 or of pairs of them."""

import struct

import pyarrow as pa

from seqtool.formats.parquet import metadata, tables, thrift
from seqtool.formats.parquet.footer import MAGIC, Footer, framed
from seqtool.formats.parquet.thrift import I32, STRUCT
from seqtool.formats.parquet.with_pyarrow import encoded

LISTS = pa.list_(pa.int32())
PAIRS = pa.list_(pa.list_(pa.int32(), 2))


def runs(levels):
    return b"".join(thrift.varint(2) + bytes([level]) for level in levels)


def plain(values):
    return struct.pack(f"<{len(values)}i", *values)


def _numbers(*numbers):
    return [(field, I32, thrift.integer(number)) for field, number in enumerate(numbers, 1)]


def _page(kind, field, own, body, stored):
    stored = pa.compress(body, "snappy", asbytes=True) if stored is None else stored
    return (
        thrift.struct(*_numbers(kind, len(body), len(stored)), (field, STRUCT, thrift.struct(*_numbers(*own)))) + stored
    )


def page(repetition, definition, data, encoding=tables.PLAIN, stored=None):
    """Version 1. `stored` takes the place of its compressed bytes."""
    body = b"".join(struct.pack("<I", len(it)) + it for it in (runs(repetition), runs(definition))) + data
    return len(repetition), _page(tables.DATA_V1, 5, (len(repetition), encoding, tables.RLE, tables.RLE), body, stored)


def dictionary(values, declared=None):
    return 0, _page(tables.DICTIONARY_PAGE, 7, (declared or len(values), tables.PLAIN), plain(values), None)


def file(pages, rows, kind=LISTS):
    template = Footer.of_file(encoded(pa.schema([("a", kind)]), "none"))
    data, entries = b"".join(data for _, data in pages), sum(count for count, _ in pages)
    chunk = metadata.ColumnChunk(data, tables.SNAPPY, 1 << tables.PLAIN | 1 << tables.RLE, entries, len(data), 0, b"")
    group = metadata.row_group(template.columns[0], [chunk], rows, len(MAGIC))
    return MAGIC + data + framed(metadata.file_footer(template, [group], rows))
