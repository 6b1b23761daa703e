"""Encodes values in Thrift's compact protocol."""

from collections.abc import Sequence

I32, I64, BINARY, LIST, STRUCT = 5, 6, 8, 9, 12

# Its id, its type and its value's bytes.
ThriftField = tuple[int, int, bytes]


def struct(*fields: ThriftField, last: int = 0) -> bytes:
    """Encode a struct, without the fields that have no bytes. Ids must rise by less than 16, from `last`."""
    parts = bytearray()
    for number, kind, value in fields:
        if value:
            parts.append((number - last) << 4 | kind)
            parts += value
            last = number
    return bytes(parts) + b"\0"


def list_of(kind: int, items: Sequence[bytes]) -> bytes:
    header = bytes([len(items) << 4 | kind]) if len(items) < 15 else bytes([0xF0 | kind]) + varint(len(items))
    return header + b"".join(items)


def binary(value: bytes) -> bytes:
    return varint(len(value)) + value


def integer(number: int) -> bytes:
    return varint(number << 1 ^ number >> 63)


def varint(number: int) -> bytes:
    groups = bytearray()
    while number > 127:
        groups.append(number & 127 | 128)
        number >>= 7
    groups.append(number)
    return bytes(groups)
