"""Older pyarrow fails on a fixed-size list that has a null row, but reads the same column as a plain list."""

import pyarrow as pa

from seqtool.formats.source import Source

READS_NULL_FIXED_LISTS = int(pa.__version__.partition(".")[0]) >= 27
TRAILER_BYTES = 8


def needs_plain_lists(types: list[pa.DataType]) -> bool:
    """An extension, such as a tensor with its order of axes, cannot do without the stored schema."""
    spelled = " ".join(map(str, types))
    return not READS_NULL_FIXED_LISTS and "fixed_size_list<" in spelled and "extension<" not in spelled


def footer_without_arrow_schema(source: Source) -> pa.NativeFile:
    """A file of just the footer, with the key of the stored Arrow schema respelled so that nothing looks at it."""
    size = int.from_bytes(source.read_at(source.size - TRAILER_BYTES, 4), "little") + TRAILER_BYTES
    footer = source.read_at(source.size - size, size)
    return pa.BufferReader(b"PAR1" + footer.replace(b"ARROW:schema", b"ARROW:hidden"))
